"""The built-in agent: read the inbox, call the model, run its tools, and again."""

import time
from collections.abc import Sequence

from pydantic_ai.messages import ModelResponse, ToolCallPart

from nightcrew.agent import activity
from nightcrew.agent.allowance import Allowance
from nightcrew.agent.assignment import Assignment
from nightcrew.agent.briefing import Briefing
from nightcrew.agent.caller import Caller, Overflow
from nightcrew.agent.compaction import Compactor
from nightcrew.agent.conversation import Conversation, answer, from_letter, notice, opening
from nightcrew.agent.desk import Desk
from nightcrew.agent.repetition import Repetition
from nightcrew.agent.scrub import arguments_of, scrub, scrub_response
from nightcrew.agent.tools.result import Result
from nightcrew.agent.tools.toolbox import Toolbox, open_toolbox
from nightcrew.agent.wording import page, word
from nightcrew.domain.events import Event
from nightcrew.domain.outcome import Outcome
from nightcrew.domain.request import Letter
from nightcrew.store.journal import Entry


async def run(
    assignment: Assignment, entries: list[Entry], desk: Desk, caller: Caller, allowance: Allowance
) -> Outcome:
    conversation = await Conversation.load(assignment.journal, entries)
    async with open_toolbox(assignment, desk) as toolbox:
        return await Loop(assignment, conversation, desk, caller, allowance, toolbox).run()


class Loop:
    def __init__(
        self,
        assignment: Assignment,
        conversation: Conversation,
        desk: Desk,
        caller: Caller,
        allowance: Allowance,
        toolbox: Toolbox,
    ) -> None:
        self._journal = assignment.journal
        self._conversation = conversation
        self._desk = desk
        self._caller = caller
        self._allowance = allowance
        self._toolbox = toolbox
        self._briefing = Briefing(assignment)
        mirror = assignment.workshop.mirror
        self._compactor = Compactor(conversation, caller, allowance, desk, mirror)
        self._repetition = Repetition()
        self._notices: list[str] = []  # for the model, before its next call

    async def run(self) -> Outcome:
        await self._take_up()
        while True:
            letters = await self._journal.unread()
            if not letters and (outcome := self._conversation.outcome):
                return outcome
            await self._tell(letters)
            if self._compactor.due:
                await self._compactor.compact(self._toolbox.tools)
                continue
            try:
                response = await self._ask()
            except Overflow:
                await self._compactor.recover()
                continue
            results = await self._run_calls(response.tool_calls)
            self._review(response, results)

    async def _take_up(self) -> None:
        """Open the conversation, or bring a new sandbox level with the stored one."""
        conversation = self._conversation
        if not conversation.lines:
            await conversation.add(opening(page("instructions"), await self._briefing.opening()))
            return
        self._desk.behind = True
        for position, call in conversation.unsaved_calls(self._desk.saved.position):
            await self._toolbox.run(call)
            self._desk.end_change(position)
        self._desk.behind = False
        pending = conversation.unanswered
        if len(conversation.thread.messages) > 1:
            self._notices.append(word("new_sandbox", interrupted=bool(pending)))
        if pending and not await self._journal.unread():
            await self._run_calls(pending, resumed=True)
        for call in conversation.unanswered:
            await self._record(call, Result(word("interrupted"), failed=True), 0)

    async def _tell(self, letters: Sequence[Letter]) -> None:
        notices = [*self._notices, *self._desk.notices(), *self._allowance.warnings()]
        if isinstance(self._conversation.thread.messages[-1], ModelResponse) and not letters:
            notices = notices or [word("carry_on")]
        self._notices = []
        if letters:
            self._repetition = Repetition()
        if letters or notices:
            await self._conversation.add(
                *map(notice, notices),
                *map(from_letter, letters),
                read=[letter.id for letter in letters],
                events=[*map(activity.fed_back, notices)],
            )

    async def _ask(self) -> ModelResponse:
        self._allowance.check()
        reply = await self._caller.ask(self._conversation.thread, self._toolbox.tools)
        self._allowance.count(reply.calls_affordable)
        response = reply.response
        events = [*activity.said(response.text), *map(_called, response.tool_calls[:1])]
        await self._conversation.add(
            scrub_response(response), events=events, settlement=reply.settlement
        )
        return response

    async def _run_calls(
        self, calls: Sequence[ToolCallPart], resumed: bool = False
    ) -> list[Result]:
        """In order, since a later call may need an earlier one's work."""
        results: list[Result] = []
        for index, call in enumerate(calls):
            began = time.monotonic()
            if resumed and not self._toolbox.repeatable(call, first=index == 0):
                result = Result(word("interrupted"), failed=True)
            elif self._conversation.cut_off and call is calls[-1]:  # it may only look complete
                result = Result(word("cut_off"), failed=True)
            elif call.tool_name == "finish" and any(result.failed for result in results):
                result = Result(word("unfinished"), failed=True)
            else:
                result = await self._toolbox.run(call)
            await self._record(call, result, time.monotonic() - began, calls[index + 1 : index + 2])
            results.append(result)
        return results

    async def _record(
        self, call: ToolCallPart, result: Result, seconds: float, then: Sequence[ToolCallPart] = ()
    ) -> None:
        conversation = self._conversation
        stored, redo = conversation.unanswered[0], result.changed
        if redo and stored.args != call.args:
            # A call that is stored with a secret masked cannot be redone, so save its effects.
            self._desk.end_change(conversation.lines[-1].position)
            await self._desk.save()
            redo = False
        guides = await self._briefing.guides_for(result.mentions, conversation.guides)
        text = scrub("\n\n".join([result.text, *guides.values()]))
        outcome = result.outcome and result.outcome.model_dump()
        ended = activity.returned(
            call.tool_call_id, call.tool_name, text, failed=result.failed, seconds=seconds
        )
        position = await conversation.add(
            answer(stored, text, redo=redo, guides=list(guides), outcome=outcome),
            events=[ended, *map(_called, then)],
        )
        if result.changed:
            self._desk.end_change(position)

    def _review(self, response: ModelResponse, results: Sequence[Result]) -> None:
        if self._conversation.outcome:
            return
        if not results:
            self._notices.append(word("cut_off" if self._conversation.cut_off else "empty_reply"))
        calls = [(call.tool_name, str(call.args)) for call in response.tool_calls]
        self._notices += self._repetition.see((*calls, *(result.gist for result in results)))


def _called(call: ToolCallPart) -> Event:
    return activity.called(call.tool_call_id, call.tool_name, arguments_of(call) or {})
