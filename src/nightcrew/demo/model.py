"""A model that follows a script: a real Chat Completions server on loopback.

    async with ScriptedModel([call("run_command", command="ls"), finish("Fix it", "Done.")]) as m:
        ...  # NIGHTCREW_MODEL=openai:scripted, NIGHTCREW_MODEL_BASE_URL=m.url

A script is a list, used up in the order that requests arrive, or a function from the request to
the reply. `by_turn` makes a function from a list, for conversations that share one server.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import h11
import orjson

Json = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()  # each tool's name, and its arguments as sent
    tokens: tuple[int, int] | None = None  # input and output; by default a quarter of the bytes
    reports_usage: bool = True
    cut_off: bool = False
    delay_seconds: float = 0
    status: int = 200  # 0 drops the connection with no answer
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Json | bytes | None = None  # sent as it is, in place of a completion

    def __add__(self, other: "Reply") -> "Reply":
        """One reply that holds the text and the calls of both."""
        return replace(self, text=self.text + other.text, calls=self.calls + other.calls)


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    raw: bytes

    @cached_property
    def body(self) -> Json:
        return dict(orjson.loads(self.raw))

    @property
    def messages(self) -> list[Json]:
        return list(self.body["messages"])

    @property
    def turn(self) -> int:
        """How many times the model has spoken in this conversation."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self) -> str:
        """All that the conversation says, without the tool calls."""
        return "\n".join(map(_text, self.messages))

    @property
    def news(self) -> str:
        """What was added since the model last spoke."""
        messages = self.messages
        spoken = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        return "\n".join(map(_text, messages[spoken[-1] + 1 if spoken else 0 :]))


Script = Sequence[Reply] | Callable[[Request], Reply | Awaitable[Reply]]


def say(text: str) -> Reply:
    return Reply(text=text)


def call(tool: str, /, **arguments: object) -> Reply:
    return Reply(calls=((tool, orjson.dumps(arguments).decode()),))


def finish(title: str = "Fix the bug", summary: str = "Fixed the bug.", **more: object) -> Reply:
    return call("finish", title=title, summary=summary, **more)


def error(status: int, message: str = "Scripted error", headers: Mapping[str, str] = {}) -> Reply:
    return Reply(status=status, headers=headers, body={"error": {"message": message}})


def delayed(seconds: float, reply: Reply) -> Reply:
    return replace(reply, delay_seconds=seconds)


_SCRIPT_ENDED = error(400, "The scripted model has no more replies.")


def by_turn(replies: Sequence[Reply]) -> Callable[[Request], Reply]:
    """Choose by the conversation's own length, so that a repeated call gets the same reply."""
    return lambda request: replies[request.turn] if request.turn < len(replies) else _SCRIPT_ENDED


class ScriptedModel:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.requests: list[Request] = []
        self.url = ""
        self._connections: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=512)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)
        await self._server.wait_closed()

    @property
    def variables(self) -> dict[str, str]:
        """The settings that point Nightcrew here."""
        return {
            "NIGHTCREW_MODEL": "openai:scripted",
            "NIGHTCREW_MODEL_BASE_URL": self.url,
            "NIGHTCREW_MODEL_API_KEY": "scripted-model-key",
            "NIGHTCREW_MODEL_PRICE": "3,15",
        }

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError, h11.RemoteProtocolError):
            while request := await _read(reader):
                reply = await self._choose(request)
                await asyncio.sleep(reply.delay_seconds)
                if not reply.status:
                    return
                writer.write(_response(request, reply, len(self.requests)))
                await writer.drain()

    async def _choose(self, request: Request) -> Reply:
        self.requests.append(request)
        if not callable(self.script):
            index = len(self.requests) - 1
            return self.script[index] if index < len(self.script) else _SCRIPT_ENDED
        reply = self.script(request)
        return await reply if inspect.isawaitable(reply) else reply


async def _read(reader: asyncio.StreamReader) -> Request | None:
    connection, head, body = h11.Connection(h11.SERVER), None, bytearray()
    while not isinstance(event := connection.next_event(), h11.EndOfMessage | h11.ConnectionClosed):
        if event is h11.NEED_DATA:
            connection.receive_data(await reader.read(1 << 20))
        elif isinstance(event, h11.Request):
            head = event
        elif isinstance(event, h11.Data):
            body += event.data
    if head is None:
        return None
    headers = {name.decode(): value.decode() for name, value in head.headers}
    return Request(head.target.decode(), headers, bytes(body))


def _response(request: Request, reply: Reply, number: int) -> bytes:
    kind = "application/json"
    if reply.body is not None:
        body = reply.body if isinstance(reply.body, bytes) else orjson.dumps(reply.body)
    elif b'"stream":true' in request.raw:
        events = [*map(orjson.dumps, _chunks(_completion(request, reply, number))), b"[DONE]"]
        kind, body = "text/event-stream", b"".join(b"data: %s\n\n" % event for event in events)
    else:
        body = orjson.dumps(_completion(request, reply, number))
    headers = {"content-type": kind, "content-length": str(len(body)), **reply.headers}
    lines = [f"HTTP/1.1 {reply.status} Scripted", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + body


def _completion(request: Request, reply: Reply, number: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        # The size of the request keeps ids apart when a resumed job meets a new server.
        prefix = f"call_{len(request.raw)}_{number}"
        message["tool_calls"] = [
            {"id": f"{prefix}_{i}", "type": "function", "function": {"name": n, "arguments": a}}
            for i, (n, a) in enumerate(reply.calls)
        ]
    reason = "length" if reply.cut_off else "tool_calls" if reply.calls else "stop"
    read, written = reply.tokens or (len(request.raw) // 4, len(orjson.dumps(message)) // 4)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": usage if reply.reports_usage else None,
    }


def _chunks(completion: Json) -> Iterator[Json]:
    (choice,) = completion["choices"]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant", "content": choice["message"]["content"]}]
    for index, tool_call in enumerate(choice["message"].get("tool_calls", ())):
        deltas.append({"tool_calls": [{"index": index, **tool_call}]})
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if completion["usage"]:
        yield chunk | {"choices": [], "usage": completion["usage"]}


def _text(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "") for part in content)
