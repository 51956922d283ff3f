"""What a stage decides should happen next."""

from dataclasses import dataclass

from nightcrew.domain.states import Reason, Stage, State


@dataclass(frozen=True)
class Go:
    stage: Stage
    detail: str
    feedback: str = ""  # a letter for the model


@dataclass(frozen=True)
class Wait:
    """Give up the worker until the job is due again."""

    state: State
    stage: Stage
    detail: str
    seconds: float = 0
    feedback: str = ""
    fault: bool = False


@dataclass(frozen=True)
class Rest:
    state: State
    reason: Reason | None
    detail: str

    @classmethod
    def because(cls, reason: Reason, detail: str) -> "Rest":
        return cls(reason.state, reason, detail)


Step = Go | Wait | Rest
