"""Finding, starting and steering jobs within a viewer's access, for the pages and the API alike."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints
from starlette.exceptions import HTTPException

from nightcrew.domain.job import Job
from nightcrew.domain.states import State
from nightcrew.domain.value import Value
from nightcrew.intake.task import Task
from nightcrew.store.inbox import Receipt
from nightcrew.store.listing import Search
from nightcrew.web.access import Viewer
from nightcrew.web.errors import Denied
from nightcrew.web.site import Call

_JOB_ID = r"^[0-9a-f]{1,32}$"

EventId = Annotated[int, Field(ge=0, lt=2**63)]
States = Annotated[tuple[State, ...], BeforeValidator(lambda text: text.split(","))]


class JobQuery(Value):
    repository: str = Field("", description="Only this repository, as owner/name.")
    state: States = Field((), description="Only these states, with commas between them.")
    q: Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\x00]*$")] = Field(
        "", description="Words of the title, #number of an issue or pull request, or a job's id."
    )
    before: Annotated[str, StringConstraints(pattern=_JOB_ID)] | None = Field(
        None, description="The id of the last job on the page before."
    )
    limit: int = Field(25, ge=1, le=100, description="Jobs on a page.")


def scope(viewer: Viewer, repository: str) -> list[str]:
    """The ids of the named repository, or of all that the viewer can read."""
    if not repository:
        return list(viewer.reaches)
    if reach := viewer.named(repository):
        return [reach.repository.id]
    raise HTTPException(404, "There is no such repository among those that you can read.")


async def list_jobs(call: Call, query: JobQuery) -> tuple[list[Job], bool]:
    search = Search(scope(call.viewer, query.repository), query.state, query.q, query.before)
    return await call.site.store.listing.page(search, query.limit)


async def readable_job(call: Call) -> Job:
    """The job that the address names."""
    job_id = call.request.path_params["id"]
    job = await call.site.store.jobs.get(job_id) if re.fullmatch(_JOB_ID, job_id) else None
    if job is None or job.repository.id not in call.viewer.reaches:
        raise HTTPException(404, "There is no such job in the repositories that you can read.")
    return job


async def inspectable_job(call: Call) -> Job:
    job = await readable_job(call)
    if not call.viewer.may_inspect(job.repository):
        raise Denied("repository", "Transcripts and patches need write access.")
    return job


async def steerable_job(call: Call) -> Job:
    job = await readable_job(call)
    if not await call.site.access.may_act_now(call.viewer, job.repository):
        raise _no_access(call.viewer)
    return job


async def start_job(call: Call, task: Task, source: str | None) -> Receipt:
    reach = call.viewer.named(task.repository)
    if reach is None or not await call.site.access.may_act_now(call.viewer, reach.repository):
        raise _no_access(call.viewer)
    return await (await call.site.desk()).submit_task(task, call.viewer.actor, source)


def _no_access(viewer: Viewer) -> Denied:
    # One answer for all three, so that it tells nobody which private repositories exist.
    return Denied(
        "repository",
        f"This needs {viewer.least_role} access to a repository that Nightcrew is installed on, "
        "and an API token must list that repository.",
    )
