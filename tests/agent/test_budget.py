import asyncio
import socket
from contextlib import aclosing, suppress
from dataclasses import replace

import pytest
from genai_prices.data import providers
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.usage import RequestUsage

from nightcrew.agent.caller import Caller
from nightcrew.agent.models import choose_model
from nightcrew.agent.prices import Prices
from nightcrew.agent.thread import Thread, Toolset
from nightcrew.agent.tools.finish import Finish
from nightcrew.demo.model import Reply, ScriptedModel, error, say
from nightcrew.domain.errors import Halt
from nightcrew.domain.request import Orders, Subject
from nightcrew.domain.states import Reason
from nightcrew.settings import load_settings
from nightcrew.store.store import open_store
from tests.support.model import halt_of
from tests.support.store import claimed

LISTED = [
    Prices(model)
    for provider in providers
    if provider.id in ("anthropic", "openai", "google", "aws", "azure", "openrouter")
    for model in provider.models
]
TIERED = [
    prices for prices in LISTED if prices.quote(1).input_rate < prices.quote(10**6).input_rate
]
TOOLS = Toolset([Finish.definition()])
FALLBACK = {
    "NIGHTCREW_FALLBACK_MODEL": "openai:dear",
    "NIGHTCREW_MODEL_PRICES": '{"openai:dear": [9, 45]}',
}


def caller_for(journal, variables):
    chosen = load_settings({"NIGHTCREW_BACKOFF_SECONDS": "0.0001", **variables})
    return aclosing(Caller(choose_model(chosen), chosen, journal))


@pytest.fixture
def ask(scripted, store):
    async def once(script, budget=25, **variables):
        once.model = await scripted(script)
        lease = await claimed(store, orders=Orders(limits={"max_cost_usd": budget}))
        try:
            async with caller_for(lease.journal, once.model.variables | variables) as caller:
                answer = await caller.ask(Thread([ModelRequest.user_text_prompt("Hi")]), TOOLS)
            await lease.journal.write(settlement=answer.settlement)
            return answer.response.text
        finally:
            once.usage = (await store.jobs.get(lease.journal.job_id)).usage

    return once


@settings(max_examples=300)
@given(
    st.sampled_from(TIERED) | st.sampled_from(LISTED),
    st.lists(st.integers(0, 150_000), min_size=4, max_size=4),
    st.integers(0, 16_384),
    st.floats(0, 1),
)
def test_no_usage_within_a_quote_costs_more(prices, inputs, output, thought):
    plain, written, cached, unused = inputs
    quote = prices.quote(sum(inputs))
    usage = RequestUsage(
        input_tokens=plain + written + cached,
        cache_write_tokens=written,
        cache_read_tokens=cached,
        output_tokens=output,
        output_reasoning_tokens=int(output * thought),
    )
    assert quote.cost(usage) <= quote.worst(output)
    allowance = quote.output_within(quote.worst(output) + unused, 16_384)
    assert allowance >= output
    assert quote.worst(allowance) <= quote.worst(output) + unused


@settings(max_examples=20)
@given(
    st.integers(1, 3_000_000),
    st.lists(
        st.tuples(st.text(min_size=1, max_size=20), st.integers(1, 400)), min_size=1, max_size=8
    ),
    st.lists(st.sampled_from([200, 200, 200, 429, 500, "silent", "garbled", 401]), min_size=1),
)
def test_the_dearest_honest_provider_never_bills_past_the_budget(
    tmp_path_factory, budget, texts, fates
):
    """It counts a token for each byte, writes all that it may, and bills what it loses."""
    billed = []

    def provider(request):
        fate = fates[len(model.requests) % len(fates)]
        if fate in (429, 401):
            return error(fate)
        tokens = (len(request.raw), request.body["max_tokens"])
        billed.append(
            (tokens[0] * 3 + tokens[1] * 15) * (3 if request.body["model"] == "dear" else 1)
        )
        odd = {500: error(500), "garbled": Reply(body=b"<html>")}
        return odd.get(fate, Reply(text="1 2 3", tokens=tokens, reports_usage=fate != "silent"))

    async def converse():
        home = {"NIGHTCREW_HOME": str(tmp_path_factory.getbasetemp() / "budgets")}
        home |= dict.fromkeys(
            ("NIGHTCREW_DAILY_BUDGET_USD", "NIGHTCREW_REPOSITORY_DAILY_BUDGET_USD"), "1e6"
        )
        async with model, open_store(home) as store:
            orders = Orders(limits={"max_cost_usd": budget / 1e6})
            journal = (await claimed(store, orders=orders, subject=Subject(kind="task"))).journal
            async with caller_for(journal, model.variables | FALLBACK) as caller:
                thread = Thread()
                with suppress(Halt):
                    for text, times in texts:
                        thread.add(ModelRequest.user_text_prompt(text * times))
                        answer = await caller.ask(thread, TOOLS)
                        await journal.write(settlement=answer.settlement)
                        thread.add(answer.response)
            return (await store.jobs.get(journal.job_id)).usage.spent_micros

    model = ScriptedModel(provider)
    recorded = asyncio.run(converse())
    assert sum(billed) <= recorded <= budget


