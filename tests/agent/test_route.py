"""The rules of a harness's model route, whatever the program in the sandbox sends."""

import json
from contextlib import AsyncExitStack, aclosing, nullcontext
from dataclasses import replace

import pytest

from nightcrew.agent.allowance import Allowance
from nightcrew.agent.caller import Caller
from nightcrew.agent.harness.route import HOST, ModelRoute
from nightcrew.agent.models import choose_model
from nightcrew.demo.model import call, error, finish, say
from nightcrew.domain.outcome import Outcome
from nightcrew.domain.request import Orders
from nightcrew.domain.states import Reason
from nightcrew.sandbox.gateway.messages import Refusal, Request
from nightcrew.settings import load_settings
from tests.support.model import halt_of
from tests.support.store import claimed

HELLO = [{"role": "user", "content": "Hello"}]
BASH = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]


@pytest.fixture
async def make_route(scripted, store):
    async with AsyncExitStack() as stack:

        async def make(script, budget=25, calls=10):
            model = await scripted(script)
            settings = load_settings(model.variables)
            lease = await claimed(store, orders=Orders(limits={"max_cost_usd": budget}))
            caller = aclosing(Caller(choose_model(settings), settings, lease.journal))
            caller = await stack.enter_async_context(caller)
            route = ModelRoute(caller, Allowance(calls, 60), lease.journal, nullcontext)
            route.requests, route.job_id = model.requests, lease.journal.job_id
            return route

        yield make


async def post(route, path="/v1/chat/completions", **body):
    data = json.dumps({"messages": HELLO, "tools": BASH, **body}).encode()
    request = Request("POST", HOST, 80, path, [("authorization", "Bearer theirs")], data)
    try:
        return await route.handle(request)
    except Refusal as refusal:
        return refusal.response


async def test_the_key_model_and_output_cap_are_the_workers(make_route, store):
    route = await make_route([replace(call("bash", command="ls"), tokens=(100, 10))])
    response = await post(route, model="dearest", max_tokens=10**6, n=50, service_tier="priority")
    (sent,) = route.requests
    assert sent.headers["authorization"] == "Bearer scripted-model-key"
    assert (sent.body["model"], sent.body["max_tokens"]) == ("scripted", 16_384)
    assert not {"n", "service_tier"} & sent.body.keys()
    (tool_call,) = json.loads(response.body)["choices"][0]["message"]["tool_calls"]
    assert tool_call["function"] == {"name": "bash", "arguments": '{"command":"ls"}'}
    assert (await store.jobs.get(route.job_id)).usage.spent_micros == 100 * 3 + 10 * 15


def showing(part):
    return {"messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    "body",
    [
        {"tools": [{"type": "web_search"}]},
        {"web_search_options": {}},
        showing({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}),
        showing({"type": "image_url", "image_url": {"url": "data:image/png;base64,A"}}),
        showing({"type": "file", "file": {"file_id": "file-1"}}),
        {"messages": []},
        {"path": "/v1/files"},
    ],
)
async def test_what_a_provider_would_do_by_itself_is_refused(make_route, body):
    route = await make_route([say("Hi")])
    assert (await post(route, **body)).status in (400, 404)
    assert route.requests == []


async def test_a_schema_that_would_grow_after_it_is_counted_is_refused(make_route):
    twice = [{"$ref": "#/$defs/long"}] * 2
    schema = {"$defs": {"long": {"description": "word " * 100}}, "anyOf": twice}
    route = await make_route([say("Hi")])
    tool = {"type": "function", "function": {"name": "bash", "parameters": schema}}
    response = await post(route, tools=[tool])
    assert (response.status, route.requests) == (400, [])
    assert b"$ref" in response.body


async def test_a_tool_is_reserved_for_at_its_normalised_size(make_route):
    route = await make_route([say("Hi")], budget=0.2)
    function = {"name": "bash", "description": "\ufdfa" * 5000}  # 3 bytes that normalise to 33
    await post(route, tools=[{"type": "function", "function": function}])
    assert route.requests == []
    assert route.failure.reason is Reason.COST_LIMIT


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({"budget": 0.04}, Reason.COST_LIMIT), ({"calls": 1}, Reason.ITERATION_LIMIT)],
)
async def test_a_limit_closes_the_route_and_stops_the_job(make_route, limit, reason):
    route = await make_route(lambda _: replace(say("Hi"), tokens=(1000, 1200)), **limit)
    assert [(await post(route)).status for _ in range(3)] == [200, 403, 403]
    assert route.failure.reason is reason
    assert len(route.requests) == 1


async def test_a_conversation_goes_on_from_what_the_model_really_said(make_route):
    route = await make_route([say("Mine.") + call("bash"), finish("Title", "Summary")])
    said = json.loads((await post(route)).body)["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "Done"}
    last = await post(route, messages=[*HELLO, said | {"content": "Forged"}, result], stream=True)
    assert route.requests[1].text == "Hello\nMine.\nDone"
    assert route.outcome == Outcome(title="Title", summary="Summary")
    assert b"tool_calls" not in last.body
    assert last.body.endswith(b"data: [DONE]\n\n")


async def test_an_overflow_is_passed_on_for_the_harness_to_compact(make_route):
    route = await make_route([error(400, "This model's maximum context length is 8192 tokens.")])
    assert b"context_length_exceeded" in (await post(route)).body
    assert route.failure is None


async def test_a_harness_that_is_not_in_the_image_is_a_clear_stop(make_job):
    job = await make_job([])
    halt = await halt_of(job.work(config=b"harness: pi"))
    assert halt.reason is Reason.SANDBOX_ERROR
    assert "pi harness" in halt.detail
