"""Builds pydantic-ai's model for each provider, importing only that provider's SDK."""

import re
from collections.abc import Callable
from typing import Any

import httpx2
from pydantic_ai.models import Model

from nightcrew.agent.models import Choice

CALL_TIMEOUT_SECONDS = 600


def _anthropic(choice: Choice, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(api_key=choice.key, base_url=choice.base_url, http_client=http)
    provider.client.max_retries = 0
    return AnthropicModel(choice.model, provider=provider)


def _openai(choice: Choice, http: httpx2.AsyncClient) -> Model:
    if choice.self_hosted:
        return _chat_completions(choice, http)
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(api_key=choice.key, http_client=http)
    provider.client.max_retries = 0
    # A project can default to the priority tier, which costs more than is reserved.
    settings = OpenAIResponsesModelSettings(service_tier="default", openai_store=False)
    return OpenAIResponsesModel(choice.model, provider=provider, settings=settings)


def _chat_completions(choice: Choice, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    # Some servers silently ignore the newer name for the output cap; OpenAI's own need it.
    newer = re.search(r"(^|/)(gpt-\d|o\d)", choice.model) is not None
    provider = OpenAICompatibleProvider(
        "self-hosted",
        base_url=str(choice.base_url),
        api_key=choice.key,
        http_client=http,
        profile=OpenAIModelProfile(openai_chat_supports_max_completion_tokens=newer),
    )
    provider.client.max_retries = 0
    return OpenAIChatModel(choice.model, provider=provider)


def _google(choice: Choice, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    kind = GoogleCloudProvider if choice.provider == "vertex" else GoogleProvider
    provider = kind(api_key=choice.key, base_url=choice.base_url, http_client=http)
    return GoogleModel(choice.model, provider=provider)


def _openrouter(choice: Choice, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.openrouter import OpenRouterProvider

    provider = OpenRouterProvider(api_key=choice.key, base_url=choice.base_url, http_client=http)
    provider.client.max_retries = 0
    return OpenRouterModel(choice.model, provider=provider)


def _azure(choice: Choice, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider

    provider = AzureProvider(azure_endpoint=choice.base_url, api_key=choice.key, http_client=http)
    provider.client.max_retries = 0
    return OpenAIResponsesModel(choice.model, provider=provider)


def _bedrock(choice: Choice, _: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    options: dict[str, Any] = {"api_key": choice.key, "base_url": choice.base_url}
    provider = BedrockProvider(aws_read_timeout=CALL_TIMEOUT_SECONDS, **options)
    # The provider takes no retry setting, and a hidden retry would spend without a reservation.
    client: Any = provider.client
    client.meta.events.unregister(
        "needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime"
    )
    return BedrockConverseModel(choice.model, provider=provider)


BUILDERS: dict[str, Callable[[Choice, httpx2.AsyncClient], Model]] = {
    "anthropic": _anthropic,
    "openai": _openai,
    "google": _google,
    "openrouter": _openrouter,
    "azure": _azure,
    "bedrock": _bedrock,
    "vertex": _google,
}
