"""Shows a job in the terminal: its events as they happen, and how it ended."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from textwrap import indent

import click

from nightcrew.domain.events import Event, EventKind
from nightcrew.domain.job import Job
from nightcrew.domain.money import dollars
from nightcrew.domain.states import Reason, State
from nightcrew.redact import redact
from nightcrew.store.store import Store

FOLLOW_SECONDS = 0.1
OUTPUT_LINES = 4
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """A model's or a repository's text must not be able to drive the terminal."""
    return _CONTROL.sub("", redact(text))


def say(text: str, *, err: bool = True, **style: object) -> None:
    click.secho(printable(text), err=err, **style)  # type: ignore[arg-type]


def show(event: Event) -> None:
    match event.kind:
        case EventKind.STAGE:
            say(f"● {event.data['stage']}: {event.text}", fg="cyan", bold=True)
        case EventKind.NOTE | EventKind.CHECK:
            say(indent(event.text, "  "))
        case EventKind.SAY:
            say(indent(event.text, "  "), italic=True)
        case EventKind.TOOL_CALL:
            say(f"  ▸ {event.text}", fg="blue")
        case EventKind.TOOL_RESULT | EventKind.FEEDBACK:
            lines = [line[:160] for line in event.text.strip().splitlines()]
            kept = lines if len(lines) <= OUTPUT_LINES else [lines[0], "…", *lines[-2:]]
            if kept:
                say(indent("\n".join(kept), "    "), dim=True)


@asynccontextmanager
async def following(store: Store, job_id: str, *, after: int = 0) -> AsyncIterator[None]:
    ending = False

    async def follow(seen: int) -> None:
        while True:
            last_look = ending
            for logged in await store.jobs.events(job_id, after=seen):
                show(logged.event)
                seen = logged.id
            if last_look:
                return
            await asyncio.sleep(FOLLOW_SECONDS)

    task = asyncio.create_task(follow(after))
    try:
        yield
    finally:
        ending = True
        await task


def conclude(job: Job, *, as_json: bool) -> None:
    """Print the job's record, and exit with the status that its state calls for."""
    good = job.state in (State.COMPLETED, State.AWAITING_REVIEW)
    reason = f" ({job.reason})" if job.reason else ""
    headline = f"\n{job.state}{reason}: {job.detail}"
    say(headline, err=as_json, fg="green" if good else "red", bold=True)
    say("\n".join(_facts(job)), err=as_json)
    if as_json:
        click.echo(json.dumps(job.record(), indent=2))
    raise click.exceptions.Exit(0 if good else 1)


def _facts(job: Job) -> list[str]:
    progress, usage, outcome = job.progress, job.usage, job.progress.outcome
    texts = [outcome.summary, outcome.limitations, outcome.question]
    texts += [progress.round.output, progress.round.config]
    rows = [("job", job.id)]
    if verification := progress.verification:
        if job.reason in (Reason.VALIDATION_FAILED, Reason.POLICY):
            texts += [objection.text for objection in verification.objections if objection.blocks]
        for check in verification.checks:
            doubt = "" if check.verified else ", not verified"
            rows.append(("check", f"{check.name} ({check.command}): {check.result}{doubt}"))
        if not verification.checks:
            rows.append(("check", "none ran, so the change is not verified"))
        tests = verification.evidence.tests if verification.evidence else ()
        rows.append(("proof", " ".join([verification.proof, *tests[:3]])))
        rows += [(f.kind, f"{f.path} {f.detail}".strip()) for f in verification.findings[:20]]
    if progress.pull:
        rows.append(("pull", progress.pull.url))
    if progress.commit:
        rows.append(("branch", f"{progress.branch} at {progress.commit[:12]}"))
    if job.state in (State.NEEDS_HUMAN, State.FAILED) and usage.model_calls:
        rows.append(("patch", f"nightcrew jobs --patch {job.id}"))
    rows.append(("cost", f"{dollars(usage.spent_micros)} in {usage.model_calls} model calls"))
    return [*(f"\n{text}" for text in texts if text), "", *(f"{k:<7} {v}" for k, v in rows)]
