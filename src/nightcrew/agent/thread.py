"""The messages that a model is sent, and a bound on their tokens that needs no tokenizer.

A token holds at least one byte. So the bound is what the provider last counted, plus a token for
each byte added since.
"""

import copy
import hashlib
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import orjson
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

PART_TOKENS = 64  # role markers and the like, around each part
PREAMBLE_TOKENS = 1000  # what providers add to explain tools to the model
BYTES_PER_TOKEN = 3  # for estimates of context use; never for money
LIKELY_IMAGE_TOKENS = 1500


@dataclass(frozen=True)
class Toolset:
    definitions: Sequence[ToolDefinition] = ()

    @cached_property
    def encoded(self) -> bytes:
        return orjson.dumps(
            [
                (tool.name, tool.description, tool.parameters_json_schema)
                for tool in self.definitions
            ]
        )

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.encoded).hexdigest()[:16]

    @property
    def most_tokens(self) -> int:
        # Chat templates spell schemas out again, with spaces and wrappers of their own.
        return PREAMBLE_TOKENS + _bytes(self.encoded) * 3 // 2 + PART_TOKENS * len(self.definitions)


@dataclass(frozen=True)
class Size:
    most: int = 0  # tokens, apart from images, whose bound depends on the model
    likely: int = 0
    images: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.most + other.most, self.likely + other.likely, self.images + other.images)


class Thread:
    def __init__(self, messages: Iterable[ModelMessage] = ()) -> None:
        self.messages: list[ModelMessage] = []
        self.whole = Size()
        self._measured = Size()  # the last count, and all that came after it
        self._measured_for: str | None = None
        for message in messages:
            self.add(message)

    def add(self, message: ModelMessage) -> None:
        counted_for = (message.metadata or {}).get("counted_for")
        if counted_for and isinstance(message, ModelResponse):
            count = message.usage.input_tokens
            self._measured, self._measured_for = Size(count, count), counted_for
        size = size_of(message)
        self.whole += size
        self._measured += size
        last = self.messages[-1] if self.messages else None
        if isinstance(message, ModelRequest) and isinstance(last, ModelRequest):
            # Providers want all the results of one reply in one message.
            self.messages[-1] = ModelRequest([*last.parts, *message.parts])
        else:
            self.messages.append(message)

    def extended(self, message: ModelMessage) -> "Thread":
        longer = copy.copy(self)
        longer.messages = list(self.messages)
        longer.add(message)
        return longer

    def most_tokens(self, reader: str, tools: Toolset, image_tokens: int) -> int:
        """A count holds only for the `reader` that made it: the same model, tools and sight."""
        known = reader == self._measured_for
        size = self._measured if known else self.whole + Size(tools.most_tokens)
        return size.most + size.images * image_tokens

    @property
    def likely_tokens(self) -> int:
        return self._measured.likely

    def without_images(self, stand_in: str) -> list[ModelMessage]:
        def blind(part: ModelRequestPart) -> ModelRequestPart:
            if not isinstance(part, UserPromptPart) or isinstance(part.content, str):
                return part
            pieces = (piece if isinstance(piece, str) else stand_in for piece in part.content)
            return UserPromptPart("\n".join(pieces))

        return [
            ModelRequest([*map(blind, m.parts)]) if isinstance(m, ModelRequest) else m
            for m in self.messages
        ]


def size_of(message: ModelMessage) -> Size:
    written = message.usage.output_tokens if isinstance(message, ModelResponse) else 0
    pieces = [piece for part in message.parts for piece in _pieces(part, counted=written > 0)]
    images = sum(isinstance(piece, BinaryContent) for piece in pieces)
    text = sum(_bytes(orjson.dumps(p)) for p in pieces if not isinstance(p, BinaryContent))
    # Reasoning can come back as input without ever being shown as text, so both are counted.
    most = written + text + PART_TOKENS * len(message.parts)
    return Size(most, (written or text // BYTES_PER_TOKEN) + images * LIKELY_IMAGE_TOKENS, images)


def _pieces(part: object, *, counted: bool) -> Iterator[object]:
    if isinstance(part, ToolCallPart | ToolReturnPart):
        yield from (part.tool_name, part.tool_call_id)
    if isinstance(part, ThinkingPart) and not counted:
        yield part.signature
    content = part.args if isinstance(part, ToolCallPart) else getattr(part, "content", "")
    yield from content if isinstance(content, list) else [content]


def _bytes(encoded: bytes) -> int:
    """Some providers show text to the model as JSON, and some normalise it first."""
    if encoded.isascii():
        return len(encoded)
    return max(len(encoded), len(unicodedata.normalize("NFKC", encoded.decode()).encode()))
