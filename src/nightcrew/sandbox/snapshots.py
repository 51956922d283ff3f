"""The record of snapshots: which exist, which one a job may use, and when each goes."""

import asyncio
import hashlib
import json
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec
from pydantic import ValidationError

from nightcrew.domain.value import Value
from nightcrew.repo.answers import Answers
from nightcrew.repo.locks import locked
from nightcrew.repo.mirror import Mirror
from nightcrew.sandbox.containers import Container
from nightcrew.sandbox.engine import Engine
from nightcrew.sandbox.pool import Pool
from nightcrew.settings import Settings

KEY, REPOSITORY, RECORD = "nightcrew.key", "nightcrew.repository", "nightcrew.snapshot"
DAY_SECONDS = 24 * 3600

_dependencies: Answers[str] = Answers(400_000)


class Snapshot(Value):
    """An image of a repository after its trusted setup. Its label holds this record."""

    image: str = ""
    key: str
    commit: str
    hosts: frozenset[str]
    size_bytes: int
    built_at: float


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


async def dependency_digest(mirror: Mirror, tree: str, patterns: tuple[str, ...]) -> str:
    """Changes when a dependency file or a submodule does."""

    async def find() -> str:
        files = await mirror.files(tree)

        def select() -> str:
            paths = GitIgnoreSpec.from_lines(patterns).match_files(files)
            return digest([(path, files[path].oid) for path in paths])

        return await asyncio.to_thread(select)

    return await _dependencies.get((tree, patterns), find) if patterns else ""


class Snapshots:
    def __init__(self, engine: Engine, pool: Pool, settings: Settings) -> None:
        self._engine = engine
        self._pool = pool
        self._directory = settings.home / "snapshots"
        self._directory.mkdir(parents=True, exist_ok=True)
        self._max_age_seconds = settings.cache_days * DAY_SECONDS
        self._budget_bytes = settings.cache_budget_gb * 1e9
        self._latest: dict[str, Snapshot] = {}

    async def ensure(
        self, key: str, mirror: Mirror, commit: str, build: Callable[[], Awaitable[None]]
    ) -> Snapshot:
        """A snapshot under `key` that holds nothing later than `commit`."""
        snapshot = self._latest.get(key)
        # Another process that removes a snapshot also removes its stamp.
        known = [snapshot] if snapshot and self._stamp(snapshot).exists() else []
        snapshot = await self._usable(known, mirror, commit)
        snapshot = snapshot or await self._find(key, mirror, commit)
        while not snapshot:
            async with locked(self._directory / f"{key}.lock"):
                if not (snapshot := await self._find(key, mirror, commit)):
                    await build()
                    snapshot = await self._find(key, mirror, commit, fresh=True)
        self._latest[key] = snapshot
        self._stamp(snapshot).touch()
        return snapshot

    async def save(
        self, container: Container, key: str, mirror: Mirror, commit: str, hosts: Iterable[str]
    ) -> None:
        size = await self._engine.written_bytes(container.name)
        record = Snapshot(
            key=key, commit=commit, hosts=frozenset(hosts), size_bytes=size, built_at=time.time()
        )
        labels = {KEY: key, REPOSITORY: mirror.id, RECORD: record.model_dump_json()}
        tag = f"nightcrew-snapshot:{digest(key, record.built_at)}"
        await self._engine.commit(container.name, tag, labels)

    def doubt(self, snapshot: Snapshot) -> None:
        """Ask the engine next time whether this still exists."""
        self._latest.pop(snapshot.key, None)

    async def forget(self, repository_id: str) -> None:
        for snapshot in await self._list({REPOSITORY: repository_id}):
            await self._remove(snapshot)

    async def expire(self) -> int:
        """Remove the old, then the least recently used until the rest fit. Returns their size."""
        snapshots = sorted(await self._list({}), key=self._last_used)
        total = sum(snapshot.size_bytes for snapshot in snapshots)
        for snapshot in sorted(snapshots, key=self._young):
            if (total > self._budget_bytes or not self._young(snapshot)) and await self._remove(
                snapshot
            ):
                total -= snapshot.size_bytes
        return total

    async def _remove(self, snapshot: Snapshot) -> bool:
        await self._pool.release(snapshot.image)
        if removed := await self._engine.remove_image(snapshot.image):
            self.doubt(snapshot)
            self._stamp(snapshot).unlink(missing_ok=True)
        return removed

    async def _find(
        self, key: str, mirror: Mirror, commit: str, *, fresh: bool = False
    ) -> Snapshot | None:
        found = sorted(await self._list({KEY: key}), key=lambda s: s.built_at, reverse=True)
        return next(iter(found), None) if fresh else await self._usable(found, mirror, commit)

    async def _usable(
        self, snapshots: list[Snapshot], mirror: Mirror, commit: str
    ) -> Snapshot | None:
        for snapshot in filter(self._young, snapshots):
            if snapshot.commit == commit or (
                await mirror.has(snapshot.commit)
                and await mirror.is_ancestor(snapshot.commit, commit)
            ):
                return snapshot
        return None

    async def _list(self, labels: dict[str, str]) -> list[Snapshot]:
        snapshots = []
        for image, found in await self._engine.images(labels):
            with suppress(ValidationError):
                record = Snapshot.model_validate_json(found.get(RECORD, ""))
                snapshots.append(record.model_copy(update={"image": image}))
        return snapshots

    def _young(self, snapshot: Snapshot) -> bool:
        """Age counts from the build, so that unpinned dependencies are fetched anew in time."""
        return time.time() - snapshot.built_at < self._max_age_seconds

    def _stamp(self, snapshot: Snapshot) -> Path:
        return self._directory / f"{snapshot.image.rpartition(':')[2]}.used"

    def _last_used(self, snapshot: Snapshot) -> float:
        try:
            return self._stamp(snapshot).stat().st_mtime
        except FileNotFoundError:
            return snapshot.built_at
