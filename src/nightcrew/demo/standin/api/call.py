"""What every API request goes through: headers, credentials, limits, permissions and ETags."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nightcrew.demo.standin import access, shapes
from nightcrew.demo.standin.people import Person
from nightcrew.demo.standin.state import (
    Issue,
    Json,
    PullRequest,
    Record,
    Refused,
    Repository,
    Token,
)
from nightcrew.demo.standin.world import World, found

PREFIX = "/api/v3"
VERSIONS = ("2022-11-28", "2026-03-10")


class Body(BaseModel):
    """GitHub ignores a field that it does not know. Refusing it shows up a slip."""

    model_config = ConfigDict(strict=True, extra="forbid")


T = TypeVar("T")
B = TypeVar("B", bound=Body)
R = TypeVar("R", bound=Record)


@dataclass
class Call:
    world: World
    request: Request
    body: bytes
    status: int
    credential: Token | None = None
    repository: Repository | None = None
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def token(self) -> Token:
        if self.credential is None:
            raise Refused(401, "Requires authentication")
        return self.credential

    @property
    def actor(self) -> Person:
        return Person(self.world, self.token.user)

    @property
    def home(self) -> Repository:
        return found(self.repository)

    @property
    def issue(self) -> Issue:
        return found(self.home.issues.get(self["number"]))

    @property
    def pull(self) -> PullRequest:
        return found(self.issue if isinstance(self.issue, PullRequest) else None)

    def __getitem__(self, name: str) -> Any:
        return self.request.path_params[name]

    def find(self, kind: type[R]) -> R:
        return self.world.find(self.home, kind, self["id"])

    def query(self, name: str, default: str = "") -> str:
        return self.request.query_params.get(name, default)

    def matches(self, **values: object) -> bool:
        """Whether an item with these values passes the filters in the query."""
        return all(self.query(name) in ("", str(value)) for name, value in values.items())

    def number(self, name: str, default: int) -> int:
        text = self.query(name)
        return int(text) if text.isdecimal() and int(text) else default

    def parse(self, model: type[B]) -> B:
        try:
            return model.model_validate_json(self.body or b"{}")
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "json_invalid":
                raise Refused(400, "Problems parsing JSON") from None
            place = "/".join(map(str, first["loc"]))
            raise Refused(422, f"Invalid request.\n\nFor '{place}': {first['msg']}.") from None

    def page(self, items: Sequence[T], shape: Callable[[T], Json]) -> list[Json]:
        size, number = min(self.number("per_page", 30), 100), self.number("page", 1)
        last = -(-len(items) // size)
        before = {"prev": number - 1, "first": 1} if number > 1 else {}
        after = {"next": number + 1, "last": last} if number < last else {}
        self.link("page", before | after)
        return [shape(item) for item in items[(number - 1) * size : number * size]]

    def counted(self, key: str, items: Sequence[T], shape: Callable[[T], Json]) -> Json:
        return {"total_count": len(items), key: self.page(items, shape)}

    def link(self, parameter: str, values: dict[str, int]) -> None:
        url = self.request.url.include_query_params
        if links := [f'<{url(**{parameter: to})}>; rel="{rel}"' for rel, to in values.items()]:
            self.headers["link"] = ", ".join(links)

    def require(self, home: Repository, needs: str) -> None:
        """`needs` reads like `issues=write; pull_requests=write`, where either will do."""
        options = re.findall(r"(\w+)=(\w+)", needs)
        if not any(access.allows(self.credential, home, *option) for option in options):
            accepted = {"x-accepted-github-permissions": needs}
            raise Refused(403, "Resource not accessible by integration", headers=accepted)
        if home.archived and "write" in needs:
            raise Refused(403, "Repository was archived so is read-only.")


Handler = Callable[[Call], Awaitable[Any]]


class Endpoints:
    def __init__(self) -> None:
        self.routes: list[Route] = []

    def __call__(self, line: str, needs: str, status: int = 200) -> Callable[[Handler], Handler]:
        """`~` stands for a repository, and then `needs` names permissions. Elsewhere it is
        `app`, `installation`, `user` or `anyone`."""
        method, path = line.replace("{id}", "{id:int}").replace("{number}", "{number:int}").split()
        homes = ("/repos/{owner}/{repo}", "/repositories/{repository_id:int}")

        def register(handler: Handler) -> Handler:
            for each in dict.fromkeys(path.replace("~", home) for home in homes):
                full = "/api/graphql" if each == "/graphql" else PREFIX + each
                serve = partial(_serve, handler, needs, status)
                self.routes.append(Route(full, serve, methods=[method]))
            return handler

        return register


async def _serve(handler: Handler, needs: str, status: int, request: Request) -> Response:
    call = Call(request.app.state.world, request, await request.body(), status)
    limits, caller = call.world.limits, 0
    try:
        _identify(call, needs)
        if call.credential:
            caller = (call.credential.installation or call.credential.user).id
            query = request.url.path.endswith("/graphql") and b"mutation" not in call.body
            limits.admit(caller, write=request.method != "GET" and not query)
        if "=" in needs:
            _locate(call)
            call.require(call.home, needs)
        result = await handler(call)
    except Refused as refusal:
        call.status, result = refusal.status, refusal.body
        call.headers |= refusal.headers or {}
    content = b"" if result is None else shapes.encode(result)
    if request.method == "GET" and call.status == 200:
        # GitHub's ETags differ between tokens, and its answers may be cached for a minute.
        seen = hashlib.sha256(content + request.headers.get("authorization", "").encode())
        call.headers["etag"] = f'W/"{seen.hexdigest()}"'
        call.headers["cache-control"] = "private, max-age=60, s-maxage=60"
        call.headers["vary"] = "Accept, Authorization"
        if request.headers.get("if-none-match") == call.headers["etag"]:
            call.status, content = 304, b""
    quota = limits.charge(caller, int(call.status != 304)) if caller else {}
    kind = "application/json; charset=utf-8" if content else None
    return Response(content, call.status, quota | call.headers, kind)


def _identify(call: Call, needs: str) -> None:
    headers = call.request.headers
    if not headers.get("user-agent"):
        raise Refused(403, "Please make sure your request has a User-Agent header")
    if (version := headers.get("x-github-api-version", VERSIONS[0])) not in VERSIONS:
        raise Refused(400, f"API version {version} is not supported.")
    authorization = headers.get("authorization", "")
    if needs == "app":
        return access.verify_app(call.world, authorization)
    if authorization:
        text = re.sub(r"(?i)^(bearer|token) ", "", authorization)
        call.credential = access.token(call.world, text)
    if needs == "anyone" or needs.endswith("=read"):
        return None
    if (call.token.installation is None) != (needs == "user"):
        raise Refused(403, "Resource not accessible by integration")
    return None


def _locate(call: Call) -> None:
    if "repository_id" in call.request.path_params:
        call.repository = found(call.world.repositories.get(call["repository_id"]))
        return
    name = f"{call['owner']}/{call['repo']}"
    call.repository = home = call.world.repository(name)
    if home.full_name.lower() != name.lower():
        call.require(home, "metadata=read")
        moved = str(call.request.url).replace(f"/repos/{name}", f"/repositories/{home.id}", 1)
        status = 301 if call.request.method == "GET" else 307
        raise Refused(status, "Moved Permanently", headers={"location": moved})
