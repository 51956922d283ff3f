"""The way into this package: one engine, with its snapshots and its warm pool."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import Self

from nightcrew.domain.environment import Environment
from nightcrew.domain.errors import Halt
from nightcrew.domain.events import Emit
from nightcrew.domain.states import Reason
from nightcrew.domain.value import Value
from nightcrew.repo.mirror import Mirror
from nightcrew.sandbox.containers import Containers
from nightcrew.sandbox.engine import Engine
from nightcrew.sandbox.gateway.authority import Authority
from nightcrew.sandbox.gateway.upstream import Upstream
from nightcrew.sandbox.health import Probe, probe
from nightcrew.sandbox.images import Images
from nightcrew.sandbox.pool import Pool
from nightcrew.sandbox.snapshots import Snapshots
from nightcrew.sandbox.workshop import Access, Shared, Workshop
from nightcrew.settings import Resources, Settings

__all__ = ["Access", "Running", "Sandboxes", "Workshop"]


class Running(Value):
    name: str
    job_id: str | None  # none while it waits in the pool
    repository_id: str | None
    started_at: datetime


class Sandboxes:
    """One for each process. Entering it needs no engine: that is called when it is wanted.

    `settings` may be replaced at any time, for the workshops that follow.
    """

    def __init__(self, settings: Settings, upstream: Upstream | None = None) -> None:
        self.settings = settings
        self._given_upstream = upstream
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        settings, cleanup = self.settings, self._cleanup
        self._authority = await asyncio.to_thread(Authority.load, settings.home / "authority")
        self._upstream = self._given_upstream or await cleanup.enter_async_context(Upstream())
        # The authority is made at random for each home, which no path or host name is.
        self.installation = self._authority.fingerprint[:32]
        self._engine = Engine(settings, self.installation)
        cleanup.push_async_callback(self._engine.close)
        self._containers = Containers(self._engine, settings.home / "processes")
        cleanup.push_async_callback(self._containers.close)
        self._pool = Pool(self._containers, lambda: self.settings.pool_size)
        cleanup.push_async_callback(self._pool.release)
        self._snapshots = Snapshots(self._engine, self._pool, lambda: self.settings)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._cleanup.aclose()

    async def images(self) -> Images:
        return Images(await self._engine.client(), self.settings)

    async def workshop(
        self,
        mirror: Mirror,
        trusted_commit: str,
        environment: Environment,
        *,
        job_id: str,
        access: Access,
        emit: Emit,
    ) -> Workshop:
        """Find or build the snapshot. Setup of `trusted_commit` may reach any named host."""
        resources = self._profile(environment.resources)
        shared = Shared(
            self.settings,
            self._authority,
            self._upstream,
            await self.images(),
            self._containers,
            self._pool,
            self._snapshots,
        )
        workshop = Workshop(shared, mirror, environment, resources, job_id, access, emit)
        await workshop.prepare(trusted_commit)
        return workshop

    async def forget(self, repository_id: str) -> None:
        """Remove a repository's snapshots. One that a job is using goes at a later `expire`."""
        await self._snapshots.forget(repository_id)

    async def expire(self) -> int:
        """Remove snapshots by age and under the disk budget. Returns the bytes of the rest."""
        self._pool.renew()
        return await self._snapshots.expire()

    async def remove_orphans(self) -> int:
        return await self._containers.remove_orphans()

    async def describe(self) -> list[Running]:
        return [
            Running(
                name=container.name,
                job_id=container.job_id,
                repository_id=container.repository_id,
                started_at=datetime.fromtimestamp(container.started, UTC),
            )
            for container in sorted(self._containers.running, key=lambda c: c.started)
        ]

    async def health(self) -> list[Probe]:
        """Whether this host can run sandboxes, for `nightcrew doctor`. It builds nothing."""
        resources = next(iter(self.settings.profiles.values()), Resources())
        return await probe(self._containers, self.settings, resources)

    def _profile(self, name: str) -> Resources:
        if name not in (profiles := self.settings.profiles):
            detail = f"This worker has no resource profile named {name}."
            config = f"resources: {next(iter(profiles), 'default')}  # of {', '.join(profiles)}"
            raise Halt(Reason.CONFIG_ERROR, detail, config=config)
        return profiles[name]
