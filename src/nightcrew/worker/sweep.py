"""The chores that bring Redis, GitHub and this host back in line with SQL."""

import socket
import time
from collections.abc import Awaitable, Callable

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.intake.desk import Desk
from nightcrew.store.cache import DAY_SECONDS
from nightcrew.store.workers import WorkerStatus
from nightcrew.worker import schedules
from nightcrew.worker.functions import Functions
from nightcrew.worker.parts import Parts

Chore = Callable[[], Awaitable[None]]


class Sweep:
    def __init__(self, parts: Parts, functions: Functions) -> None:
        self._parts = parts
        self._store = parts.store
        self._functions = functions
        self._started_at = time.time()
        self._engine_problem: str | None = None
        self._forgotten: dict[str, float] = {}

    def chores(self) -> dict[Chore, float]:
        """Each chore with the seconds between its runs."""
        beat = self._parts.settings.sweep_seconds
        return {
            self.dispatch: beat,
            self.announce: min(beat, 15),
            self.fire_schedules: 4 * beat,
            self.recover_deliveries: 6 * beat,
            self.tidy_host: 6 * beat,
            self.discover_schedules: 120 * beat,
            self.expire: 120 * beat,
        }

    async def dispatch(self) -> None:
        """Enqueue whatever is due and held by nobody."""
        parts, queue = self._parts, self._parts.queue
        wanting, polls = await self._store.claims.ready()
        free = (await parts.read_settings()).concurrency - len(parts.running)
        for _ in range(min(wanting, free)):
            await queue.advance()
        for job_id in polls:
            await queue.poll(job_id)
        for job_id in await self._store.reports.due():
            await queue.report(job_id)

    async def announce(self) -> None:
        parts = self._parts
        status = WorkerStatus(
            id=parts.worker_id,
            host=socket.gethostname(),
            started_at=self._started_at,
            concurrency=parts.settings.concurrency,
            profiles=tuple(parts.settings.profiles),
            jobs=tuple(parts.running),
            sandboxes=tuple(s.model_dump(mode="json") for s in await parts.sandboxes.describe()),
            engine_problem=self._engine_problem,
        )
        await self._store.workers.announce(status)
        alive = await self._store.workers.alive()
        await self._store.claims.unpin({name for worker in alive for name in worker.profiles})
        (await parts.github()).workers = max(len(alive), 1)

    async def recover_deliveries(self) -> None:
        intake = await self._functions.current_intake()
        if await self._store.cache.first("chore:recover", 5 * self._parts.settings.sweep_seconds):
            await intake.recover()

    async def fire_schedules(self) -> None:
        desk = Desk(self._store, self._parts.queue, await self._parts.github())
        await schedules.fire_due(desk, await self._functions.current_intake(), time.time())

    async def discover_schedules(self) -> None:
        app = await self._parts.github()
        if await self._store.cache.first("chore:discover", DAY_SECONDS / 4):
            await schedules.discover(self._store, app)

    async def tidy_host(self) -> None:
        """Remove what dead workers left, and our copies of repositories that we lost."""
        parts = self._parts
        try:
            await parts.sandboxes.remove_orphans()
        except (Temporary, Halt) as fault:
            self._engine_problem = fault.detail
            raise
        self._engine_problem = None
        removals = await self._store.removals.recent()
        for repository_id, at in removals.items() - self._forgotten.items():
            if not await self._store.jobs.used_since(repository_id, at):  # else it is back
                await parts.sandboxes.forget(repository_id)
                await parts.mirrors.remove(repository_id)
        self._forgotten = removals

    async def expire(self) -> None:
        parts, settings = self._parts, self._parts.settings
        await self._store.retention.expire(settings.transcript_days)
        room = settings.cache_budget_gb * 2**30 - await parts.sandboxes.expire()
        await parts.mirrors.expire(settings.cache_days * DAY_SECONDS, max(room, 0))
