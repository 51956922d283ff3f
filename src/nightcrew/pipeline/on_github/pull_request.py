"""A job's pull request: its present state, and the description of one that is ours."""

from nightcrew.domain import progress as recorded
from nightcrew.domain.errors import Halt
from nightcrew.domain.job import Job
from nightcrew.domain.states import Reason
from nightcrew.github.markdown import BODY_BYTES, fit, marker, plain
from nightcrew.github.models import PullRequest
from nightcrew.github.repository import RepositoryApi
from nightcrew.pipeline.texts import render
from nightcrew.settings import Settings

BEGIN, END = marker("description"), marker("end")


def job_url(job: Job, settings: Settings) -> str | None:
    return settings.public_url and f"{settings.public_url}/jobs/{job.id}"


def note(job: Job, pull: PullRequest) -> None:
    job.progress.pull = recorded.PullRequest(
        number=pull.number, url=pull.html_url, draft=pull.draft, fork=pull.from_fork
    )


async def still_open(api: RepositoryApi, job: Job, number: int) -> PullRequest:
    pull = await api.pulls.get(number)
    note(job, pull)
    if pull.merged:
        raise Halt(Reason.MERGED, "The pull request was merged.")
    if not pull.open:
        raise Halt(Reason.CLOSED, "The pull request was closed.")
    return pull


async def propose(api: RepositoryApi, job: Job, settings: Settings) -> None:
    progress = job.progress
    if progress.pull:
        await describe(api, job, settings, await still_open(api, job, progress.pull.number))
        return
    title = plain(progress.pushes[0].outcome.title or job.title, limit=256)
    body = _description(job, settings, BODY_BYTES)
    pull = await api.pulls.create(
        branch=progress.branch, base=progress.base_branch, title=title, body=body
    )
    note(job, pull)


async def describe(api: RepositoryApi, job: Job, settings: Settings, pull: PullRequest) -> None:
    """Rewrite our part of the description. What people wrote around it, or in its place, stays."""
    before, begun, rest = pull.body.partition(BEGIN)
    _, ended, after = rest.partition(END)
    if job.owns_pull and begun and ended:
        room = BODY_BYTES - len((before + after).encode())
        body = before + _description(job, settings, room) + after
        if body != pull.body:
            await api.pulls.update(pull.number, body=body)


async def set_draft(api: RepositoryApi, job: Job, pull: PullRequest, *, draft: bool) -> None:
    if draft and job.progress.watch:
        job.progress.watch.readied = False
    if not job.owns_pull or pull.draft == draft:
        return
    if not draft:
        await api.pulls.mark_ready(pull)
    elif not await api.pulls.convert_to_draft(pull):
        return
    note(job, pull.model_copy(update={"draft": draft}))


def _description(job: Job, settings: Settings, limit_bytes: int) -> str:
    body = render("github/pull_request", job=job, url=job_url(job, settings))
    closing = f"Closes #{job.subject.number}\n\n" if job.subject.kind == "issue" else ""
    return fit(f"{BEGIN}\n\n{body}", closing + END, limit_bytes)
