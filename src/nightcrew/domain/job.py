"""A job: one conversation, branch, budget and status comment."""

from datetime import UTC, datetime
from typing import Any

from nightcrew.domain.limits import Limits
from nightcrew.domain.money import to_usd
from nightcrew.domain.progress import Progress
from nightcrew.domain.request import Actor, Orders, Repository, Subject
from nightcrew.domain.states import Reason, Stage, State
from nightcrew.domain.value import Value
from nightcrew.domain.verification import Proof


class Usage(Value):
    model_calls: int = 0
    input_tokens: int = 0  # cached ones included
    cached_tokens: int = 0
    output_tokens: int = 0
    spent_micros: int = 0  # a call in flight counts at its worst case
    sandbox_seconds: float = 0
    network_bytes: int = 0


class Job(Value):
    id: str
    repository: Repository
    subject: Subject
    title: str
    requester: Actor
    state: State
    stage: Stage
    reason: Reason | None
    detail: str
    round: int
    closed: bool  # its pull request or repository is gone, so it takes no more requests
    created_at: float
    started_at: float | None
    finished_at: float | None
    orders: Orders
    progress: Progress
    usage: Usage

    @property
    def limits(self) -> Limits:
        return Limits.model_validate(self.orders.limits).over(self.progress.limits)

    @property
    def owns_pull(self) -> bool:
        """Whether the pull request, now or to come, is Nightcrew's and not a person's."""
        return self.subject.kind != "pull"

    @property
    def thread_number(self) -> int | None:
        """The issue or pull request that holds the status comment."""
        pull = self.progress.pull
        return self.subject.number or (pull.number if pull else None)

    def record(self) -> dict[str, Any]:
        """The job as the command line and the HTTP API show it."""
        progress, pull = self.progress, self.progress.pull
        verification = progress.verification.model_dump() if progress.verification else {}
        return {
            "id": self.id,
            "repository": self.repository.name,
            "title": self.title,
            "state": self.state,
            "stage": self.stage,
            "reason": self.reason,
            "detail": self.detail,
            "summary": progress.outcome.question or progress.outcome.summary,
            "model": progress.model,
            "attempts": progress.attempts,
            "ci_retries": progress.ci_retries,
            "created_at": _iso(self.created_at),
            "started_at": _iso(self.started_at),
            "finished_at": _iso(self.finished_at),
            "base_commit": progress.base_commit,
            "branch": progress.branch if progress.pushes or pull else None,
            "commit": progress.commit,
            "pull_request": pull.model_dump(exclude={"fork"}) if pull else None,
            "usage": {
                **self.usage.model_dump(exclude={"spent_micros"}),
                "cost_usd": to_usd(self.usage.spent_micros),
                "sandbox_seconds": round(self.usage.sandbox_seconds, 1),
            },
            "checks": list(verification.get("checks", ())),
            "proof": verification.get("proof", Proof.NO_TESTS),
            "findings": list(verification.get("findings", ())),
        }


def _iso(moment: float | None) -> str | None:
    if moment is None:
        return None
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
