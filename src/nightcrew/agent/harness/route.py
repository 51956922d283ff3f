"""The gateway's route for a harness's model calls.

The harness sees one Chat Completions model that needs no key. Behind it is the job's own model,
of any provider, under the same reservation, retries and limits as the built-in agent.
"""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import replace

import orjson
from pydantic import ValidationError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from nightcrew.agent import activity
from nightcrew.agent.allowance import Allowance
from nightcrew.agent.caller import Caller, Overflow
from nightcrew.agent.conversation import plain_outcome
from nightcrew.agent.harness.completions import Call, Completion
from nightcrew.agent.harness.requests import ChatRequest, Message
from nightcrew.agent.scrub import arguments_of, scrub_response
from nightcrew.agent.thread import Thread, Toolset
from nightcrew.agent.tools.finish import Finish
from nightcrew.agent.tools.result import Mistake
from nightcrew.domain.outcome import Outcome
from nightcrew.sandbox.gateway.messages import Refusal, Request, Response
from nightcrew.store.journal import Journal

HOST = "model.nightcrew.invalid"
URL = f"http://{HOST}/v1"


class ModelRoute:
    def __init__(
        self,
        caller: Caller,
        allowance: Allowance,
        journal: Journal,
        between_steps: Callable[[], AbstractAsyncContextManager[None]],
    ) -> None:
        self.outcome: Outcome | None = None  # set while the last reply ends the turn
        self.failure: Exception | None = None  # why the job must stop
        self.overflowed = False
        self.answered = 0
        self._caller = caller
        self._allowance = allowance
        self._journal = journal
        self._between_steps = between_steps
        self._turn = asyncio.Lock()
        self._serving: asyncio.Task[object] | None = None
        self._closed = False
        self._thread = Thread()
        self._seen: list[Message] = []  # the request that `_thread` holds, with its reply
        self._tool_names: dict[str, str] = {}

    async def handle(self, request: Request) -> Response:
        if (request.method, request.path) != ("POST", "/v1/chat/completions"):
            raise Refusal("Only POST /v1/chat/completions is served here.", 404)
        async with self._turn:
            chat = await asyncio.to_thread(self._read, request.body)
            if self.failure or self._closed:
                raise Refusal("The job is stopping.")
            self._serving = asyncio.current_task()
            try:
                async with self._between_steps():
                    completion = await self._complete(chat)
            except Overflow:
                self.overflowed = True
                return _overflow()
            except Exception as error:  # the gateway would only log it
                self.failure = error
                raise Refusal("The job is stopping.") from error
            finally:
                self._serving = None
        kind, body = completion.encode(streamed=chat.stream)
        return Response(200, [("content-type", kind)], body)

    async def close(self) -> None:
        """End the call in flight, and take no more."""
        self._closed = True
        if serving := self._serving:
            serving.cancel()
            await asyncio.wait([serving])

    def _read(self, body: bytes) -> ChatRequest:
        """Go on from the last request where possible, which keeps its reasoning and its count."""
        seen, self._seen = self._seen, []
        try:
            chat = ChatRequest.model_validate_json(body)
            known, rest = chat.messages[: len(seen)], chat.messages[len(seen) :]
            if seen and known == seen and len(rest) > 1 and rest[0].role == "assistant":
                rest = rest[1:]
            else:
                self._thread, self._tool_names, rest = Thread(), {}, chat.messages
            for message in rest:
                self._thread.add(message.convert(self._tool_names))
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"][:3])) or "The body"
            allowed = "only messages, and function tools without $ref, are allowed"
            raise Refusal(f"{field}: {allowed}.", 400) from None
        except ValueError:
            raise Refusal("An image is not valid base64.", 400) from None
        return chat

    async def _complete(self, chat: ChatRequest) -> Completion:
        self._allowance.check()
        tools = [*chat.definitions, Finish.definition()] if chat.tools else []
        answer = await self._caller.ask(self._thread, Toolset(tools))
        self._allowance.count(answer.calls_affordable)
        self.answered, self.overflowed = self.answered + 1, False
        response, events = answer.response, []
        if tools:  # a call without them is the harness's own business, such as a summary
            events = activity.said(response.text)
            response, self.outcome = _without_finish(response)
        await self._journal.write(events=events, settlement=answer.settlement)
        self._thread.add(scrub_response(response))
        self._seen = chat.messages
        calls = [
            Call(c.tool_call_id, c.tool_name, c.args_as_json_str()) for c in response.tool_calls
        ]
        self._tool_names.update((call.id, call.name) for call in calls)
        tokens = (response.usage.input_tokens, response.usage.output_tokens)
        return Completion(response.text, calls, response.finish_reason == "length", tokens)


def _without_finish(response: ModelResponse) -> tuple[ModelResponse, Outcome | None]:
    """The harness does not know `finish`, so it is given a plain reply, which ends its turn."""
    calls = response.tool_calls
    if all(call.tool_name != Finish.name for call in calls):
        return response, plain_outcome(scrub_response(response))
    others = [
        part
        for part in response.parts
        if not (isinstance(part, ToolCallPart) and part.tool_name == Finish.name)
    ]
    if len(calls) == 1:
        with suppress(Mistake):
            outcome = Finish.parse(arguments_of(calls[0]) or {}).outcome
            text = TextPart(f"{outcome.title}\n\n{outcome.summary}")
            return replace(response, parts=[*others, text]), outcome
    return replace(response, parts=others), None


def _overflow() -> Response:
    """In the words that harnesses look for before they compact."""
    error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}
    return Response(400, [("content-type", "application/json")], orjson.dumps({"error": error}))
