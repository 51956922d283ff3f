"""The workers that are alive, and their sandboxes."""

import asyncio
from datetime import datetime

from starlette.responses import Response

from nightcrew.domain.states import State
from nightcrew.domain.value import Value
from nightcrew.web.visit import Visit, page


class _Sandbox(Value):
    name: str
    job_id: str | None
    repository_id: str | None
    started_at: datetime


async def show(visit: Visit) -> Response:
    visit.require_operator()
    store = visit.site.store
    workers, active = await asyncio.gather(store.workers.alive(), store.tallies.active())
    return visit.render(
        "workers.html",
        workers=[(w, [_Sandbox.model_validate(box) for box in w.sandboxes]) for w in workers],
        queued=active.get(State.QUEUED, (0, 0))[0],
    )


routes = [page("/workers", show)]
