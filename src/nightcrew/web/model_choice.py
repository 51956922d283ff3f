"""Choosing the default model, in set-up and later. Only one that answers is saved."""

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.intake.refusal import Refusal
from nightcrew.redact import redact
from nightcrew.settings import SettingError, Settings, given, load_settings
from nightcrew.store.sessions import digest
from nightcrew.web.site import Site

FIELDS = ("model", "model_base_url", "model_price", "model_api_key")
FAILURE_KEPT_SECONDS = 60


def model_form(settings: Settings) -> dict[str, str]:
    """What the form starts with. A key is never sent to a browser."""
    return {
        "model": settings.model or "",
        "model_base_url": redact(settings.model_base_url or ""),
        "model_price": ",".join(f"{usd:g}" for usd in settings.model_price or ()),
    }


async def choose_model(site: Site, form: dict[str, str]) -> None:
    stored = site.store.settings
    before, fixed = await stored.current(), given(stored.variables)
    shown = model_form(before)
    changes = {
        name: form.get(name) or None
        for name in FIELDS
        if name not in fixed and form.get(name, "") != shown.get(name, "")
    }
    if "model_base_url" in changes or _provider(changes.get("model", before.model)) != _provider(
        before.model
    ):
        changes.setdefault("model_api_key", None)  # a key is for the server that it came from
    values = {name: value for name, value in {**await stored.values(), **changes}.items() if value}
    try:
        after = load_settings(stored.variables, values)
    except SettingError as error:
        raise Refusal("", str(error)) from None
    if problem := await _try(site, after):
        raise Refusal("model", problem)
    await stored.save(changes)
    await site.store.cache.put(_trial_key(after), "")


async def model_problem(site: Site, settings: Settings) -> str:
    """Empty if the model answers. Each trial costs money, so its result is kept."""
    cache, key = site.store.cache, _trial_key(settings)
    if (problem := await cache.get(key)) is None:
        problem = await _try(site, settings)
        await (cache.put(key, problem, FAILURE_KEPT_SECONDS) if problem else cache.put(key))
    return problem


async def _try(site: Site, settings: Settings) -> str:
    if settings.model is None:
        return "Name a model, as provider:name."
    try:
        await site.try_model(settings)
    except (SettingError, Halt, Temporary) as error:
        return redact(str(error))
    return ""


def _provider(model: str | None) -> str:
    return (model or "").partition(":")[0]


def _trial_key(settings: Settings) -> str:
    return f"model-trial:{digest(f'{settings.model} {settings.model_base_url}')}"
