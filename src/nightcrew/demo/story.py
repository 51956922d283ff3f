"""Plays the maintainer's part: labels an issue, waits, and reviews what comes back."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from nightcrew.demo import sample
from nightcrew.demo.standin.server import StandIn
from nightcrew.demo.standin.state import Issue, Refused, Repository
from nightcrew.domain.job import Job
from nightcrew.domain.states import State
from nightcrew.store.store import Store

LOOK_SECONDS = 0.05

Follow = Callable[[str], AbstractAsyncContextManager[None]]


async def job_on(store: Store, issue: Issue, until: Callable[[Job], object] = bool) -> Job:
    """Wait for the issue's job, and then until it meets a condition."""
    job = None
    while not (job and until(job)):
        await asyncio.sleep(LOOK_SECONDS)
        on_issue = await store.jobs.on(str(issue.repository.id), issue.number)
        job = on_issue or (job and await store.jobs.get(job.id))
    return job


async def at_rest(store: Store, issue: Issue, *, in_round: int = 1) -> Job:
    """Wait until the job rests, and until GitHub shows that."""
    job = await job_on(store, issue, lambda job: job.state.resting and job.round >= in_round)
    while not await store.reports.shown(job.id):  # noqa: ASYNC110
        await asyncio.sleep(LOOK_SECONDS)
    return await store.jobs.get(job.id) or job


async def tell(
    github: StandIn, store: Store, repository: Repository, task: str | None, follow: Follow
) -> Job:
    """Without a task, this is the sample's issue, and a review comment follows."""
    title, body = (task.splitlines()[0][:200], task) if task else (sample.TITLE, sample.BODY)
    issue = await github.maintainer.open_issue(repository, title, body)
    await github.maintainer.label(issue, "agent")
    async with follow((await job_on(store, issue)).id):
        job = await at_rest(store, issue)
        if task or job.state is not State.AWAITING_REVIEW:
            return job
        pull = repository.pulls[0]
        try:
            await github.maintainer.review(pull, comments=[sample.REVIEW])
        except Refused:  # a real model changed other lines
            await github.maintainer.comment(pull, sample.REVIEW[-1])
        return await at_rest(store, issue, in_round=2)
