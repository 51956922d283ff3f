"""Requests and responses as the gateway and its routes see them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass

Headers = Sequence[tuple[str, str]]

# These describe one connection, so a proxy does not pass them on.
_HOP_BY_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "alt-svc"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection", "expect"),
}


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    port: int
    target: str  # the path and query, as they were sent
    headers: Headers = ()  # names in lower case
    body: bytes = b""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    def header(self, name: str) -> str | None:
        return next((value for key, value in self.headers if key == name), None)


@dataclass(frozen=True)
class Response:
    """A body that is a generator is always started, and closed however the exchange ends."""

    status: int
    headers: Headers = ()
    body: bytes | AsyncIterator[bytes] = b""
    reason: str = ""


Handler = Callable[[Request], Awaitable[Response]]


class Refusal(Exception):
    """The gateway answers in the server's place."""

    def __init__(self, message: str, status: int = 403) -> None:
        super().__init__(message)
        self.status = status

    @property
    def response(self) -> Response:
        # Some clients show only the status line and others only the body, so both say why.
        text = "Nightcrew: " + str(self).encode("unicode_escape").decode()[:1000]
        headers = [("content-type", "text/plain"), ("connection", "close")]
        return Response(self.status, headers, f"{text}\n".encode(), text)


def decoded(headers: Sequence[tuple[bytes, bytes]]) -> Headers:
    return [(name.decode().lower(), value.decode("latin-1")) for name, value in headers]


def encoded(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode("latin-1")) for name, value in headers]


def without(headers: Headers, *names: str) -> Headers:
    return [(name, value) for name, value in headers if name not in names]


def end_to_end(headers: Headers) -> Headers:
    chunked = any(name == "transfer-encoding" for name, _ in headers)
    return without(headers, *_HOP_BY_HOP, *["content-length"] * chunked)
