"""Tries a repository's setup and checks in a sandbox, as its first job would."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from nightcrew.domain.environment import Check, Environment
from nightcrew.domain.errors import Halt
from nightcrew.domain.events import Emit, note
from nightcrew.domain.states import Reason
from nightcrew.pipeline.credentials import registry_credentials
from nightcrew.pipeline.local_forge import local_repository
from nightcrew.repo.mirror import Mirror, Remote
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Access, Sandboxes
from nightcrew.sandbox.workspace import CommandResult, Workspace
from nightcrew.settings import Settings

_KEEP_BYTES = 3000


@dataclass(frozen=True)
class Trial:
    settings: Settings
    source: str  # a path or a URL
    mirror: Mirror
    commit: str

    @classmethod
    async def of(cls, settings: Settings, source: str) -> "Trial":
        # With the same id and access, a later `nightcrew run` starts from this trial's snapshot.
        mirror = await Mirrors(settings.home / "mirrors").get(local_repository(source).id)
        if not (head := (await mirror.fetch(Remote(source), ["HEAD"])).get("HEAD")):
            raise Halt(Reason.REPOSITORY_ERROR, f"{source} has no commits yet.")
        return cls(settings, source, mirror, head)

    @asynccontextmanager
    async def sandbox(self, environment: Environment, emit: Emit) -> AsyncIterator[Workspace]:
        async with Sandboxes(self.settings.model_copy(update={"pool_size": 0})) as sandboxes:
            access = Access(registry_credentials(self.settings, self.source), origin=self.source)
            workshop = await sandboxes.workshop(
                self.mirror, self.commit, environment, job_id="trial", access=access, emit=emit
            )
            async with workshop.open(self.commit) as box:
                yield box


async def run_check(box: Workspace, check: Check, emit: Emit) -> CommandResult:
    await emit(note(f"Running {check.name}: {check.run}"))
    seconds = check.timeout_minutes * 60
    return await box.run(check.run, timeout_seconds=seconds, keep_bytes=_KEEP_BYTES)
