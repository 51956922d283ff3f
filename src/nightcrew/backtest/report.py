"""What a backtest has found so far. It can be read at any moment, so a stop loses nothing."""

import math
import statistics
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from nightcrew.domain.money import to_usd

MOST_NAMED_TESTS = 20
Z_95 = 1.96


class Skip(StrEnum):
    """Why a commit is not a task. The name is for scripts, the value for people."""

    NO_PARENT = "no parent to start from"
    REVERT = "a revert, whose answer is in the history"
    NO_TESTS = "adds nothing to a test file"
    NO_CODE = "changes no code outside the tests"
    TOO_LARGE = "too large to be one task"
    VAGUE = "the message says too little"
    SETUP_FAILED = "the parent could not be set up"
    NO_CHECK = "no check runs its tests"
    TESTS_FAIL = "the commit itself breaks tests, or passes none"
    NOT_RED_TO_GREEN = "no test goes from red to green"
    FLAKY = "its tests give different results from run to run"


class Verdict(StrEnum):
    SOLVED = "solved"
    UNSOLVED = "unsolved"
    NOT_JUDGED = "not_judged"  # the total budget, a fault or a person ended it
    NOT_TRIED = "not_tried"


class Stop(StrEnum):
    BUDGET = "budget"
    FAULT = "fault"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Skipped:
    commit: str
    title: str
    reason: Skip
    detail: str = ""

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"reason": self.reason.name.lower(), "why": self.reason.value}


@dataclass
class Attempt:
    model: str
    verdict: Verdict = Verdict.NOT_TRIED
    detail: str = ""
    job: str | None = None
    reason: str | None = None  # the job's
    published: bool = False  # verification let it through, so a pull request would have opened
    failures: list[str] = field(default_factory=list)
    micros: int = 0
    seconds: float = 0

    def record(self) -> dict[str, Any]:
        kept = {key: value for key, value in asdict(self).items() if key != "micros"}
        return kept | {
            "failures": self.failures[:MOST_NAMED_TESTS],
            "cost_usd": to_usd(self.micros),
            "seconds": round(self.seconds, 1),
        }


@dataclass(frozen=True)
class Task:
    commit: str
    title: str
    statement: str
    tests: list[str]  # those that go from red to green
    attempts: list[Attempt]

    def record(self) -> dict[str, Any]:
        attempts = [attempt.record() for attempt in self.attempts]
        return asdict(self) | {"tests": self.tests[:MOST_NAMED_TESTS], "attempts": attempts}


class Score:
    """One model's figures. Only attempts that were judged enter a rate or a median."""

    def __init__(self, model: str, attempts: list[Attempt]) -> None:
        solved = [a for a in attempts if a.verdict is Verdict.SOLVED]
        unsolved = [a for a in attempts if a.verdict is Verdict.UNSOLVED]
        judged = solved + unsolved
        self.model = model
        self.solved, self.judged = len(solved), len(judged)
        self.left_out = len(attempts) - len(judged)
        self.published_unsolved = sum(attempt.published for attempt in unsolved)
        self.micros = sum(attempt.micros for attempt in attempts)
        self.micros_per_solved = sum(a.micros for a in judged) // len(solved) if solved else None
        self.median_seconds = statistics.median(a.seconds for a in judged) if judged else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest for the few tasks that a backtest has."""
        n, solved, z2 = self.judged, self.solved, Z_95**2
        spread = Z_95 * math.sqrt(solved * (n - solved) / n + z2 / 4)
        low, high = ((solved + z2 / 2 + sign * spread) / (n + z2) for sign in (-1, 1))
        return round(max(low, 0), 3), round(min(high, 1), 3)

    def record(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "judged": self.judged,
            "solved": self.solved,
            "solve_rate": self.solved / self.judged if self.judged else None,
            "solve_rate_interval": self.interval if self.judged else None,
            "published_unsolved": self.published_unsolved,
            "left_out": self.left_out,
            "cost_usd": to_usd(self.micros),
            "cost_per_solved_usd": self.micros_per_solved and to_usd(self.micros_per_solved),
            "median_seconds": self.median_seconds and round(self.median_seconds, 1),
        }


@dataclass
class Report:
    repository: str
    budget_micros: int
    head: str | None = None
    models: tuple[str, ...] = ()
    tasks: list[Task] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    stopped: Stop | None = None
    detail: str = ""

    @property
    def spent_micros(self) -> int:
        return sum(attempt.micros for task in self.tasks for attempt in task.attempts)

    @property
    def scores(self) -> list[Score]:
        attempts = [attempt for task in self.tasks for attempt in task.attempts]
        return [Score(name, [a for a in attempts if a.model == name]) for name in self.models]

    def stop(self, cause: Stop, detail: str) -> None:
        self.stopped, self.detail = cause, detail

    def record(self) -> dict[str, Any]:
        return {
            "repository": self.repository,
            "head": self.head,
            "budget_usd": to_usd(self.budget_micros),
            "cost_usd": to_usd(self.spent_micros),
            "stopped": self.stopped,
            "detail": self.detail,
            "models": [score.record() for score in self.scores],
            "tasks": [task.record() for task in self.tasks],
            "skipped": [skipped.record() for skipped in self.skipped],
        }
