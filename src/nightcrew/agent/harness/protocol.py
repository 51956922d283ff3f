"""What Nightcrew needs of an outside agent. One that offers this is a single module."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pydantic import JsonValue

from nightcrew.domain.request import Image
from nightcrew.sandbox.workspace import Workspace

NAME_CHARACTERS = 200
SHOWN_SIZE = 60_000  # of a call's arguments, or of its result


@dataclass(frozen=True)
class Launch:
    box: Workspace
    model_url: str  # speaks Chat Completions
    context_tokens: int
    output_tokens: int
    instructions: str
    memory: Sequence[JsonValue]  # every entry that `Harness.memory` has given in this job


class Started(NamedTuple):
    """Kept until the call ends, so the harness's module cuts it to the sizes above."""

    id: str
    tool: str
    arguments: dict[str, JsonValue]


class Ended(NamedTuple):
    id: str
    text: str
    failed: bool


class Settled(NamedTuple):
    """It will do nothing more unless told."""

    error: str


class Memory(NamedTuple):
    entries: list[JsonValue]
    heard: int  # how many of the messages given to `tell` these entries hold


class Harness(Protocol):
    async def tell(self, text: str, images: Sequence[Image]) -> None:
        """Start a turn, or steer the one that is running."""

    def activity(self) -> AsyncIterator[Started | Ended | Settled]:
        """Raises `Halt` if the program ends."""

    async def memory(self) -> Memory:
        """What it has added to its conversation since the last call."""


Starter = Callable[[Launch], AbstractAsyncContextManager[Harness]]
