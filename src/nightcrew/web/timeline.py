"""How long a job has spent in each stage."""

import time
from dataclasses import dataclass

from nightcrew.domain.events import EventKind
from nightcrew.domain.job import Job
from nightcrew.domain.states import Stage, State
from nightcrew.store.jobs import Logged


@dataclass
class Span:
    name: str
    visits: int = 0
    seconds: float = 0
    current: bool = False  # the job is here, or stopped here
    passed: bool = False  # a stage that sent the job back was visited, but not passed


def timeline(job: Job, milestones: list[Logged]) -> list[Span]:
    """Time at rest belongs to no stage."""
    spans = {name.value: Span(name) for name in (State.QUEUED, *Stage)}
    here: Span | None = spans[State.QUEUED]
    spans[State.QUEUED].visits, since, state = 1, job.created_at, State.QUEUED
    for _, at, event in milestones:
        there = here
        if event.kind is EventKind.STATE:
            state = State(str(event.data["state"]))
        if state.resting or state is State.QUEUED:
            there = spans.get(state)
        elif event.kind is EventKind.STAGE:
            there = spans[str(event.data["stage"])]
        if here:
            here.seconds += at - since
        if there and there is not here:
            there.visits += 1
        here, since = there, at
    if here and not job.state.resting:
        here.seconds += time.time() - since
    queued = job.state is State.QUEUED or job.started_at is None
    for name, span in spans.items():
        span.current = name == (State.QUEUED if queued else job.stage)
        if span.current:
            break
        span.passed = span.visits > 0
    return list(spans.values())
