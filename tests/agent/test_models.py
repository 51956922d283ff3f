import subprocess
import sys

import pytest

from nightcrew.agent.models import choose_model
from nightcrew.agent.probe import probe
from nightcrew.demo.model import call, error, say
from nightcrew.settings import SettingError, load_settings

SONNET = "anthropic:claude-sonnet-4-5"
LOCAL = {"MODEL": "openai:mine", "MODEL_BASE_URL": "http://127.0.0.1:1/v1"}


def settings(keys=None, **names):
    return load_settings({**(keys or {}), **{f"NIGHTCREW_{k}": v for k, v in names.items()}})


@pytest.mark.parametrize(
    ("names", "name", "complaint"),
    [
        ({}, None, "NIGHTCREW_MODEL must be set"),
        ({"MODEL": SONNET}, None, "NIGHTCREW_MODEL_API_KEY or ANTHROPIC_API_KEY must be set"),
        ({"MODEL": "acme:big"}, None, "is none of anthropic, openai"),
        (LOCAL, None, "NIGHTCREW_MODEL_PRICE must be set"),
        ({**LOCAL, "MODEL_PRICE": "0,0"}, "openai:gpt-5", "NIGHTCREW_MODELS does not list"),
        ({**LOCAL, "MODEL_PRICE": "0,0", "MODELS": "openai:b"}, "openai:b", "price of openai:b"),
        ({**LOCAL, "MODEL_API_KEY": "k", "MODELS": SONNET}, SONNET, "^ANTHROPIC_API_KEY must"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_by_the_name_of_a_setting(names, name, complaint):
    with pytest.raises(SettingError, match=complaint):
        choose_model(settings(**names), name)


def test_the_default_models_key_address_and_price_stay_with_it():
    chosen = settings({"ANTHROPIC_API_KEY": "theirs"}, **LOCAL, MODEL_PRICE="0,0", MODELS=SONNET)
    assert choose_model(chosen).prices.quote(10**6).worst(10**4) == 0
    other = choose_model(chosen, SONNET)
    assert (other.choice.key, other.choice.base_url) == ("theirs", None)
    assert other.prices.quote(1000).worst(0) == 3750
    assert choose_model(chosen, SONNET) is other


def test_only_the_chosen_provider_is_imported_and_only_when_chosen():
    code = """
import sys
import nightcrew.agent.work
from nightcrew.agent.models import choose_model
from nightcrew.settings import Settings
assert "pydantic_ai" not in sys.modules
choose_model(Settings(model="openai:m", model_base_url="http://127.0.0.1:1", model_price="0,0"))
import nightcrew.agent.loop
print([name for name in ("openai", "anthropic", "google.genai", "mcp") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['openai']\n"


async def test_the_probe_makes_one_call_and_says_how_it_went(scripted):
    model = await scripted([call("ready"), say("Ready."), error(503, "Loading the model")])
    chosen = load_settings(model.variables)
    assert await probe(chosen) == "openai:scripted answers and calls tools."
    assert "did not call the tool" in await probe(chosen)
    with pytest.raises(SettingError, match="HTTP 503: Loading the model"):
        await probe(chosen)
    assert len(model.requests) == 3
