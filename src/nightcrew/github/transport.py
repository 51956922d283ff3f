"""The one connection to GitHub, and the only module that knows githubkit and its exceptions."""

from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import httpx
import orjson
from githubkit import GitHubCore, UnauthAuthStrategy
from githubkit.exception import RateLimitExceeded, RequestError, RequestFailed

from nightcrew.domain.errors import Temporary
from nightcrew.github.errors import GitHubError

API_VERSION = "2022-11-28"  # Enterprise Server before 3.21 refuses the newer one
TIMEOUT = httpx.Timeout(30, connect=10)
RATE_LIMIT_WAIT_SECONDS = 60  # what GitHub asks for when it names no time
CACHE_BYTES = 16 * 2**20


class RateLimited(Temporary):
    def __init__(self, seconds: float) -> None:
        super().__init__("GitHub's rate limit was reached.", retry_after_seconds=max(seconds, 1))


@dataclass(frozen=True)
class Call:
    method: str
    url: str
    params: Mapping[str, str | int] | None = None
    body: object = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    content: bytes
    links: Mapping[str | None, str]
    etag: str | None
    quota_left: float  # the share of the primary rate limit that is unused


class _Core(GitHubCore[UnauthAuthStrategy]):
    """githubkit keeps its client in a context variable, so most tasks would each open their own."""

    client: httpx.AsyncClient

    async def open(self) -> None:
        self.client = await self._create_async_client()

    @asynccontextmanager
    async def get_async_client(self) -> AsyncGenerator[httpx.AsyncClient, None]:
        yield self.client


class Transport:
    def __init__(self, api_url: str) -> None:
        # githubkit would repeat a POST that may have taken effect, and its cache has no bound.
        self._core = _Core(
            base_url=api_url,
            user_agent="Nightcrew",
            timeout=TIMEOUT,
            auto_retry=False,
            http_cache=False,
        )
        self.graphql_url = api_url.removesuffix("/v3") + "/graphql"
        self._cache: OrderedDict[str, Reply] = OrderedDict()
        self._cached_bytes = 0

    async def open(self) -> None:
        await self._core.open()

    async def close(self) -> None:
        await self._core.client.aclose()

    async def send(self, call: Call, token: str | None) -> Reply:
        """Make one request. A repeated GET is conditional, which costs no quota if unchanged."""
        # GitHub checks the token before it answers 304, so tokens can share the cache.
        key = repr(call) if call.method == "GET" else None
        known = self._cache.get(key) if key else None
        condition = {"If-None-Match": known.etag} if known and known.etag else {}
        response = await self._request(call, token, condition)
        if known and response.status_code == httpx.codes.NOT_MODIFIED:
            reply = _reply(response, known.content, known.links)
        else:
            reply = _reply(response, response.content, {})
        if key and reply.etag:
            self._keep(key, reply)
        return reply

    @asynccontextmanager
    async def download(
        self, url: str, token: str | None = None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """Stream a body. The token does not follow a redirect to another host."""
        response = await self._request(Call("GET", url), token, {}, stream=True)
        try:
            yield response.aiter_bytes()
        except httpx.HTTPError as error:
            raise _unreachable(error) from None
        finally:
            await response.aclose()

    async def _request(
        self, call: Call, token: str | None, extra: Mapping[str, str], *, stream: bool = False
    ) -> httpx.Response:
        headers = {"X-GitHub-Api-Version": API_VERSION, **call.headers, **extra}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        try:
            answer = await self._core.arequest(
                call.method,
                call.url,
                params=call.params,
                json=call.body,
                headers=headers,
                stream=stream,
            )
        except RateLimitExceeded as error:
            raise RateLimited(error.retry_after.total_seconds()) from None
        except RequestFailed as error:
            raise _refusal(error.response.raw_response) from None
        except RequestError as error:
            raise _unreachable(error.exc) from None
        response = answer.raw_response
        if response.request.method != call.method:
            # A 301 turns a POST into a GET, whose success would hide that nothing was written.
            raise Temporary("The repository has moved.")
        return response

    def _keep(self, key: str, reply: Reply) -> None:
        if old := self._cache.pop(key, None):
            self._cached_bytes -= len(key) + len(old.content)
        self._cache[key] = reply
        self._cached_bytes += len(key) + len(reply.content)
        while self._cached_bytes > CACHE_BYTES:
            key, old = self._cache.popitem(last=False)
            self._cached_bytes -= len(key) + len(old.content)


def _reply(response: httpx.Response, content: bytes, links: Mapping[str | None, str]) -> Reply:
    limit = int(response.headers.get("x-ratelimit-limit", 0))
    left = int(response.headers.get("x-ratelimit-remaining", limit))
    return Reply(
        content=content,
        links={rel: link["url"] for rel, link in response.links.items()} or links,
        etag=response.headers.get("etag"),
        quota_left=left / limit if limit else 1,
    )


def _unreachable(error: Exception) -> Temporary:
    return Temporary(f"GitHub could not be reached ({type(error).__name__}).")


def _refusal(response: httpx.Response) -> Exception:
    status = response.status_code
    if response.is_server_error:
        return Temporary(f"GitHub answered {status}.")
    message = _message(response)
    if status == 429 or (status in (403, 422) and _too_fast(message)):
        return RateLimited(RATE_LIMIT_WAIT_SECONDS)
    needed = response.headers.get("x-accepted-github-permissions")
    if needed and "not accessible by integration" in message:
        message = f"The App lacks the permission {needed}. Grant it in the App's settings."
    return GitHubError(status, message)


def _too_fast(message: str) -> bool:
    return "rate limit" in message or "submitted too quickly" in message


def _message(response: httpx.Response) -> str:
    try:
        body: Any = orjson.loads(response.content)
        parts = [body["message"], *map(_problem, body.get("errors") or ())]
    except (ValueError, KeyError, TypeError):
        return response.reason_phrase
    return "; ".join(map(str, parts))


def _problem(error: str | dict[str, Any]) -> str:
    if isinstance(error, str):
        return error
    return error.get("message") or f"{error.get('field')}: {error.get('code')}"
