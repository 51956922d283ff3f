"""The only way to a model. Each attempt is paid for before it is made."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

import stamina
from pydantic_ai.messages import ModelResponse

from nightcrew.agent.faults import Fault
from nightcrew.agent.link import Link, Model
from nightcrew.agent.models import choose_model
from nightcrew.agent.prices import Quote
from nightcrew.agent.thread import Thread, Toolset
from nightcrew.agent.wording import word
from nightcrew.domain.errors import Halt
from nightcrew.domain.events import note
from nightcrew.domain.states import Reason
from nightcrew.settings import SettingError, Settings
from nightcrew.store.journal import Journal
from nightcrew.store.ledger import Reservation, Settlement

LEAST_OUTPUT_TOKENS = 1200  # room for a small edit; providers' smallest thinking budget is 1,024
ATTEMPTS = 6
LONGEST_WAIT_SECONDS = 120


class Overflow(Exception):
    """The messages do not fit in the model's context window."""


@dataclass(frozen=True)
class Answer:
    """Store the settlement with the response: until then the call is charged in full."""

    response: ModelResponse
    settlement: Settlement
    calls_affordable: float  # how many more like this one the budget holds


class Caller:
    def __init__(self, model: Model, settings: Settings, journal: Journal) -> None:
        self.model = model
        self._settings = settings
        self._journal = journal
        self._links = AsyncExitStack()
        self._link: Link | None = None
        self._blind = False

    async def aclose(self) -> None:
        await self._links.aclose()

    async def ask(self, thread: Thread, tools: Toolset) -> Answer:
        while True:
            try:
                return await self._persist(thread, tools)
            except Fault as fault:
                if fault.overflow:
                    raise Overflow from None
                if self._rejects_images(fault, thread):
                    await self._go_blind()
                else:
                    await self._fall_back(fault)

    async def _persist(self, thread: Thread, tools: Toolset) -> Answer:
        def wait(error: BaseException) -> bool | float:
            if not isinstance(error, Fault) or self._rejects_images(error, thread):
                return False
            seconds = error.retry_after_seconds
            return error.may_pass and seconds <= LONGEST_WAIT_SECONDS and (seconds or True)

        first = self._settings.backoff_seconds
        async for attempt in stamina.retry_context(
            wait, ATTEMPTS, None, first, LONGEST_WAIT_SECONDS, first / 2, name="model"
        ):
            with attempt:
                return await self._attempt(thread, tools)
        raise AssertionError("the last attempt raises")

    async def _attempt(self, thread: Thread, tools: Toolset) -> Answer:
        model = self.model
        if self._link is None:
            self._link = await self._links.enter_async_context(model.connect(self._journal.job_id))
        if thread.whole.images and not (model.sees_images or self._blind):
            await self._go_blind()
        messages = thread.without_images(word("skipped_image")) if self._blind else thread.messages
        reader = f"{model.name} {tools.digest}{' blind' * self._blind}"
        quote = model.prices.quote(thread.most_tokens(reader, tools, model.image_tokens))
        least = quote.worst(min(LEAST_OUTPUT_TOKENS, model.output_tokens))
        held = await self._journal.reserve(model.name, least, quote.worst(model.output_tokens))
        allowance = quote.output_within(held.micros, model.output_tokens)
        try:
            response = await self._link.send(messages, tools.definitions, quote, allowance)
        except Fault as fault:
            refund = Settlement(held, 0, answered=False) if fault.free else None
            failed = note(f"The call to {model.name} failed: {fault.cause}.")
            await self._journal.write(events=[failed], settlement=refund)
            raise
        settlement = _settle(held, quote, response, reader)
        if response.finish_reason == "content_filter":
            await self._journal.write(settlement=settlement)
            raise Fault("the provider declined to answer", free=False, may_pass=False)
        room = held.left_micros - settlement.micros - least
        return Answer(response, settlement, room / (settlement.micros or 1e-9))

    def _rejects_images(self, fault: Fault, thread: Thread) -> bool:
        """No list says which self-hosted models can see, and any image may be a broken one."""
        return fault.about_request and thread.whole.images > 0 and not self._blind

    async def _go_blind(self) -> None:
        self._blind = True
        await self._journal.emit(note(f"Images were skipped: {self.model.name} cannot read them."))

    async def _fall_back(self, fault: Fault) -> None:
        failed = f"The call to {self.model.name} failed: {fault.cause}."
        name = self._settings.fallback_model
        if name in (None, self.model.name):
            raise Halt(Reason.PROVIDER_ERROR, failed) from None
        try:
            self.model = await asyncio.to_thread(choose_model, self._settings, name)
        except SettingError as error:
            detail = f"{failed} The fallback model cannot be used: {error}"
            raise Halt(Reason.PROVIDER_ERROR, detail) from None
        self._link, self._blind = None, False
        await self._journal.emit(note(f"Going on with the fallback model, {name}."))


def _settle(held: Reservation, quote: Quote, response: ModelResponse, reader: str) -> Settlement:
    usage = response.usage
    cost = quote.cost(usage) if usage.input_tokens > 0 else None
    if cost is None or (response.parts and usage.output_tokens <= 0):
        return Settlement(held, held.micros)
    response.metadata = {"counted_for": reader}
    return Settlement(held, cost, usage.input_tokens, usage.cache_read_tokens, usage.output_tokens)
