"""Gives a past task to the agent, through the same pipeline as any other job."""

import secrets
from dataclasses import dataclass

import stamina

from nightcrew.backtest.fixes import Fix
from nightcrew.domain.errors import Temporary
from nightcrew.domain.events import Emit
from nightcrew.domain.job import Job
from nightcrew.domain.money import to_usd
from nightcrew.domain.request import Actor, Orders, Repository, Request, Subject
from nightcrew.domain.states import State
from nightcrew.domain.steps import Rest
from nightcrew.intake.commands import Verb
from nightcrew.intake.letter import Ask, write_letter
from nightcrew.pipeline.credentials import registry_credentials
from nightcrew.pipeline.forge import Position
from nightcrew.pipeline.local_forge import LocalForge
from nightcrew.pipeline.local_run import run_to_rest
from nightcrew.repo.config import RepoConfig
from nightcrew.repo.detect import plan_environment
from nightcrew.repo.mirror import Mirror
from nightcrew.sandbox.sandboxes import Access, Sandboxes, Workshop
from nightcrew.store.store import Store

ASKER = Actor(login="the maintainer")

# The pipeline repeats a job's stages. This is for the sandboxes that a backtest opens itself.
patiently = stamina.retry(on=Temporary, attempts=LocalForge.patience, timeout=None, wait_initial=1)


@dataclass(frozen=True)
class Replay:
    """The mirror holds the answers, but a sandbox is sent only what its own commit reaches."""

    store: Store
    sandboxes: Sandboxes
    repository: Repository
    mirror: Mirror
    config: RepoConfig

    async def workshop(self, fix: Fix, emit: Emit) -> Workshop:
        """Its snapshot is of the parent or of an ancestor, like that of the agent's job."""
        path = self.repository.name
        access = Access(registry_credentials(self.sandboxes.settings, path), origin=path)
        environment = await plan_environment(self.mirror, fix.parent, self.config)
        return await self.sandboxes.workshop(
            self.mirror, fix.parent, environment, job_id="backtest", access=access, emit=emit
        )

    async def submit(self, fix: Fix, model: str, budget_micros: int) -> Job:
        request = Request(
            source=f"backtest:{secrets.token_hex(12)}",
            repository=self.repository,
            subject=Subject(kind="task"),
            title=f"Backtest: {fix.title}",
            actor=ASKER,
            words=fix.statement,
            letter=write_letter(Ask(ASKER.login, Verb.WORK, fix.statement)),
            orders=Orders(model=model, limits={"max_cost_usd": to_usd(budget_micros)}),
        )
        cap = self.sandboxes.settings.max_queued_jobs
        return (await self.store.inbox.submit(request, max_queued=cap)).job

    async def work(self, fix: Fix, job: Job) -> str | None:
        """Run the job until it rests, and return its tree if it got as far as having one."""
        run = await run_to_rest(self.store, self.sandboxes, _PastForge(self, fix.parent), job.id)
        checkpoint = await run.journal.latest_checkpoint()
        return checkpoint.tree if checkpoint else None


class _PastForge(LocalForge):
    """The repository as it was at one commit. What is pushed to it stays in the mirror."""

    def __init__(self, replay: Replay, parent: str) -> None:
        super().__init__(replay.repository.name, replay.mirror, replay.sandboxes.settings)
        self._config = replay.config
        self._parent = parent

    async def locate(self, job: Job) -> Position:
        return Position(trusted=self._parent, target=self._parent, head=job.progress.commit)

    async def fetch(self, commits: list[str]) -> None:
        return

    async def config(self, job: Job) -> RepoConfig:
        return self._config

    async def agent_branches(self) -> set[str]:
        return set()

    async def push(self, job: Job, commit: str) -> None:
        return

    async def hand_over(self, job: Job) -> Rest:
        return Rest(State.COMPLETED, None, "The change passed verification. No branch was made.")
