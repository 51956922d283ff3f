"""Keeps one started, unused sandbox for each snapshot in recent use."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.sandbox.containers import MAX_IDLE_SECONDS, Container, Containers
from nightcrew.settings import Resources

REFILL_DELAY_SECONDS = 0.3  # starting a container would compete with the job's first command


class _Spare(NamedTuple):
    wanted: asyncio.Event
    starting: asyncio.Task[Container | None]


class Pool:
    def __init__(self, containers: Containers, size: Callable[[], int]) -> None:
        self._containers = containers
        self._size = size
        self._spares: dict[tuple[str, Resources], _Spare] = {}  # least recently used first
        self._starting: set[asyncio.Task[Container | None]] = set()

    async def take(self, image: str, resources: Resources) -> Container:
        """A sandbox that nobody has used. It never comes back."""
        container = None
        if spare := self._spares.pop((image, resources), None):
            spare.wanted.set()
            try:
                container = await asyncio.shield(spare.starting)
            except asyncio.CancelledError:
                self._drop(spare)
                raise
        if container and _stale(container):
            self._containers.discard(container)
            container = None
        container = container or await self._containers.start(image, resources)
        self.warm(image, resources)
        return container

    def warm(self, image: str, resources: Resources) -> None:
        if self._size() and (image, resources) not in self._spares:
            wanted = asyncio.Event()
            starting = asyncio.create_task(self._start(image, resources, wanted))
            self._starting.add(starting)
            starting.add_done_callback(self._starting.discard)
            self._spares[image, resources] = _Spare(wanted, starting)
        while len(self._spares) > self._size():
            self._drop(self._spares.pop(next(iter(self._spares))))

    def renew(self) -> None:
        """Replace the spares that have died or waited too long."""
        for key, spare in list(self._spares.items()):
            container = spare.starting.result() if spare.starting.done() else None
            if container and _stale(container):
                self._drop(self._spares.pop(key))
                self.warm(*key)

    async def release(self, image: str | None = None) -> None:
        """Remove the spares of one image, or all."""
        keys = [key for key in self._spares if image in (None, key[0])]
        dropped = [self._spares.pop(key) for key in keys]
        for spare in dropped:
            self._drop(spare)
        unfinished = self._starting if image is None else [spare.starting for spare in dropped]
        await asyncio.gather(*unfinished, return_exceptions=True)
        await self._containers.wait_removed()

    async def _start(
        self, image: str, resources: Resources, wanted: asyncio.Event
    ) -> Container | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(REFILL_DELAY_SECONDS):
                await wanted.wait()
        try:
            return await self._containers.start(image, resources)
        except (Temporary, Halt):
            return None  # a job that needs it tries again, and reports the fault

    def _drop(self, spare: _Spare) -> None:
        if not spare.starting.cancel() and (container := spare.starting.result()):
            self._containers.discard(container)


def _stale(container: Container) -> bool:
    return bool(container.pipe.failure) or time.time() - container.started > MAX_IDLE_SECONDS
