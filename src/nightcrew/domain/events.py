"""What a job did, in a form that the terminal, the dashboard and the API all read."""

from collections.abc import Awaitable, Callable
from enum import StrEnum

from pydantic import Field, JsonValue

from nightcrew.domain.value import Value


class EventKind(StrEnum):
    STAGE = "stage"  # data: stage
    STATE = "state"  # data: state, reason
    NOTE = "note"  # progress within a stage
    REQUEST = "request"  # what a person asked; data: author
    FEEDBACK = "feedback"  # what Nightcrew told the model
    SAY = "say"  # what the model said
    TOOL_CALL = "tool_call"  # text: a one-line summary; data: id, tool, arguments
    TOOL_RESULT = "tool_result"  # text: the output; data: id, tool, failed, seconds
    CHECK = "check"  # data: name, result, seconds


class Event(Value):
    kind: EventKind
    text: str
    data: dict[str, JsonValue] = Field(default_factory=dict)


Emit = Callable[[Event], Awaitable[None]]


def note(text: str) -> Event:
    return Event(kind=EventKind.NOTE, text=text)
