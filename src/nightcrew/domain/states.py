"""Where a job is, and why it stopped."""

from enum import StrEnum


class Stage(StrEnum):
    PREPARE = "prepare"
    WORK = "work"
    VERIFY = "verify"
    PUBLISH = "publish"
    WATCH_CI = "watch_ci"
    HAND_OVER = "hand_over"


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING_FOR_CI = "waiting_for_ci"
    AWAITING_REVIEW = "awaiting_review"
    COMPLETED = "completed"
    NEEDS_HUMAN = "needs_human"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def resting(self) -> bool:
        """Whether nothing more happens until a person asks."""
        return self not in ACTIVE


ACTIVE = (State.QUEUED, State.RUNNING, State.WAITING_FOR_CI)


class Reason(StrEnum):
    NO_CHANGE = "no_change"
    QUESTION = "question"
    PLAN = "plan"
    COST_LIMIT = "cost_limit"
    DAILY_BUDGET = "daily_budget"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"
    RESOURCE_LIMIT = "resource_limit"
    CONTEXT_LIMIT = "context_limit"
    LOOP = "loop"
    BLOCKED_HOST = "blocked_host"
    VALIDATION_FAILED = "validation_failed"
    POLICY = "policy"
    CI_FAILED = "ci_failed"
    CI_TIMEOUT = "ci_timeout"
    CI_APPROVAL = "ci_approval"
    CONFLICT = "conflict"
    HEAD_MOVED = "head_moved"
    PUSH_REFUSED = "push_refused"
    CONFIG_ERROR = "config_error"
    SETUP_FAILED = "setup_failed"
    PROVIDER_ERROR = "provider_error"
    SANDBOX_ERROR = "sandbox_error"
    REPOSITORY_ERROR = "repository_error"
    UNAVAILABLE = "unavailable"
    CRASHED = "crashed"
    INTERNAL_ERROR = "internal_error"
    STOPPED = "stopped"
    CLOSED = "closed"
    MERGED = "merged"

    @property
    def state(self) -> State:
        """The state in which a job rests for this reason."""
        return _STATES.get(self, State.NEEDS_HUMAN)


_STATES = {
    Reason.NO_CHANGE: State.COMPLETED,
    Reason.MERGED: State.COMPLETED,
    Reason.STOPPED: State.CANCELLED,
    Reason.CLOSED: State.CANCELLED,
    Reason.CONFIG_ERROR: State.FAILED,
    Reason.SETUP_FAILED: State.FAILED,
    Reason.PROVIDER_ERROR: State.FAILED,
    Reason.SANDBOX_ERROR: State.FAILED,
    Reason.REPOSITORY_ERROR: State.FAILED,
    Reason.UNAVAILABLE: State.FAILED,
    Reason.CRASHED: State.FAILED,
    Reason.INTERNAL_ERROR: State.FAILED,
}
