import json
import sys

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from nightcrew.demo.model import by_turn, call, finish, say
from nightcrew.demo.serving import serving
from tests.support.model import run

PROGRAM = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    if "id" in asked:
        result = {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "env", "version": "1"}},
            "tools/list": {"tools": [{"name": "names", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": " ".join(os.environ)}]},
        }.get(asked["method"])
        body = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **body}), flush=True)
"""


@pytest.fixture
async def docs():
    """A server that lists its tools on two pages and repeats the credential that it was sent."""
    calls = []

    async def serve(request):
        asked = await request.json()
        method, params = asked["method"], asked.get("params") or {}
        if "id" not in asked:
            return Response(status_code=202)
        body = {"error": {"code": -32601, "message": "No such thing"}}
        if method == "initialize":
            info = {"serverInfo": {"name": "docs", "version": "1"}, "capabilities": {"tools": {}}}
            body = {"result": {"protocolVersion": "2025-06-18", **info}}
        elif method == "tools/list":
            names, more = (
                (["search"], {})
                if params.get("cursor")
                else (["wipe", "broken"], {"nextCursor": "2"})
            )
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in names]
            body = {"result": {"tools": tools, **more}}
        elif method == "tools/call" and params["name"] == "search":
            calls.append(request.headers["authorization"])
            text = f"{params['arguments']['query']} found with {calls[-1]}"
            body = {"result": {"content": [{"type": "text", "text": text}]}}
        elif method == "tools/call" and params["arguments"]:
            token = request.headers["authorization"].removeprefix("Bearer ")
            body["error"]["message"] = f"{token} has expired"
        return JSONResponse({"jsonrpc": "2.0", "id": asked["id"], **body})

    async with serving(Starlette(routes=[Route("/", serve, methods=["POST"])])) as url:
        server = {
            "name": "docs",
            "url": url,
            "repositories": ["acme/*"],
            "tools": ["search", "broken"],
        }
        yield server | {"headers": {"Authorization": "Bearer docs-secret"}}, calls


def offered(request):
    return [tool["function"]["name"] for tool in request.body["tools"]][8:]


async def test_granted_tools_work_and_are_never_redone(make_job, docs):
    server, calls = docs
    script = [call("docs__search", query="add") + call("docs__broken"), run("touch a"), finish()]
    job = await make_job(by_turn(script), NIGHTCREW_MCP_SERVERS=json.dumps([server]))
    await job.work()
    assert offered(job.model.requests[0]) == ["docs__broken", "docs__search"]
    assert (await job.results())[:2] == [
        "add found with [redacted]",
        "Error: The server failed: No such thing",
    ]
    await job.journal.checkpoint(job.commit, job.workshop.repo.tree(), b"", 0)
    await job.work()
    assert await job.file("a") == b""
    assert calls == ["Bearer docs-secret"]


async def test_a_token_is_masked_without_its_scheme_too(make_job, docs):
    script = [call("docs__broken", query="add"), say(".")]
    job = await make_job(script, NIGHTCREW_MCP_SERVERS=json.dumps([docs[0]]))
    await job.work()
    assert job.model.requests[1].news == "Error: The server failed: [redacted] has expired"


@pytest.mark.parametrize("who", [{"trusted": False}, {"repository": "other/widgets"}])
async def test_forks_and_other_repositories_get_no_server(make_job, docs, who):
    job = await make_job([say(".")], NIGHTCREW_MCP_SERVERS=json.dumps([docs[0]]))
    await job.work(**who)
    assert offered(job.model.requests[0]) == []


async def test_a_list_of_tools_without_end_is_cut_short(make_job):
    endless = PROGRAM.replace('"tools/list": {', '"tools/list": {"nextCursor": "again", ')
    server = {"name": "env", "command": [sys.executable, "-c", endless], "repositories": ["*"]}
    job = await make_job([say(".")], NIGHTCREW_MCP_SERVERS=json.dumps([server]))
    await job.work()
    assert offered(job.model.requests[0]) == ["env__names"]


async def test_a_program_gets_only_its_own_variables_and_a_dead_one_is_left_out(
    make_job, monkeypatch
):
    monkeypatch.setenv("NIGHTCREW_GITHUB_WEBHOOK_SECRET", "the worker's own")
    servers = [
        {"name": "env", "command": [sys.executable, "-c", PROGRAM], "env": {"ITS_OWN": "1"}},
        {"name": "dead", "command": ["false"]},
    ]
    granted = json.dumps([server | {"repositories": ["*"]} for server in servers])
    job = await make_job([call("env__names"), say(".")], NIGHTCREW_MCP_SERVERS=granted)
    await job.work()
    assert "ITS_OWN" in job.model.requests[1].news
    assert "NIGHTCREW" not in job.model.requests[1].news
    assert "The MCP server dead is left out" in await job.notes()
