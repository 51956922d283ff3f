"""Makes text fit to store and to send: no credentials, and nothing that UTF-8 cannot hold."""

from dataclasses import replace

import orjson
from pydantic import JsonValue
from pydantic_ai.messages import (
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)

from nightcrew.redact import redact


def scrub(text: str) -> str:
    return redact(text.encode(errors="replace").decode())


def scrub_json(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {scrub(key): scrub_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [scrub_json(item) for item in value]
    return scrub(value) if isinstance(value, str) else value


def arguments_of(call: ToolCallPart) -> dict[str, JsonValue] | None:
    """None if what the model wrote is not a JSON object."""
    try:
        text = call.args if isinstance(call.args, str) else orjson.dumps(call.args or {})
        found = orjson.loads(text or "{}")
        orjson.dumps(found)  # refuses nesting too deep to walk
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    return found if isinstance(found, dict) else None


def scrub_response(response: ModelResponse) -> ModelResponse:
    return replace(response, parts=[*map(_scrub_part, response.parts)])


def _scrub_part(part: ModelResponsePart) -> ModelResponsePart:
    # A provider refuses signed reasoning that was altered. The model saw only scrubbed text.
    if isinstance(part, TextPart) or (isinstance(part, ThinkingPart) and not part.signature):
        return replace(part, content=scrub(part.content))
    return _scrub_call(part) if isinstance(part, ToolCallPart) else part


def _scrub_call(part: ToolCallPart) -> ToolCallPart:
    part = replace(part, tool_name=scrub(part.tool_name))
    arguments = arguments_of(part)
    if arguments is None:  # some servers refuse a history that holds their own broken JSON
        return replace(part, args={"unreadable": scrub(str(part.args))[:500]})
    clean = scrub_json(arguments)
    return part if clean == arguments else replace(part, args=orjson.dumps(clean).decode())
