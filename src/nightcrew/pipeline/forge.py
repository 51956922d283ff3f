"""What the pipeline needs from the place where a repository lives."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from nightcrew.domain.job import Job
from nightcrew.domain.steps import Rest, Step
from nightcrew.repo.config import RepoConfig
from nightcrew.repo.mirror import Mirror
from nightcrew.sandbox.workshop import Access


@dataclass(frozen=True)
class Position:
    """Where the branches point now. The mirror holds each of these commits."""

    trusted: str  # the default branch
    target: str  # the branch that the change is meant for
    head: str | None = None  # the job's own branch, once it exists


@dataclass(frozen=True)
class Draft:
    tree: str
    parents: tuple[str, ...]
    message: str
    date: datetime


class Forge(Protocol):
    """Methods note what they learn in `job.progress`, which the pipeline then saves."""

    mirror: Mirror
    patience: int  # how many temporary faults in a row a job outlasts

    async def locate(self, job: Job) -> Position:
        """Halts if the work has no future, as when its pull request was merged."""

    async def fetch(self, commits: list[str]) -> None: ...

    async def config(self, job: Job) -> RepoConfig: ...

    def access(self, job: Job) -> Access: ...

    async def failing_checks(self, job: Job) -> str:
        """What to tell the model about CI as a round begins, if anything."""

    async def agent_branches(self) -> set[str]:
        """The branches whose names start with `agent`."""

    async def commit(self, job: Job, draft: Draft) -> str:
        """The same draft gives the same commit."""

    async def push(self, job: Job, commit: str) -> None: ...

    async def propose(self, job: Job) -> None:
        """Make sure that a pull request shows what was pushed."""

    async def watch_ci(self, job: Job) -> Step: ...

    async def hand_over(self, job: Job) -> Rest: ...
