"""The ASGI application: every route, with the record and the faults around each request."""

import time

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nightcrew.demo.standin import git_http, pages
from nightcrew.demo.standin.api import apps, checks, git_data, graphql, issues, pulls, repositories
from nightcrew.demo.standin.api.call import PREFIX
from nightcrew.demo.standin.state import Exchange, Refused
from nightcrew.demo.standin.world import World

_SUBJECTS = (apps, issues, pulls, checks, repositories, git_data, graphql)


async def _refuse(_: Request, error: Exception) -> Response:
    refusal = error if isinstance(error, Refused) else Refused(404, "Not Found in the stand-in")
    return JSONResponse(refusal.body, refusal.status, refusal.headers)


def application(world: World) -> ASGIApp:
    routes = [route for subject in _SUBJECTS for route in subject.endpoint.routes]
    inner = Starlette(
        routes=routes + pages.routes + git_http.routes,
        exception_handlers={Refused: _refuse, 404: _refuse, 405: _refuse},
    )
    inner.state.world = world

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            body = await request.body()
        except ClientDisconnect:
            return
        path, query = scope["path"].removeprefix(PREFIX), dict(request.query_params)
        kept = b"" if "git" in request.headers.get("content-type", "") else body
        record = Exchange(
            request.method, path, query, dict(request.headers), kept, time.monotonic()
        )
        record.rest = path != scope["path"]
        world.requests.append(record)
        line = f"{request.method} {path}"
        response = await world.faults.around(line, lambda: _answer(world, inner, scope, body))
        record.status = response.status_code
        if "json" in response.headers.get("content-type", ""):
            record.response = bytes(response.body)
        world.changed()
        await response(scope, receive, send)

    return serve


async def _answer(world: World, app: ASGIApp, scope: Scope, body: bytes) -> Response:
    """Run a request to its end, so that a fault can still hold or replace the response."""
    response = Response()

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            response.status_code, response.raw_headers = message["status"], message["headers"]
        else:
            response.body = message["body"]

    try:
        await app(dict(scope), receive, send)
    except Exception as error:  # noqa: BLE001 - a client would take our own fault for a passing 500
        world.crashes.append(error)
    return response
