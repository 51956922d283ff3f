"""The pi coding agent in its RPC mode: JSON lines on stdin and stdout."""

import asyncio
import base64
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import orjson
from pydantic import Field, JsonValue, ValidationError
from pydantic.alias_generators import to_camel

from nightcrew.agent.harness.protocol import (
    NAME_CHARACTERS,
    SHOWN_SIZE,
    Ended,
    Launch,
    Memory,
    Settled,
    Started,
)
from nightcrew.agent.scrub import scrub
from nightcrew.domain.errors import Halt
from nightcrew.domain.request import Image
from nightcrew.domain.states import Reason
from nightcrew.domain.value import Value
from nightcrew.sandbox.runner.layout import SCRATCH, WORKSPACE
from nightcrew.sandbox.workspace import Process

PROGRAM = ("/opt/pi/bin/node", "/opt/pi/bin/pi")
HOME = f"{SCRATCH}/.pi"
SESSION = f"{HOME}/sessions/job.jsonl"  # pi moves away any that it finds in HOME itself
_HEADER = {
    "type": "session",
    "version": 3,
    "id": "nightcrew",
    "timestamp": "2025-01-01T00:00:00.000Z",
    "cwd": WORKSPACE,
}


class _Part(Value):
    text: str = ""


class _Result(Value):
    content: list[_Part] = Field(default_factory=list)


class _Message(Value):
    role: str = ""
    error: str = Field("", alias="errorMessage")


class _Entry(Value, extra="allow"):
    id: str


class _Data(Value):
    entries: list[_Entry] = Field(default_factory=list)


class _Record(Value, alias_generator=to_camel):
    """The fields that are read, of any kind of record."""

    type: str
    command: str = ""
    error: str = ""
    data: _Data = _Data()
    message: _Message = _Message()
    tool_call_id: str = ""
    tool_name: str = ""
    args: dict[str, JsonValue] = Field(default_factory=dict)
    result: _Result = _Result()
    is_error: bool = False


class Pi:
    def __init__(self, process: Process, cursor: str | None) -> None:
        self._process = process
        self._cursor = cursor
        self._entries: asyncio.Queue[list[_Entry]] = asyncio.Queue(1)

    async def tell(self, text: str, images: Sequence[Image]) -> None:
        pictures = [
            {"type": "image", "mimeType": i.media_type, "data": base64.b64encode(i.data).decode()}
            for i in images
        ]
        # Unlike `steer`, this also works when the turn has just ended. The space keeps a
        # leading slash from being taken for one of pi's commands.
        await self._send(
            type="prompt", message=f" {text}", images=pictures, streamingBehavior="steer"
        )

    async def activity(self) -> AsyncIterator[Started | Ended | Settled]:
        error = ""
        async for line in self._process.lines():
            try:
                record = _Record.model_validate_json(line)
            except ValidationError:
                continue  # a kind of record that is not needed, and shaped otherwise
            if record.type == "response" and record.error:
                raise _broken(f"refused the command {record.command[:40]}", record.error)
            call_id = record.tool_call_id[:NAME_CHARACTERS]
            if record.command == "get_entries":
                if self._entries.full():
                    raise _broken("gave answers that were not asked for", "")
                self._entries.put_nowait(record.data.entries)
            elif record.type == "tool_execution_start":
                arguments = record.args if len(line) <= SHOWN_SIZE else {}
                yield Started(call_id, record.tool_name[:NAME_CHARACTERS], arguments)
            elif record.type == "tool_execution_end":
                text = "\n".join(part.text for part in record.result.content)
                yield Ended(call_id, text, record.is_error)
            elif record.type == "message_end":
                error = record.message.error
            elif record.type == "agent_settled":
                yield Settled(error)
        raise _broken(f"ended with exit code {self._process.exit_code}", self._process.errors)

    async def memory(self) -> Memory:
        await self._send(type="get_entries", **{"since": self._cursor} if self._cursor else {})
        entries = [entry.model_dump() for entry in await self._entries.get()]
        self._cursor = entries[-1]["id"] if entries else self._cursor
        messages = [entry.get("message") for entry in entries]
        heard = sum(isinstance(m, dict) and m.get("role") == "user" for m in messages)
        return Memory([*entries], heard)

    async def _send(self, **command: Any) -> None:
        await self._process.send(orjson.dumps(command))


@asynccontextmanager
async def start(launch: Launch) -> AsyncIterator[Pi]:
    model = {
        "id": "model",
        "input": ["text", "image"],
        "contextWindow": launch.context_tokens,
        "maxTokens": launch.output_tokens,
    }
    provider = {"baseUrl": launch.model_url, "api": "openai-completions", "apiKey": "none"}
    files = {
        "models.json": {"providers": {"nightcrew": {**provider, "models": [model]}}},
        # The route does the retrying, and may be silent for as long as that takes.
        "settings.json": {
            "retry": {"enabled": False},
            "httpIdleTimeoutMs": 0,
            "cacheWarming": "off",
            "steeringMode": "all",
        },
    }
    for name, content in files.items():
        await launch.box.write(f"{HOME}/{name}", orjson.dumps(content))
    lines = (orjson.dumps(entry) + b"\n" for entry in (_HEADER, *launch.memory))
    await launch.box.write(SESSION, b"".join(lines))
    argv = [
        *PROGRAM,
        *("--mode", "rpc", "--provider", "nightcrew", "--model", "model", "--session", SESSION),
        # The briefing brings the instructions, from the trusted commit and not from this tree.
        *("--no-approve", "--no-context-files", "--no-extensions", "--offline"),
        *("--append-system-prompt", launch.instructions),
    ]
    cursor = _Entry.model_validate(launch.memory[-1]).id if launch.memory else None
    async with await launch.box.spawn(argv, {"PI_CODING_AGENT_DIR": HOME}) as process:
        yield Pi(process, cursor)


def _broken(what: str, output: str) -> Halt:
    return Halt(Reason.SANDBOX_ERROR, f"The pi harness {what}.", output=scrub(output)[-4000:])