async def test_the_output_allowance_shrinks_to_what_is_left(ask):
    await ask([replace(say("Hi"), tokens=(100, 10))], budget=0.05)
    assert 1200 < ask.model.requests[0].body["max_tokens"] < 0.05 / 15e-6
    assert ask.usage.spent_micros == 100 * 3 + 10 * 15


async def test_no_call_is_made_when_no_useful_one_fits(ask):
    assert (await halt_of(ask([], budget=0.01))).reason is Reason.COST_LIMIT
    assert ask.model.requests == []


def test_a_long_history_reserves_its_tokens_and_not_its_bytes():
    counted = ModelResponse(
        [TextPart("Hi")], usage=RequestUsage(input_tokens=150_000), metadata={"counted_for": "a"}
    )
    thread = Thread([ModelRequest.user_text_prompt("word" * 150_000), counted])
    assert 150_000 < thread.most_tokens("a", TOOLS, 0) < 151_000
    assert thread.most_tokens("another model", TOOLS, 0) > 600_000


async def test_endless_rate_limiting_ends_with_its_cause_and_costs_nothing(ask):
    halt = await halt_of(ask(lambda _: error(429, "Slow down", {"retry-after": "0.001"})))
    assert halt.reason is Reason.PROVIDER_ERROR
    assert halt.detail == "The call to openai:scripted failed: HTTP 429: Slow down."
    assert len(ask.model.requests) == 6
    assert (ask.usage.spent_micros, ask.usage.model_calls) == (0, 0)


@pytest.mark.parametrize(
    "refusal",
    [error(401, "Bad key scripted-model-key"), error(429, "Later", {"retry-after": "9999"})],
)
async def test_what_waiting_cannot_mend_is_not_retried(ask, refusal):
    halt = await halt_of(ask([refusal]))
    assert len(ask.model.requests) == 1
    assert "scripted-model-key" not in halt.detail


@pytest.mark.parametrize("failure", [error(502), Reply(body=b"{"), Reply(body={"choices": []})])
async def test_an_unknown_outcome_is_charged_in_full_and_tried_again(ask, failure):
    assert await ask([failure, say("Hi")]) == "Hi"
    assert ask.usage.spent_micros > 16_384 * 15


async def test_a_server_that_is_down_costs_nothing(ask):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        halt = await halt_of(ask([], NIGHTCREW_MODEL_BASE_URL=url))
    assert halt.reason is Reason.PROVIDER_ERROR
    assert ask.usage.spent_micros == 0


async def test_the_fallback_takes_over_at_its_own_price(ask):
    def script(request):
        return (
            replace(say("Hi"), tokens=(100, 10)) if request.body["model"] == "dear" else error(503)
        )

    assert await ask(script, **FALLBACK) == "Hi"
    assert ask.usage.spent_micros == 100 * 9 + 10 * 45


async def test_a_filtered_reply_is_paid_for_once_and_named(ask):
    choice = {"index": 0, "finish_reason": "content_filter", "message": {"role": "assistant"}}
    usage = {"prompt_tokens": 100, "completion_tokens": 0, "total_tokens": 100}
    body = {"id": "1", "object": "chat.completion", "model": "m", "choices": [choice]}
    halt = await halt_of(ask([Reply(body=body | {"usage": usage})]))
    assert "declined to answer" in halt.detail
    assert ask.usage.spent_micros == 300
