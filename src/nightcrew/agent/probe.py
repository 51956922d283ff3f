"""One small call that shows whether the model can be used, for `doctor` and set-up."""

import asyncio

from pydantic_ai.messages import ModelRequest
from pydantic_ai.tools import ToolDefinition

from nightcrew.agent.caller import LEAST_OUTPUT_TOKENS
from nightcrew.agent.faults import Fault
from nightcrew.agent.models import choose_model
from nightcrew.agent.wording import word
from nightcrew.settings import SettingError, Settings

PATIENCE_SECONDS = 60


async def probe(settings: Settings, name: str | None = None) -> str:
    """A sentence on how the model answered. Raises `SettingError` with the cause if it did not."""
    model = await asyncio.to_thread(choose_model, settings, name)
    question = [ModelRequest.user_text_prompt(word("probe"))]
    tools = [ToolDefinition(name="ready", description="Say that you are ready.")]
    try:
        async with model.connect("probe") as link, asyncio.timeout(PATIENCE_SECONDS):
            response = await link.send(question, tools, model.prices.quote(0), LEAST_OUTPUT_TOKENS)
    except (Fault, TimeoutError) as error:
        cause = error.cause if isinstance(error, Fault) else f"no answer in {PATIENCE_SECONDS} s"
        raise SettingError(f"NIGHTCREW_MODEL: the call to {model.name} failed: {cause}.") from None
    if not response.tool_calls:
        return f"{model.name} answers, but did not call the tool that it was asked to call."
    return f"{model.name} answers and calls tools."
