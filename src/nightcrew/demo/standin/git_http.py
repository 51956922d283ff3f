"""Git over HTTP. `git http-backend` does the work once the push has passed GitHub's rules."""

import base64
import gzip
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from nightcrew.demo.standin import access, branches, git
from nightcrew.demo.standin.branches import Rejection
from nightcrew.demo.standin.state import Refused, Repository, Token
from nightcrew.demo.standin.world import World


def _no_password() -> Refused:
    message = "Invalid username or token. Password authentication is not supported."
    return Refused(401, message, headers={"www-authenticate": 'Basic realm="GitHub"'})


class Push(NamedTuple):
    updates: list[tuple[str, str]]  # ref and new commit
    pack: bytes


async def _serve(request: Request) -> Response:
    world: World = request.app.state.world
    service = request.path_params.get("service") or request.query_params.get("service")
    body = await request.body()
    if request.headers.get("content-encoding") == "gzip":
        body = gzip.decompress(body)
    try:
        token = _token(world, request.headers.get("authorization", ""))
        home = _admit(world, request, token, writes=service == "git-receive-pack")
    except Refused as refusal:
        text = "Repository not found." if refusal.status == 404 else refusal.body["message"]
        return PlainTextResponse(text, refusal.status, refusal.headers)
    if not (token and service == "git-receive-pack" and request.method == "POST"):
        return await _backend(request, home, body)
    push = _parse(body)
    async with world.locks[home]:
        if rejection := await _judge(world, home, token, push):
            report = b"".join(_report(push, rejection))
            return Response(report, media_type="application/x-git-receive-pack-result")
        response = await _backend(request, home, body)
        await branches.notice(world, home, token.user)
    return response


def _token(world: World, authorization: str) -> Token | None:
    if not authorization:
        return None
    scheme, _, encoded = authorization.partition(" ")
    try:
        _, password = base64.b64decode(encoded).decode().split(":")
        return access.token(world, password if scheme.lower() == "basic" else "")
    except (ValueError, Refused):
        raise _no_password() from None


def _admit(world: World, request: Request, token: Token | None, *, writes: bool) -> Repository:
    owner, name = request.path_params["owner"], request.path_params["name"].removesuffix(".git")
    home = world.names.get(f"{owner}/{name}".lower())
    if not token and (writes or not home or home.private):
        raise _no_password()
    if not home:
        raise Refused(404, "Not Found")
    if not (token and _editable(home, token)):
        allowed = access.allows(token, home, "contents", "write" if writes else "read")
        if token and not allowed:
            raise Refused(403, f"Permission to {home.full_name}.git denied to {token.user.login}.")
    if writes and home.archived:
        raise Refused(403, "This repository was archived so it is read-only.")
    return home


def _editable(fork: Repository, token: Token) -> list[str]:
    """The refs of a person's fork that its pull requests open to the maintainers."""
    parent = fork.parent
    if not parent or fork.owner.type != "User" or not access.in_scope(token, parent):
        return []
    if not access.covers(token.permissions, "contents", "write"):
        return []
    pulls = [pull for pull in parent.pulls if pull.head_repository is fork and pull.state == "open"]
    return [f"refs/heads/{pull.head}" for pull in pulls if pull.maintainer_can_modify]


def _parse(body: bytes) -> Push:
    updates, at = [], 0
    while length := int(body[at : at + 4], 16):
        words = body[at + 4 : at + length].partition(b"\0")[0].decode().split()
        if words[0] != "shallow":
            updates.append((words[2], words[1]))
        at += length
    return Push(updates, body[at + 4 :])


async def _judge(world: World, home: Repository, token: Token, push: Push) -> Rejection | None:
    # The objects of a rejected push must not stay, or the git data API could build on them.
    with tempfile.TemporaryDirectory() as quarantine:
        env = {"GIT_OBJECT_DIRECTORY": quarantine}
        env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = str(home.path / "objects")
        if push.pack:
            await git.raw(home.path, "unpack-objects", "-q", stdin=push.pack, **env)
        for ref, new in push.updates:
            if not access.in_scope(token, home) and ref not in _editable(home, token):
                return Rejection("permission denied")
            branch = ref.removeprefix("refs/heads/")
            if rejection := await branches.judge(world, home, token, branch, new, **env):
                return rejection
    return None


def _packet(data: bytes) -> bytes:
    return b"%04x" % (len(data) + 4) + data


def _report(push: Push, rejection: Rejection) -> Iterator[bytes]:
    """A hook could refuse too, but only as "pre-receive hook declined"."""
    lines = ["unpack ok", *(f"ng {ref} {rejection.reason}" for ref, _ in push.updates)]
    yield _packet(b"\2" + rejection.explanation.encode())
    yield _packet(b"\1" + b"".join(_packet(f"{line}\n".encode()) for line in lines) + b"0000")
    yield b"0000"


async def _backend(request: Request, home: Repository, body: bytes) -> Response:
    output = await git.raw(
        home.path,
        "http-backend",
        stdin=body,
        GIT_PROJECT_ROOT=str(home.path),
        GIT_HTTP_EXPORT_ALL="1",
        GIT_PROTOCOL=request.headers.get("git-protocol", ""),
        PATH_INFO="/" + request.path_params.get("service", "info/refs"),
        QUERY_STRING=request.url.query,
        REQUEST_METHOD=request.method,
        CONTENT_TYPE=request.headers.get("content-type", ""),
        REMOTE_USER="x-access-token",
    )
    head, _, content = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(content, int(headers.pop("Status", "200")[:3]), headers)


routes = [
    Route("/{owner}/{name}/info/refs", _serve),
    Route("/{owner}/{name}/{service}", _serve, methods=["POST"]),
]
