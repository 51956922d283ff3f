"""The record of snapshots: which exist, which one a job may use, and when each goes."""

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from nightcrew.domain.value import Value
from nightcrew.repo.locks import locked, try_lock
from nightcrew.sandbox.containers import START_SECONDS, Container
from nightcrew.sandbox.engine import Engine
from nightcrew.sandbox.pipe import Reply
from nightcrew.sandbox.pool import Pool
from nightcrew.settings import Settings

KEY, REPOSITORY, RECORD = "nightcrew.key", "nightcrew.repository", "nightcrew.snapshot"
DAY_SECONDS = 24 * 3600


class Snapshot(Value):
    """An image of a repository after its trusted setup. Its label holds this record."""

    key: str
    repository_id: str
    commit: str
    hosts: frozenset[str]  # what setup reached
    size_bytes: int
    built_at: float
    image: str = ""
    tagged: bool = False  # an image without its tag is unfinished or withdrawn

    @property
    def name(self) -> str:
        return f"{self.key}-{int(self.built_at * 1000)}"

    @property
    def tag(self) -> str:
        return f"nightcrew-snapshot:{self.name}"


class Snapshots:
    def __init__(self, engine: Engine, pool: Pool, settings: Callable[[], Settings]) -> None:
        self._engine = engine
        self._pool = pool
        self._settings = settings
        self._directory = settings().home / "snapshots"
        self._directory.mkdir(parents=True, exist_ok=True)
        self._latest: dict[str, Snapshot] = {}

    async def ensure(
        self,
        key: str,
        fits: Callable[[Snapshot], Awaitable[bool]],
        build: Callable[[], Awaitable[Snapshot]],
    ) -> Snapshot:
        """The newest snapshot under `key` that fits. Of those who find none, one builds it."""

        async def choose(snapshots: list[Snapshot]) -> Snapshot | None:
            for snapshot in sorted(snapshots, key=lambda s: s.built_at, reverse=True):
                if self._current(snapshot) and await fits(snapshot):
                    return snapshot
            return None

        latest = self._latest.get(key)
        # Another process that removes a snapshot also removes its stamp.
        chosen = await choose([latest] if latest and self._stamp(latest).exists() else [])
        chosen = chosen or await choose(await self._list({KEY: key}))
        if not chosen:
            async with locked(self._lock(key)):
                chosen = await choose(await self._list({KEY: key})) or await build()
        self._latest[key] = chosen
        self._stamp(chosen).touch()
        return chosen

    async def save(
        self, container: Container, key: str, repository_id: str, commit: str, hosts: set[str]
    ) -> Snapshot:
        snapshot = Snapshot(
            key=key,
            repository_id=repository_id,
            commit=commit,
            hosts=frozenset(hosts),
            size_bytes=await self._engine.written_bytes(container.name),
            built_at=time.time(),
        )
        labels = {KEY: key, REPOSITORY: repository_id, RECORD: snapshot.model_dump_json()}
        image = await self._engine.commit(container.name, labels)
        # A container that was removed meanwhile may have left an image with files missing.
        await container.pipe.call("ping", Reply, within_seconds=START_SECONDS)
        await self._engine.tag(image, snapshot.tag)
        return snapshot.model_copy(update={"image": image, "tagged": True})

    def doubt(self, snapshot: Snapshot) -> None:
        """Ask the engine next time whether this still exists."""
        self._latest.pop(snapshot.key, None)

    async def forget(self, repository_id: str) -> None:
        for snapshot in await self._list({REPOSITORY: repository_id}):
            await self._remove(snapshot)

    async def expire(self) -> int:
        """Remove the old, then the least recently used until the rest fit. Returns their size."""
        room = budget = int(self._settings().cache_budget_gb * 2**30)
        for snapshot in sorted(await self._list({}), key=self._last_used, reverse=True):
            if self._current(snapshot) and snapshot.size_bytes <= room:
                room -= snapshot.size_bytes
            elif not self._building(snapshot.key) or snapshot.tagged:
                await self._remove(snapshot)
        return budget - room

    async def _remove(self, snapshot: Snapshot) -> None:
        """An image that a job is using only loses its tag, and goes at a later expiry."""
        self.doubt(snapshot)
        self._stamp(snapshot).unlink(missing_ok=True)
        await self._pool.release(snapshot.image)
        await self._engine.remove_image(snapshot.tag if snapshot.tagged else snapshot.image)

    async def _list(self, labels: dict[str, str]) -> list[Snapshot]:
        snapshots = []
        for image, tags, found in await self._engine.images(labels):
            with suppress(ValidationError):
                record = Snapshot.model_validate_json(found.get(RECORD, ""))
                state = {"image": image, "tagged": record.tag in tags}
                snapshots.append(record.model_copy(update=state))
        return snapshots

    def _current(self, snapshot: Snapshot) -> bool:
        """Age counts from the build, so that unpinned dependencies are fetched anew in time."""
        max_age_seconds = self._settings().cache_days * DAY_SECONDS
        return snapshot.tagged and time.time() - snapshot.built_at < max_age_seconds

    def _lock(self, key: str) -> Path:
        return self._directory / f"{key}.lock"

    def _building(self, key: str) -> bool:
        """Whether an image without a tag may be about to get one. An idle lock file is removed."""
        if (descriptor := try_lock(self._lock(key))) is not None:
            self._lock(key).unlink(missing_ok=True)
            os.close(descriptor)
        return descriptor is None

    def _stamp(self, snapshot: Snapshot) -> Path:
        return self._directory / f"{snapshot.name}.used"

    def _last_used(self, snapshot: Snapshot) -> float:
        try:
            return self._stamp(snapshot).stat().st_mtime
        except FileNotFoundError:
            return snapshot.built_at
