"""A model with its prices, and one job's connection to it."""

import asyncio
import operator
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import httpx2
from pydantic_ai import models
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from nightcrew.agent import prices
from nightcrew.agent.faults import Fault
from nightcrew.agent.models import Choice
from nightcrew.agent.providers import BUILDERS, CALL_TIMEOUT_SECONDS
from nightcrew.redact import redact
from nightcrew.settings import SettingError

MOST_OUTPUT_TOKENS = 16_384
USUAL_CONTEXT_TOKENS = 128_000
_PRICE_LISTS = {"bedrock": "aws", "vertex": "google"}


@dataclass(frozen=True)
class Model:
    choice: Choice
    prices: prices.Prices
    context_tokens: int
    sees_images: bool

    @property
    def name(self) -> str:
        return self.choice.name

    @property
    def output_tokens(self) -> int:
        return min(MOST_OUTPUT_TOKENS, self.context_tokens // 4)

    @property
    def image_tokens(self) -> int:
        """The most that one image is billed as. One model counts tiles 33 times over."""
        return 50_000 if "gpt-4o-mini" in self.name else 16_000

    @asynccontextmanager
    async def connect(self, conversation: str) -> AsyncIterator["Link"]:
        async with _http_client() as http:
            # Some SDKs read files, or ask for credentials, as they start.
            yield Link(self, await asyncio.to_thread(_build, self.choice, http), conversation)


def load(choice: Choice) -> Model:
    ModelMessagesTypeAdapter.rebuild()  # or the first job would build it, on the event loop
    profile = _build(choice, _http_client()).profile
    if choice.price is not None:
        found = prices.stated(choice.price, bills_cache_writes=profile.get("supports_cache", False))
    elif known := prices.published(
        _PRICE_LISTS.get(choice.provider, choice.provider), choice.model
    ):
        found = known
    else:
        raise SettingError(
            f"NIGHTCREW_MODEL_PRICE must be set, as input,output in dollars per million tokens: "
            f"the price of {choice.name} is not known (NIGHTCREW_MODEL_PRICES prices other models)."
        )
    context_tokens = choice.context_tokens or profile.get("context_window") or USUAL_CONTEXT_TOKENS
    return Model(choice, found, context_tokens, profile.get("supports_image_input", True))


def _build(choice: Choice, http: httpx2.AsyncClient) -> models.Model:
    try:
        return BUILDERS[choice.provider](choice, http)
    except ImportError:
        extra = f"nightcrew[{choice.provider}]"
        raise SettingError(f"NIGHTCREW_MODEL: {choice.name} needs the extra {extra}.") from None
    except (UserError, ValueError) as error:
        raise SettingError(f"NIGHTCREW_MODEL: {choice.name}: {redact(str(error))}") from None


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        verify=_trust(), timeout=httpx2.Timeout(CALL_TIMEOUT_SECONDS, connect=10)
    )


@cache
def _trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Link:
    """Sends single attempts. Left alone, the cost of a call grows with the history in two places.

    The OpenAI SDK walks every message against its type hints, which `extra_body` avoids. And
    pydantic-ai converts every message again; for Chat Completions, where each message converts
    by itself, it is handed only the new ones.
    """

    def __init__(self, model: Model, client: models.Model, conversation: str) -> None:
        self.model = model
        self._conversation = conversation
        self._client = client
        self._sent: Sequence[ModelMessage] = ()  # the last history that was answered
        self._converted: list[object] = []  # the same, as it went over the wire
        self._outgoing: list[object] = []
        self._incremental = model.choice.self_hosted
        sdk = getattr(client, "client", None)
        if model.choice.self_hosted or model.choice.provider == "openrouter":
            self._bypass_type_walk(cast(Any, sdk).chat.completions, "messages")
        elif model.choice.provider in ("openai", "azure"):
            self._bypass_type_walk(cast(Any, sdk).responses, "input")

    async def send(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition],
        quote: prices.Quote,
        output_tokens: int,
    ) -> ModelResponse:
        known = len(self._sent)
        if len(messages) <= known or not all(map(operator.is_, self._sent, messages)):
            known, self._sent, self._converted = 0, (), []
        try:
            response = await model_request(
                self._client,
                messages[known:],
                model_settings=self._settings(quote, output_tokens),
                model_request_parameters=models.ModelRequestParameters(function_tools=list(tools)),
                instrument=False,
            )
        except Exception as error:  # an odd answer can raise anything inside an SDK
            raise Fault.of(error) from error
        # Once a model reasons aloud, how a message converts depends on the others.
        self._incremental = self._incremental and response.thinking is None
        keep = self._incremental
        self._sent, self._converted = (list(messages), self._outgoing) if keep else ((), [])
        return response

    def _settings(self, quote: prices.Quote, output_tokens: int) -> ModelSettings:
        settings: dict[str, object] = {
            "max_tokens": output_tokens,
            "cache": True,
            "request_timeout": CALL_TIMEOUT_SECONDS,
        }
        choice = self.model.choice
        if choice.thinking:
            settings["thinking"] = choice.thinking
        if choice.provider == "openai" and not choice.self_hosted:
            # All jobs open with the same words, so without a key they would crowd one cache.
            settings["openai_prompt_cache_key"] = self._conversation
        if choice.provider == "openrouter":
            # One model has many hosts there, and some charge more than its listed price.
            ceiling = {"prompt": float(quote.input_rate), "completion": float(quote.output_rate)}
            settings["openrouter_provider"] = {"max_price": ceiling}
        return cast(ModelSettings, settings)

    def _bypass_type_walk(self, endpoint: Any, field: str) -> None:
        create: Callable[..., Awaitable[object]] = endpoint.create

        async def create_directly(**arguments: Any) -> object:
            self._outgoing = [*self._converted, *arguments[field]]
            body = {**(arguments.get("extra_body") or {}), field: self._outgoing}
            if tools := arguments.pop("tools", None):
                body["tools"] = tools
            return await create(**arguments | {field: [], "extra_body": body})

        endpoint.create = create_directly
