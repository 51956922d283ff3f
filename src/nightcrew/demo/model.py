"""A model that follows a script: a real Chat Completions server on loopback.

    async with ScriptedModel([call("run_command", command="ls"), finish("Fix it", "Done.")]) as m:
        ...  # NIGHTCREW_MODEL=openai:scripted, NIGHTCREW_MODEL_BASE_URL=m.url

A script is a list, used up in the order that requests arrive, or a function from the request to
the reply. `by_turn` makes a function from a list, for conversations that share one server.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import orjson
from starlette import requests
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nightcrew.agent.harness.completions import Call, Completion, Json
from nightcrew.demo.serving import serving


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()  # each tool's name, and its arguments as sent
    tokens: tuple[int, int] | None = None  # input and output; by default a quarter of the bytes
    reports_usage: bool = True
    cut_off: bool = False
    delay_seconds: float = 0
    status: int = 200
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
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.url = await self._stack.enter_async_context(serving(self)) + "/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def variables(self) -> dict[str, str]:
        """The settings that point Nightcrew here."""
        return {
            "NIGHTCREW_MODEL": "openai:scripted",
            "NIGHTCREW_MODEL_BASE_URL": self.url,
            "NIGHTCREW_MODEL_API_KEY": "scripted-model-key",
            "NIGHTCREW_MODEL_PRICE": "3,15",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming = requests.Request(scope, receive)
        # A caller may be killed, and the server may be stopped during a delay.
        with suppress(requests.ClientDisconnect, asyncio.CancelledError):
            request = Request(incoming.url.path, dict(incoming.headers), await incoming.body())
            self.requests.append(request)
            reply = await self._choose(request)
            await asyncio.sleep(reply.delay_seconds)
            kind, body = _encode(request, reply, len(self.requests))
            await Response(body, reply.status, reply.headers, kind)(scope, receive, send)

    async def _choose(self, request: Request) -> Reply:
        if not callable(self.script):
            index = len(self.requests) - 1
            return self.script[index] if index < len(self.script) else _SCRIPT_ENDED
        reply = self.script(request)
        return await reply if inspect.isawaitable(reply) else reply


def _encode(request: Request, reply: Reply, number: int) -> tuple[str, bytes]:
    if reply.body is not None:
        body = reply.body if isinstance(reply.body, bytes) else orjson.dumps(reply.body)
        return "application/json", body
    # The size of the request keeps ids apart when a resumed job meets a new server.
    prefix = f"call_{len(request.raw)}_{number}"
    calls = [Call(f"{prefix}_{index}", *call) for index, call in enumerate(reply.calls)]
    written = len(orjson.dumps([reply.text, reply.calls])) // 4
    tokens = (reply.tokens or (len(request.raw) // 4, written)) if reply.reports_usage else None
    completion = Completion(reply.text or None, calls, reply.cut_off, tokens)
    return completion.encode(streamed=b'"stream":true' in request.raw)


def _text(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "") for part in content)
