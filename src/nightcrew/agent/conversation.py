"""The built-in agent's transcript: what is stored is exactly what the model is sent.

Each letter, reply and tool result is an entry of its own, so a checkpoint can name the last one
whose effects it holds. Notes to ourselves travel in `metadata`, which no provider sees.
"""

import asyncio
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from nightcrew.agent.scrub import scrub
from nightcrew.agent.thread import Thread
from nightcrew.domain.events import Event
from nightcrew.domain.outcome import Outcome
from nightcrew.domain.request import Letter
from nightcrew.store.journal import Entry, Journal
from nightcrew.store.ledger import Settlement


class Line(NamedTuple):
    position: int
    message: ModelMessage


class Conversation:
    def __init__(self, journal: Journal, lines: Sequence[Line]) -> None:
        self._journal = journal
        self._reset(lines)

    @classmethod
    async def load(cls, journal: Journal, entries: Sequence[Entry]) -> Self:
        def parse() -> list[Line]:
            read = ModelMessagesTypeAdapter.validate_json
            return [Line(entry.id, read(entry.body)[0]) for entry in entries]

        return await asyncio.to_thread(lambda: cls(journal, parse()))

    async def add(
        self,
        *messages: ModelMessage,
        read: Sequence[int] = (),
        events: Sequence[Event] = (),
        settlement: Settlement | None = None,
        compacted: bool = False,
    ) -> int:
        """Store first, so that the model is never sent what a resumed job would lack."""
        bodies = [ModelMessagesTypeAdapter.dump_json([m]).decode() for m in messages]
        position = await self._journal.write(
            bodies, read=read, events=events, settlement=settlement, compacted=compacted
        )
        if compacted:
            self._reset([])
        for message in messages:
            self._take(Line(position, message))
        return position

    def _reset(self, lines: Sequence[Line]) -> None:
        self.lines: list[Line] = []
        self.thread = Thread()
        self.unanswered: list[ToolCallPart] = []
        self.cut_off = False  # whether the last reply reached the output limit
        self.guides: set[str] = set()  # the nested instructions that the model has been shown
        self._outcome: Outcome | None = None
        for line in lines:
            self._take(line)

    def _take(self, line: Line) -> None:
        self.lines.append(line)
        self.thread.add(message := line.message)
        notes = message.metadata or {}
        self.guides.update(notes.get("guides", ()))
        if isinstance(message, ModelResponse):
            self.unanswered, self._outcome = message.tool_calls, plain_outcome(message)
            self.cut_off = message.finish_reason == "length"
        elif isinstance(message.parts[0], ToolReturnPart):
            self.unanswered = self.unanswered[1:]
            if "outcome" in notes:
                self._outcome = Outcome.model_validate(notes["outcome"])
        else:
            self._outcome = None

    @property
    def outcome(self) -> Outcome | None:
        """Set while the transcript ends in a finished turn."""
        return None if self.unanswered else self._outcome

    def unsaved_calls(self, position: int) -> Iterator[tuple[int, ToolCallPart]]:
        """The calls after `position` that may have changed files, each with its result's entry."""
        calls: Iterator[ToolCallPart] = iter(())
        for line in self.lines:
            if isinstance(line.message, ModelResponse):
                calls = iter(line.message.tool_calls)
            elif isinstance(line.message.parts[0], ToolReturnPart):
                call = next(calls)
                if line.position > position and (line.message.metadata or {}).get("redo"):
                    yield line.position, call


def plain_outcome(response: ModelResponse) -> Outcome | None:
    """A whole reply that calls no tool ends the turn."""
    text = (response.text or "").strip()
    if response.tool_calls or not text or response.finish_reason == "length":
        return None
    return Outcome(summary=text)


def opening(instructions: str, briefing: str) -> ModelRequest:
    return ModelRequest([SystemPromptPart(instructions), UserPromptPart(scrub(briefing))])


def from_letter(letter: Letter) -> ModelRequest:
    text = scrub(letter.text)
    images = [BinaryContent(image.data, media_type=image.media_type) for image in letter.images]
    part = UserPromptPart([text, *images] if images else text)
    return ModelRequest([part], metadata={"letter": True})


def notice(text: str) -> ModelRequest:
    return ModelRequest.user_text_prompt(scrub(text))


def answer(call: ToolCallPart, text: str, **notes: object) -> ModelRequest:
    part = ToolReturnPart(call.tool_name, text, call.tool_call_id)
    return ModelRequest([part], metadata={name: note for name, note in notes.items() if note})
