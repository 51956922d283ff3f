"""Checks a call's arguments and runs it. A bad call becomes a result that says what to mend."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from nightcrew.agent.assignment import Assignment
from nightcrew.agent.desk import Desk
from nightcrew.agent.scrub import arguments_of
from nightcrew.agent.thread import Toolset
from nightcrew.agent.tools.files import ApplyPatch, EditFile, ReadFile, WriteFile
from nightcrew.agent.tools.finish import Finish
from nightcrew.agent.tools.result import Mistake, Result
from nightcrew.agent.tools.shell import ListDirectory, RunCommand, SearchCode
from nightcrew.agent.tools.tool import Tool
from nightcrew.redact import MASK
from nightcrew.sandbox.workspace import FileRefused

if TYPE_CHECKING:
    from nightcrew.agent.tools.mcp import RemoteTool

_TOOLS: dict[str, type[Tool]] = {
    tool.name: tool
    for tool in (RunCommand, ReadFile, WriteFile, EditFile, ApplyPatch, SearchCode, ListDirectory)
}


@cache
def _definitions() -> tuple[ToolDefinition, ...]:
    return (*(tool.definition() for tool in _TOOLS.values()), Finish.definition())


class Toolbox:
    def __init__(self, desk: Desk, remote: Mapping[str, "RemoteTool"]) -> None:
        self._desk = desk
        self._remote = remote
        self.tools = Toolset([*_definitions(), *(tool.definition for tool in remote.values())])

    def repeatable(self, call: ToolCallPart, *, first: bool) -> bool:
        """Whether a stored call that has no result may run. Only the first can have started."""
        if call.tool_name in self._remote:
            return not first  # its effects lie outside the sandbox
        return call.tool_name == Finish.name or MASK not in str(call.args)

    async def run(self, call: ToolCallPart) -> Result:
        """After a result that is `changed`, the caller owes the desk an `end_change`."""
        name, arguments = call.tool_name, arguments_of(call)
        try:
            if name not in (*_TOOLS, *self._remote, Finish.name):
                known = ", ".join(tool.name for tool in self.tools.definitions)
                raise Mistake(f"There is no such tool. Use one of: {known}.")
            if arguments is None:
                raise Mistake("The arguments are not a complete JSON object.")
            if name in self._remote:
                return await self._remote[name].run(arguments)
            if name == Finish.name:
                return Result("Handed over.", outcome=Finish.parse(arguments).outcome)
            return await self._in_sandbox(_TOOLS[name].parse(arguments))
        except Mistake as mistake:
            return _failed(mistake)

    async def _in_sandbox(self, tool: Tool) -> Result:
        if tool.changes:
            await self._desk.begin_change()
        try:
            result = await tool.run(await self._desk.box())
        except (Mistake, FileRefused) as mistake:
            result = _failed(mistake)
        return replace(result, changed=tool.changes)


def _failed(mistake: Exception) -> Result:
    return Result(f"Error: {mistake}", failed=True)


@asynccontextmanager
async def open_toolbox(assignment: Assignment, desk: Desk) -> AsyncIterator[Toolbox]:
    granted = [s for s in assignment.settings.mcp_servers if s.covers(assignment.repository)]
    if not (granted and assignment.trusted):
        yield Toolbox(desk, {})
        return
    await asyncio.to_thread(import_module, "nightcrew.agent.tools.mcp")  # takes about a second
    from nightcrew.agent.tools.mcp import connect

    async with connect(granted, assignment.journal.emit) as remote:
        yield Toolbox(desk, remote)
