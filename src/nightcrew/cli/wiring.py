"""The one place where the parts of a running service are put together."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import structlog
from starlette.types import ASGIApp

from nightcrew.cli.private_redis import private_redis
from nightcrew.domain.errors import Temporary
from nightcrew.github.app import GitHubApp
from nightcrew.settings import SettingError, Settings
from nightcrew.store.queue import Queue, open_queue
from nightcrew.store.store import Store, open_store

TIE_SECONDS = 30  # how long a Redis stays tied to a database after its last process has gone
APART = (
    "DATABASE_URL: another Nightcrew process uses this Redis with a different database. "
    "Give web and worker the same DATABASE_URL, or the same NIGHTCREW_HOME on one host."
)

log = structlog.get_logger()


class Service:
    def __init__(self, store: Store, queue: Queue, cleanup: AsyncExitStack) -> None:
        self.store = store
        self.queue = queue
        self._cleanup = cleanup
        self._apps: dict[object, GitHubApp] = {}
        self._opening = asyncio.Lock()

    async def github(self) -> GitHubApp:
        """The App of the current settings, which set-up can change while we run."""
        async with self._opening:
            s = await self.store.settings.current()
            key = (s.github_app_id, s.github_private_key, s.github_api_url, s.github_web_url)
            if key not in self._apps:
                self._apps[key] = await self._cleanup.enter_async_context(GitHubApp(s))
            return self._apps[key]

    def web(self) -> ASGIApp:
        from nightcrew.web.app import create_app

        return create_app(self.store, self.queue, self.github, _try_model)

    async def work(self) -> None:
        """Be a worker until cancelled."""
        from nightcrew.repo.mirrors import Mirrors
        from nightcrew.sandbox.sandboxes import Sandboxes
        from nightcrew.worker.parts import Parts
        from nightcrew.worker.process import run_worker

        settings = await self.store.settings.current()
        mirrors = Mirrors(settings.home / "mirrors")
        async with Sandboxes(settings) as sandboxes:
            await run_worker(Parts(self.store, self.queue, self.github, sandboxes, mirrors))


@asynccontextmanager
async def open_service(variables: Mapping[str, str]) -> AsyncIterator[Service]:
    """Without `REDIS_URL`, this starts a private Redis."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        store = await enter(open_store(variables))
        settings = await store.settings.current()
        url = settings.redis_url or await enter(private_redis(settings.home / "redis"))
        queue = await enter(open_queue(url))
        database_id = await store.settings.random("database_id")
        try:
            if not await queue.serves(database_id, TIE_SECONDS) and settings.redis_url:
                raise SettingError(APART)
        except Temporary as fault:
            raise SettingError(f"REDIS_URL: {fault.detail}") from None
        stack.callback(asyncio.create_task(_stay_tied(queue, database_id)).cancel)
        yield Service(store, queue, await enter(AsyncExitStack()))


async def _stay_tied(queue: Queue, database_id: str) -> None:
    while True:
        await asyncio.sleep(TIE_SECONDS / 3)
        with suppress(Temporary):
            if not await queue.serves(database_id, TIE_SECONDS):
                log.error(APART)


async def _try_model(settings: Settings) -> None:
    # The web process loads the model library only if someone sets a model up through it.
    import importlib

    module = await asyncio.to_thread(importlib.import_module, "nightcrew.agent.probe")
    await module.probe(settings)
