"""What every page and API call works with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.requests import Request

from nightcrew.intake.desk import Desk
from nightcrew.settings import Settings
from nightcrew.store.queue import Queue
from nightcrew.store.store import Store
from nightcrew.web.access import Access, GitHub, Viewer

TryModel = Callable[[Settings], Awaitable[object]]


class Site:
    def __init__(self, store: Store, queue: Queue, github: GitHub, try_model: TryModel) -> None:
        self.store = store
        self.queue = queue
        self.github = github
        self.try_model = try_model
        self.access = Access(store, github)

    async def desk(self) -> Desk:
        return Desk(self.store, self.queue, await self.github())


@dataclass(frozen=True)
class Call:
    """A request from someone who is known, by a session or by an API token."""

    request: Request
    site: Site
    settings: Settings
    viewer: Viewer


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
