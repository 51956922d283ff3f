"""Replaces a long history with the task and the model's own notes.

This empties the provider's cache, so it is done rarely and all at once.
"""

from contextlib import suppress

from pydantic_ai.messages import ModelMessage, ModelResponse

from nightcrew.agent import activity
from nightcrew.agent.allowance import Allowance
from nightcrew.agent.caller import Caller, Overflow
from nightcrew.agent.conversation import Conversation, notice
from nightcrew.agent.desk import Desk
from nightcrew.agent.scrub import arguments_of, scrub
from nightcrew.agent.thread import Toolset, size_of
from nightcrew.agent.wording import word
from nightcrew.domain.errors import Halt
from nightcrew.domain.events import note
from nightcrew.domain.states import Reason
from nightcrew.repo.mirror import Mirror

MOST_TOKENS = 160_000  # longer histories cost more than they help, and reach dearer price tiers
FULL = 0.7  # of the context window; the rest is for the next results and the reply
STEPS_LISTED = 20
FILES_LISTED = 100


class Compactor:
    def __init__(
        self,
        conversation: Conversation,
        caller: Caller,
        allowance: Allowance,
        desk: Desk,
        mirror: Mirror,
    ) -> None:
        self._conversation = conversation
        self._caller = caller
        self._allowance = allowance
        self._desk = desk
        self._mirror = mirror
        self._ceiling = MOST_TOKENS

    @property
    def _limit(self) -> int:
        return min(self._ceiling, int(self._caller.model.context_tokens * FULL))

    @property
    def due(self) -> bool:
        tokens = self._conversation.thread.likely_tokens
        if tokens <= self._limit or not self._steps():
            return False
        kept = sum(size_of(message).likely for message in self._kept())
        return tokens - kept > self._limit // 2  # or else it would be due again at once

    async def compact(self, tools: Toolset) -> None:
        """Ask with the usual tools, so that the provider's cache still serves the history."""
        self._allowance.check()
        question = self._conversation.thread.extended(notice(word("summarise")))
        with suppress(Overflow):
            answer = await self._caller.ask(question, tools)
            self._allowance.count(answer.calls_affordable)
            await self._conversation.add(settlement=answer.settlement)
            return await self._replace(answer.response.text or "")
        return await self.recover()

    async def recover(self) -> None:
        """The window is smaller than was thought, and too full for the model to take notes."""
        if not self._steps():
            detail = f"The task does not fit in the context window of {self._caller.model.name}."
            raise Halt(Reason.CONTEXT_LIMIT, detail)
        self._ceiling = min(self._limit, int(self._conversation.thread.likely_tokens * FULL))
        earlier = (line.message.metadata or {} for line in self._conversation.lines)
        await self._replace("".join(notes.get("notes", "") for notes in earlier))

    async def _replace(self, notes: str) -> None:
        await self._desk.save()  # the calls that a resumed job would redo are about to go
        changes = await self._mirror.diff(self._desk.saved.start, self._desk.saved.tree)
        changed = [change.path for change in changes[:FILES_LISTED]]
        steps = [
            activity.summary(call.tool_name, arguments_of(call) or {})
            for step in self._steps()[-STEPS_LISTED:]
            for call in step.tool_calls
        ]
        digest = notice(
            word("compacted", notes=notes, steps=steps[-STEPS_LISTED:], changed=changed)
        )
        digest.metadata = {"notes": scrub(notes)}
        event = note("The conversation was shortened to fit the model's context window.")
        await self._conversation.add(*self._kept(), digest, events=[event], compacted=True)

    def _steps(self) -> list[ModelResponse]:
        return [m for m in self._conversation.thread.messages if isinstance(m, ModelResponse)]

    def _kept(self) -> list[ModelMessage]:
        """The opening, the task, what the model has yet to read, and recent letters that fit."""
        messages = [line.message for line in self._conversation.lines]
        spoke = max(i for i, message in enumerate(messages) if isinstance(message, ModelResponse))
        letters = [i for i, m in enumerate(messages) if (m.metadata or {}).get("letter")]
        kept, room = {0, *letters[:1]}, self._limit // 4
        for i in reversed(letters[1:]):
            tokens = size_of(messages[i]).likely
            if i > spoke or tokens <= room:
                kept.add(i)
                room -= tokens
        return [messages[i] for i in sorted(kept)]
