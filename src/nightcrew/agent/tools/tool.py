"""A tool is a class: its docstring and fields are what the model is shown."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, JsonValue, ValidationError
from pydantic_ai.tools import ToolDefinition

from nightcrew.agent.tools.result import Mistake, Result
from nightcrew.domain.value import Value
from nightcrew.sandbox.workspace import Workspace

QUICK_SECONDS = 60


class Arguments(Value):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    name: ClassVar[str]

    @classmethod
    def definition(cls) -> ToolDefinition:
        """Every request carries this, so it holds only what helps the model."""
        schema = cls.model_json_schema()
        wanted = ("type", "description", "additionalProperties")
        properties: dict[str, Any] = {
            name: {key: found[key] for key in wanted if key in found}
            for name, found in schema["properties"].items()
        }
        required = schema.get("required", [])
        return ToolDefinition(
            name=cls.name,
            description=" ".join(schema["description"].split()),
            parameters_json_schema={
                "type": "object",
                "properties": properties,
                "required": required,
            },
            strict=False,
        )

    @classmethod
    def parse(cls, arguments: Mapping[str, JsonValue]) -> Self:
        try:
            # Models often fill the optional fields with null.
            return cls.model_validate({k: v for k, v in arguments.items() if v is not None})
        except ValidationError as error:
            found = [f"{'.'.join(map(str, e['loc']))[:80]}: {e['msg']}" for e in error.errors()[:5]]
            fields = ", ".join(cls.model_fields)
            raise Mistake(f"{'; '.join(found)}. {cls.name} takes: {fields}.") from None


class Tool(Arguments):
    """One that works in the sandbox."""

    changes: ClassVar[bool] = False

    async def run(self, box: Workspace) -> Result:
        raise NotImplementedError
