"""What every page and API call works with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.requests import Request

from nightcrew.github.app import GitHubApp
from nightcrew.settings import Settings
from nightcrew.store.queue import Queue
from nightcrew.store.store import Store

GitHub = Callable[[], Awaitable[GitHubApp]]
TryModel = Callable[[Settings], Awaitable[object]]


@dataclass(frozen=True)
class Site:
    store: Store
    queue: Queue
    github: GitHub
    try_model: TryModel


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site
