"""Reads a Chat Completions request from the sandbox into messages and function tools.

Nothing else of it reaches a provider: not its model, its output cap, its headers or any option.
"""

import json
from typing import Any, Literal

from pydantic import Field, field_validator
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.tools import ToolDefinition

from nightcrew.agent.scrub import scrub, scrub_response
from nightcrew.domain.value import Value


class _Text(Value):
    type: Literal["text"]
    text: str


class _Address(Value):
    url: str = Field(pattern=r"^data:image/[a-z]+;base64,")  # a provider would fetch any other


class _Image(Value):
    type: Literal["image_url"]
    image_url: _Address


class _Invocation(Value):
    name: str
    arguments: str = "{}"


class _Call(Value):
    id: str
    function: _Invocation


class Message(Value):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Text | _Image] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str = ""

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if isinstance(part, _Text))
        return self.content or ""

    def convert(self, tool_names: dict[str, str]) -> ModelMessage:
        """`tool_names` collects each call's tool by its id, which is all that a result names."""
        if self.role == "assistant":
            parts: list[ModelResponsePart] = [TextPart(self.text)] if self.text else []
            for call in self.tool_calls or ():
                tool_names[call.id] = call.function.name
                parts.append(ToolCallPart(call.function.name, call.function.arguments, call.id))
            return scrub_response(ModelResponse(parts))
        text = scrub(self.text)
        if self.role == "tool":
            name = tool_names.get(self.tool_call_id, "unknown")
            return ModelRequest([ToolReturnPart(name, text, self.tool_call_id)])
        if self.role != "user":
            return ModelRequest([SystemPromptPart(text)])
        images: list[UserContent] = [
            BinaryContent.from_data_uri(part.image_url.url)
            for part in self.content or ()
            if isinstance(part, _Image)
        ]
        return ModelRequest([UserPromptPart([text, *images] if images else text)])


class _Function(Value):
    name: str
    description: str | None = None
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object"})

    @field_validator("parameters")
    @classmethod
    def _written_out(cls, schema: dict[str, Any]) -> dict[str, Any]:
        """References are expanded for many models, after the call's size has been reserved."""
        if '"$ref":' in json.dumps(schema):
            raise ValueError("holds a reference")
        return schema


class _Tool(Value):
    type: Literal["function"]  # any other kind runs at the provider, outside budget and gateway
    function: _Function


class ChatRequest(Value):
    messages: list[Message] = Field(min_length=1, max_length=20_000)
    tools: list[_Tool] = Field(default_factory=list, max_length=128)
    stream: bool = False
    web_search_options: None = None

    @property
    def definitions(self) -> list[ToolDefinition]:
        return [
            ToolDefinition(
                name=tool.function.name,
                description=tool.function.description,
                parameters_json_schema=tool.function.parameters,
                strict=False,
            )
            for tool in self.tools
        ]
