"""The list of jobs, overall and for one repository."""

import asyncio
from collections import Counter

from starlette.responses import Response

from nightcrew.domain.states import State
from nightcrew.web.errors import parse
from nightcrew.web.jobs import JobQuery, list_jobs, scope
from nightcrew.web.visit import Visit, page

GROUPS: dict[str, tuple[State, ...]] = {
    "All": (),
    "Queued": (State.QUEUED,),
    "Running": (State.RUNNING,),
    "Waiting": (State.WAITING_FOR_CI, State.AWAITING_REVIEW),
    "Needs a human": (State.NEEDS_HUMAN, State.FAILED),
    "Done": (State.COMPLETED, State.CANCELLED),
}


async def show(visit: Visit) -> Response:
    viewer, site = visit.viewer, visit.site
    query = parse(JobQuery, {k: v for k, v in visit.request.query_params.items() if v})
    chosen = scope(viewer, query.repository)
    (jobs, more), counts = await asyncio.gather(
        list_jobs(visit, query), site.store.listing.counts(list(viewer.reaches))
    )
    by_state: Counter[str] = Counter()
    for repository_id in chosen:
        by_state.update(counts.get(repository_id, {}))
    groups = [(name, own, sum(by_state[s] for s in own or State)) for name, own in GROUPS.items()]
    repositories = [
        (reach.repository.name, sum(counts.get(key, {}).values()))
        for key, reach in viewer.reaches.items()
        if key in counts or (query.repository and key in chosen)
    ]
    return visit.render(
        "jobs.html", query=query, jobs=jobs, more=more, groups=groups, repositories=repositories
    )


routes = [page("/", show)]
