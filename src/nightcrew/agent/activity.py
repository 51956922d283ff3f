"""The events by which people follow the agent, the same for every harness."""

from collections.abc import Mapping

from pydantic import JsonValue

from nightcrew.agent.scrub import scrub, scrub_json
from nightcrew.domain.events import Event, EventKind

SUMMARY_CHARACTERS = 160


def said(text: str | None) -> list[Event]:
    return [Event(kind=EventKind.SAY, text=scrub(text.strip()))] if text and text.strip() else []


def fed_back(text: str) -> Event:
    return Event(kind=EventKind.FEEDBACK, text=scrub(text).removeprefix("[Nightcrew] "))


def summary(tool: str, arguments: Mapping[str, JsonValue]) -> str:
    keys = ("command", "pattern", "path", "title", "query")
    subject = next((arguments[key] for key in keys if key in arguments), "")
    line = " ".join(scrub(f"{tool} {subject}").split())
    return line if len(line) <= SUMMARY_CHARACTERS else line[: SUMMARY_CHARACTERS - 1] + "…"


def called(call_id: str, tool: str, arguments: dict[str, JsonValue]) -> Event:
    data: dict[str, JsonValue] = {"id": call_id, "tool": tool, "arguments": arguments}
    data = {name: scrub_json(value) for name, value in data.items()}
    return Event(kind=EventKind.TOOL_CALL, text=summary(tool, arguments), data=data)


def returned(call_id: str, tool: str, text: str, *, failed: bool, seconds: float) -> Event:
    data: dict[str, JsonValue] = {"id": scrub(call_id), "tool": scrub(tool), "failed": failed}
    return Event(kind=EventKind.TOOL_RESULT, text=text, data=data | {"seconds": round(seconds, 3)})
