"""Each provider at the wire. Replies are built, and requests checked, with its SDK's own types."""

import json
from collections.abc import Iterator
from contextlib import aclosing
from typing import ClassVar

import pytest
from pydantic import TypeAdapter

from nightcrew.agent.caller import Caller, Overflow
from nightcrew.agent.conversation import Conversation, answer, notice, opening
from nightcrew.agent.models import choose_model
from nightcrew.agent.scrub import scrub_response
from nightcrew.agent.thread import Toolset
from nightcrew.agent.tools.files import ReadFile
from nightcrew.agent.tools.finish import Finish
from nightcrew.demo.model import Reply
from nightcrew.settings import load_settings

TOOLS = Toolset([ReadFile.definition(), Finish.definition()])
ARGUMENTS = {"path": "app.py"}
SIGNATURE = "c2lnbmVkIHJlYXNvbmluZw=="


def conforms(kind, value):
    """The SDKs' request types hold iterables, which pydantic checks only as they are read."""

    def read(item):
        if isinstance(item, dict | list | Iterator):
            for child in item.values() if isinstance(item, dict) else item:
                read(child)

    adapter = TypeAdapter(kind)
    read(adapter.validate_python(value))


class Anthropic:
    name, key_header, history = "anthropic:claude-sonnet-5-5", "authorization", "messages"
    overloaded = Reply(
        status=529,
        body={"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    )
    overflow = Reply(
        status=400,
        body={
            "type": "error",
            "error": {
                "type": "invalid_request_error",
                "message": "prompt is too long: 210000 tokens > 200000 maximum",
            },
        },
    )
    rates: ClassVar = {
        "input_mtok": 100,
        "cache_write_mtok": 300,
        "cache_read_mtok": 600,
        "output_mtok": 50,
    }

    def reply(self, cut_off=False):
        from anthropic.types.beta import BetaMessage

        message = BetaMessage(
            id="msg_1",
            type="message",
            role="assistant",
            model="claude-sonnet-5-5",
            stop_reason="max_tokens" if cut_off else "tool_use",
            content=[
                {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE},
                {"type": "tool_use", "id": "toolu_1", "name": "read_file", "input": ARGUMENTS},
            ],
            usage={
                "input_tokens": 100,
                "cache_creation_input_tokens": 300,
                "cache_read_input_tokens": 600,
                "output_tokens": 50,
            },
        )
        return Reply(body=message.model_dump(mode="json", exclude_none=True))

    def check(self, body):
        from anthropic.types.beta import BetaMessageParam, BetaToolParam

        conforms(list[BetaMessageParam], body["messages"])
        conforms(list[BetaToolParam], body["tools"])
        assert body["cache_control"]["type"] == "ephemeral"
        assert body["cache_control"].get("ttl", "5m") == "5m"
        return body["max_tokens"]


class OpenAI:
    name, key_header, history = "openai:gpt-6.1-sol", "authorization", "input"
    overloaded = Reply(
        status=503, body={"error": {"type": "server_error", "message": "Overloaded"}}
    )
    overflow = Reply(
        status=400, body={"error": {"code": "context_length_exceeded", "message": "Too long"}}
    )
    rates: ClassVar = {"input_mtok": 400, "cache_read_mtok": 600, "output_mtok": 50}

    def reply(self, cut_off=False):
        from openai.types.responses import Response

        response = Response(
            id="resp_1",
            object="response",
            created_at=1,
            model="gpt-6.1-sol",
            status="incomplete" if cut_off else "completed",
            incomplete_details={"reason": "max_output_tokens"} if cut_off else None,
            parallel_tool_calls=True,
            tool_choice="auto",
            tools=[],
            output=[
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE},
                {
                    "type": "function_call",
                    "id": "fc_1",
                    "call_id": "call_1",
                    "name": "read_file",
                    "arguments": json.dumps(ARGUMENTS),
                },
            ],
            usage={
                "input_tokens": 1000,
                "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 0},
                "output_tokens": 50,
                "output_tokens_details": {"reasoning_tokens": 40},
                "total_tokens": 1050,
            },
        )
        return Reply(body=response.model_dump(mode="json", exclude_none=True))

    def check(self, body):
        from openai.types.responses import FunctionToolParam, ResponseInputParam

        conforms(ResponseInputParam, body["input"])
        conforms(list[FunctionToolParam], body["tools"])
        assert (body["store"], body["service_tier"]) == (False, "default")
        assert "reasoning.encrypted_content" in body["include"]
        return body["max_output_tokens"]


class Gemini:
    name, key_header, history = "google:gemini-3.8-flash", "x-goog-api-key", "contents"
    overloaded = Reply(
        status=503, body={"error": {"code": 503, "status": "UNAVAILABLE", "message": "Overloaded"}}
    )
    overflow = Reply(
        status=400,
        body={
            "error": {
                "code": 400,
                "status": "INVALID_ARGUMENT",
                "message": "The input token count (2000000) exceeds the maximum number of "
                "tokens allowed (1048576).",
            }
        },
    )
    rates = OpenAI.rates

    def reply(self, cut_off=False):
        from google.genai.types import GenerateContentResponse

        call = {"function_call": {"name": "read_file", "args": ARGUMENTS}}
        parts = [{**call, "thought_signature": b"signed reasoning"}]
        response = GenerateContentResponse(
            model_version="gemini-3.8-flash",
            candidates=[
                {
                    "content": {"role": "model", "parts": parts},
                    "finish_reason": "MAX_TOKENS" if cut_off else "STOP",
                }
            ],
            usage_metadata={
                "prompt_token_count": 1000,
                "cached_content_token_count": 600,
                "candidates_token_count": 10,
                "thoughts_token_count": 40,
            },
        )
        return Reply(body=response.model_dump(mode="json", by_alias=True, exclude_none=True))

    def check(self, body):
        from google.genai.types import Content, Tool

        conforms(list[Content], body["contents"])
        conforms(list[Tool], body["tools"])
        return body["generationConfig"]["maxOutputTokens"]


@pytest.fixture(params=[Anthropic(), OpenAI(), Gemini()], ids=lambda wire: wire.name)
def wire(request):
    return request.param


@pytest.fixture
def step(scripted, journal, monkeypatch):
    async def start(name, script, **variables):
        server = await scripted(script)
        variables |= {"NIGHTCREW_MODEL": name, "NIGHTCREW_MODEL_API_KEY": "provider-key"}
        if name.startswith("openai:"):  # our own setting would mean Chat Completions
            monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        else:
            variables["NIGHTCREW_MODEL_BASE_URL"] = server.url
        settings = load_settings(variables | {"NIGHTCREW_BACKOFF_SECONDS": "0.001"})
        await (await Conversation.load(journal, [])).add(opening("Be brief.", "Fix it."))

        async def take():
            """One step, by a worker that knows only what is stored."""
            conversation = await Conversation.load(journal, await journal.transcript())
            async with aclosing(Caller(choose_model(settings), settings, journal)) as caller:
                reply = await caller.ask(conversation.thread, TOOLS)
            await conversation.add(scrub_response(reply.response), settlement=reply.settlement)
            results = [answer(call, "x = 1") for call in reply.response.tool_calls]
            await conversation.add(*results, notice("Go on."))
            return reply

        take.requests, take.model = server.requests, choose_model(settings)
        return take

    return start


async def test_calls_reasoning_and_cached_tokens(wire, step):
    take = await step(wire.name, [wire.reply()] * 3)
    first, second, _ = await take(), await take(), await take()
    (call,) = first.response.tool_calls
    assert (call.tool_name, call.args_as_dict()) == ("read_file", ARGUMENTS)

    table = take.model.prices.quote(0).table
    rates: ClassVar = {name: getattr(table, name) for name in wire.rates}
    cost = sum(getattr(rate, "base", rate) * wire.rates[name] for name, rate in rates.items())
    paid = first.settlement
    assert 0 <= paid.micros - cost < 1
    assert (paid.input_tokens, paid.cached_tokens, paid.output_tokens) == (1000, 600, 50)
    assert second.settlement.reservation.micros < paid.reservation.micros

    for request in take.requests:
        assert wire.check(request.body) == 16_384
        assert request.headers[wire.key_header].endswith("provider-key")
    assert SIGNATURE.encode() in take.requests[1].raw
    earlier, later = (json.dumps(r.body[wire.history])[:-1] for r in take.requests[1:])
    assert later.startswith(earlier)


async def test_overload_a_cut_off_reply_and_overflow(wire, step, store, journal):
    take = await step(wire.name, [wire.overloaded, wire.reply(cut_off=True), wire.overflow])
    reply = await take()
    assert reply.response.finish_reason == "length"
    with pytest.raises(Overflow):
        await take()
    assert (await store.jobs.get(journal.job_id)).usage.spent_micros == reply.settlement.micros
    assert len(take.requests) == 3


async def test_no_sdk_retries_behind_the_reservation(wire, step, store, journal):
    take = await step(
        wire.name, [Reply(status=500, body={"error": {"message": "?"}}), wire.reply()]
    )
    paid = (await take()).settlement
    spent = (await store.jobs.get(journal.job_id)).usage.spent_micros
    assert spent == paid.reservation.micros + paid.micros


async def test_openrouter_is_held_to_the_reserved_price_and_believed_on_the_bill(step):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": "Hi"},
    }
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10, "cost": 0.00002}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "provider": "host"}
    reply = Reply(body={**body, "choices": [choice], "usage": usage})
    take = await step("openrouter:anthropic/claude-sonnet-4.5", [reply])
    assert (await take()).settlement.micros == 20
    (request,) = take.requests
    assert request.body["provider"]["max_price"] == {"prompt": 3.75, "completion": 15}
    assert b"cache_control" in request.raw


@pytest.mark.parametrize(
    ("name", "wire"), [("azure:gpt-6.1-sol", OpenAI()), ("vertex:gemini-3.8-flash", Gemini())]
)
async def test_the_clouds_speak_their_makers_protocols(name, wire, step):
    take = await step(name, [wire.reply()])
    assert (await take()).response.tool_calls
    assert b"16384" in take.requests[0].raw
