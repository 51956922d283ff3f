"""Writes a reply as a Chat Completions server does, whole or as a stream."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import orjson

Json = dict[str, Any]


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


class Completion(NamedTuple):
    text: str | None
    calls: Sequence[Call]
    cut_off: bool
    tokens: tuple[int, int] | None  # input and output

    def encode(self, *, streamed: bool) -> tuple[str, bytes]:
        """The content type and the body."""
        if streamed:
            events = [*map(orjson.dumps, self._chunks()), b"[DONE]"]
            return "text/event-stream", b"".join(b"data: %s\n\n" % event for event in events)
        message: Json = {"role": "assistant", "content": self.text}
        if self.calls:
            message["tool_calls"] = [*map(_tool_call, self.calls)]
        choice = {"index": 0, "message": message, "finish_reason": self._reason}
        return "application/json", orjson.dumps(_object("chat.completion", [choice], self._usage))

    @property
    def _reason(self) -> str:
        return "length" if self.cut_off else "tool_calls" if self.calls else "stop"

    @property
    def _usage(self) -> Json | None:
        if self.tokens is None:
            return None
        read, written = self.tokens
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def _chunks(self) -> Iterator[Json]:
        def chunk(delta: Json, reason: str | None = None) -> Json:
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return _object("chat.completion.chunk", [choice], None)

        yield chunk({"role": "assistant", "content": self.text})
        for index, call in enumerate(self.calls):
            yield chunk({"tool_calls": [{"index": index, **_tool_call(call)}]})
        yield chunk({}, self._reason)
        if self._usage:
            yield _object("chat.completion.chunk", [], self._usage)


def _tool_call(call: Call) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}


def _object(kind: str, choices: list[Json], usage: Json | None) -> Json:
    head = {"id": "chatcmpl-0", "object": kind, "created": 1, "model": "nightcrew"}
    return {**head, "choices": choices, "usage": usage}
