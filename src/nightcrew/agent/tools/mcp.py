"""Tools from the operator's MCP servers. The worker is the client, so it keeps the credentials."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import httpx2
import orjson
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import JsonValue
from pydantic_ai.tools import ToolDefinition

from nightcrew.agent.held import held
from nightcrew.agent.scrub import scrub
from nightcrew.agent.tools.result import Mistake, Result
from nightcrew.domain.events import Emit, note
from nightcrew.redact import remember
from nightcrew.settings import McpServer

CONNECT_SECONDS = 30
CALL_SECONDS = 120
MOST_TOOLS = 60
MOST_PAGES = 50
RESULT_CHARACTERS = 20_000


@dataclass(frozen=True)
class RemoteTool:
    definition: ToolDefinition
    client: Client
    name: str  # as the server knows it

    async def run(self, arguments: dict[str, JsonValue]) -> Result:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                result = await self.client.call_tool(self.name, arguments)
        except Exception as error:  # someone else's server must not end the job
            raise Mistake(f"The server failed: {_cause(error)}") from error
        parts = [
            p.text if isinstance(p, types.TextContent) else f"[{p.type}]" for p in result.content
        ]
        text = "\n".join(parts) or orjson.dumps(result.structured_content).decode()
        text = await asyncio.to_thread(scrub, text)
        cut = "\n[Cut here. Ask for less.]" * (len(text) > RESULT_CHARACTERS)
        return Result(text[:RESULT_CHARACTERS] + cut, failed=bool(result.is_error))


@asynccontextmanager
async def connect(servers: Sequence[McpServer], emit: Emit) -> AsyncIterator[dict[str, RemoteTool]]:
    """The tools by the names that the model uses. A server that is down is left out."""
    async with AsyncExitStack() as stack:
        sessions = [await stack.enter_async_context(held(_session(s))) for s in servers]
        await asyncio.wait(sessions, timeout=CONNECT_SECONDS)
        tools: list[RemoteTool] = []
        for server, session in zip(servers, sessions, strict=True):
            if error := session.exception() if session.done() else TimeoutError():
                await emit(note(f"The MCP server {server.name} is left out: {_cause(error)}"))
            else:
                tools += session.result()
        if len(tools) > MOST_TOOLS:
            await emit(note(f"Only {MOST_TOOLS} of {len(tools)} MCP tools are offered."))
        yield {tool.definition.name: tool for tool in tools[:MOST_TOOLS]}


@asynccontextmanager
async def _session(server: McpServer) -> AsyncIterator[list[RemoteTool]]:
    async with AsyncExitStack() as stack:
        if server.url:
            headers = {name: value.get_secret_value() for name, value in server.headers.items()}
            # A server may repeat a token without its `Bearer`.
            remember(value.rpartition(" ")[2] for value in headers.values())
            http = httpx2.AsyncClient(headers=headers, timeout=CALL_SECONDS)
            await stack.enter_async_context(http)
            transport = streamable_http_client(server.url, http_client=http)
        elif server.command:
            # The program inherits only a few harmless variables, such as PATH, besides these.
            env = {name: value.get_secret_value() for name, value in server.env.items()}
            program, *arguments = server.command
            # Under `nightcrew run` our own folder may be the repository, whose code must not load.
            launch = StdioServerParameters(command=program, args=arguments, env=env, cwd="/")
            silence = stack.enter_context(await asyncio.to_thread(open, os.devnull, "w"))
            transport = stdio_client(launch, silence)
        else:
            raise ValueError("it has neither a url nor a command")
        client = await stack.enter_async_context(Client(transport))
        listed = await _list_tools(client)
        # A fixed order keeps each request a continuation of the last.
        wanted = sorted(name for name in listed if not server.tools or name in server.tools)
        yield [_offer(server, client, listed[name]) for name in wanted]


async def _list_tools(client: Client) -> dict[str, types.Tool]:
    listed: dict[str, types.Tool] = {}
    cursor = None
    for _ in range(MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        listed |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            break
    return listed


def _offer(server: McpServer, client: Client, tool: types.Tool) -> RemoteTool:
    definition = ToolDefinition(
        name=re.sub(r"[^A-Za-z0-9_-]", "_", f"{server.name}__{tool.name}")[:64],
        description=tool.description,
        parameters_json_schema=tool.input_schema,
        strict=False,
    )
    return RemoteTool(definition, client, tool.name)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return scrub(str(error) or type(error).__name__)[:300]
