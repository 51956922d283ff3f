"""Chooses the model for a job. Importing this is cheap; the first choice loads one SDK."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

from nightcrew.settings import Price, SettingError, Settings

if TYPE_CHECKING:
    from nightcrew.agent.link import Model

# The variables that may hold each provider's key. None are listed where it has other ways in.
KEY_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "openrouter": ("OPENROUTER_API_KEY",),
    "azure": ("AZURE_OPENAI_API_KEY",),
    "bedrock": (),
    "vertex": (),
}
_ALIASES = {
    "gemini": "google",
    "google-gla": "google",
    "google-cloud": "vertex",
    "google-vertex": "vertex",
}


@dataclass(frozen=True)
class Choice:
    """All that the settings say about one model."""

    name: str
    provider: str
    base_url: str | None
    key: str | None = field(repr=False)
    price: Price | None
    context_tokens: int | None
    thinking: str | None

    @property
    def model(self) -> str:
        return self.name.partition(":")[2]

    @property
    def self_hosted(self) -> bool:
        return self.provider == "openai" and self.base_url is not None


def choose_model(settings: Settings, name: str | None = None) -> "Model":
    """The named model, or the default one. Raises `SettingError` if it cannot be used.

    The first call for a provider imports its SDK, which takes a second: make it in a thread.
    """
    if name is None:
        settings.require("model")
    elif name not in (*settings.allowed_models, settings.fallback_model):
        raise SettingError(f"NIGHTCREW_MODELS does not list {name}.")
    return _load(_choice(settings, name or str(settings.model)))


@lru_cache(maxsize=32)
def _load(choice: Choice) -> "Model":
    from nightcrew.agent.link import load

    return load(choice)


def _provider(name: str) -> str:
    prefix = name.partition(":")[0]
    return _ALIASES.get(prefix, prefix)


def _choice(settings: Settings, name: str) -> Choice:
    provider, default = _provider(name), name == settings.model
    if provider not in KEY_VARIABLES:
        known = ", ".join(KEY_VARIABLES)
        raise SettingError(f"NIGHTCREW_MODEL: the provider of {name} is none of {known}.")
    # The default model's key and address must never go to another company.
    same_provider = provider == _provider(settings.model or "")
    keys = [settings.model_api_key if same_provider else None]
    keys += [settings.provider_keys.get(variable) for variable in KEY_VARIABLES[provider]]
    choice = Choice(
        name=name,
        provider=provider,
        base_url=settings.model_base_url if same_provider else None,
        key=next((key.get_secret_value() for key in keys if key), None),
        price=(settings.model_price if default else None) or settings.model_prices.get(name),
        context_tokens=settings.model_context_tokens if default else None,
        thinking=settings.model_thinking,
    )
    if KEY_VARIABLES[provider] and not (choice.key or choice.self_hosted):
        either = "NIGHTCREW_MODEL_API_KEY or " if same_provider else ""
        raise SettingError(f"{either}{KEY_VARIABLES[provider][0]} must be set to use {name}.")
    return choice
