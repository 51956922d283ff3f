"""Makes the real requests, with the machine's trust store and proxy settings."""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import cache, lru_cache
from typing import NamedTuple, Self
from urllib.request import getproxies, proxy_bypass

import httpx

from nightcrew.sandbox.gateway import messages
from nightcrew.sandbox.gateway.messages import Refusal, Request, Response
from nightcrew.sandbox.gateway.rules import Rules, unlisted_address

IDLE_CONNECTIONS = 128
IDLE_SECONDS = 30
NAMES = 1024
NAME_SECONDS = 30

Address = tuple[str, int]
Resolver = Callable[[str, int], Awaitable[Sequence[Address]]]

_TIMEOUT: dict[str, object] = {"timeout": httpx.Timeout(300, connect=10).as_dict()}
_machine_trust = cache(ssl.create_default_context)


async def resolve(host: str, port: int) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [(str(entry[4][0]), port) for entry in found]


class _Peer(NamedTuple):
    host: str  # whose certificate was checked
    address: Address
    proxy: str | None


class Upstream:
    """Kept-alive connections for all the gateways of a process. No cookie or redirect is handled.

    Each connection is a transport of its own. One shared pool would reuse a connection for any
    name at its address, and httpx's pool takes quadratic time when an installer opens fifty.
    """

    def __init__(self, resolver: Resolver = resolve, trust: ssl.SSLContext | None = None) -> None:
        self._resolver = resolver
        self._trust = trust
        self._proxies = getproxies()
        self._names: dict[Address, tuple[float, list[_Peer]]] = {}
        self._idle: list[tuple[_Peer, httpx.AsyncHTTPTransport]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._idle:
            await self._idle.pop()[1].aclose()

    @asynccontextmanager
    async def send(self, request: Request, rules: Rules) -> AsyncIterator[Response]:
        peer, transport, answer = await self._reach(request, rules)
        try:
            headers = messages.end_to_end(messages.decoded(answer.headers.raw))
            yield Response(answer.status_code, headers, _body(answer), answer.reason_phrase)
        finally:
            await answer.aclose()  # closes the connection too, unless all of the body was read
            self._idle.append((peer, transport))
            if len(self._idle) > IDLE_CONNECTIONS:
                await self._idle.pop(0)[1].aclose()

    async def _reach(
        self, request: Request, rules: Rules
    ) -> tuple[_Peer, httpx.AsyncHTTPTransport, httpx.Response]:
        peers = await self._peers(request.host, request.port)
        allowed = [p for p in peers if not p.address[0] or rules.allows_address(p.address[0])]
        if not allowed:
            raise unlisted_address(request.host)
        problem = ""
        for peer in allowed:
            # A server may close a kept connection just as it is used, and reads can be repeated.
            for kept in dict.fromkeys([self._take_idle(peer), None]):
                transport = kept or await self._open(peer)
                try:
                    answer = await transport.handle_async_request(_outgoing(request, peer))
                except (httpx.TransportError, ssl.SSLError) as error:
                    # Protocol errors quote headers, which may hold a credential.
                    quoted = isinstance(error, httpx.ConnectError | httpx.ProxyError)
                    problem = str(error) if quoted else type(error).__name__
                    await transport.aclose()
                else:
                    peers.sort(key=lambda other: other != peer)  # what works is tried first
                    return peer, transport, answer
        raise Refusal(f"{request.host} could not be reached: {problem}", 502)

    async def _peers(self, host: str, port: int) -> list[_Peer]:
        expires, peers = self._names.get((host, port), (0, []))
        if time.monotonic() < expires:
            return peers
        proxy = self._proxies.get("https") or self._proxies.get("all")
        if proxy and proxy_bypass(host):
            proxy = None
        try:
            addresses = await self._resolver(host, port)
        except OSError:
            if not proxy:
                raise Refusal(f"{host} was not found in the DNS.", 502) from None
            addresses = [("", port)]  # behind a proxy, often only the proxy can resolve names
        fresh = [_Peer(host, address, proxy) for address in addresses]
        fresh.sort(key=lambda peer: peer not in peers[:1])
        if len(self._names) >= NAMES:
            self._names.clear()
        self._names[host, port] = (time.monotonic() + NAME_SECONDS, fresh)
        return fresh

    def _take_idle(self, peer: _Peer) -> httpx.AsyncHTTPTransport | None:
        for index in reversed(range(len(self._idle))):
            if self._idle[index][0] == peer:
                return self._idle.pop(index)[1]
        return None

    async def _open(self, peer: _Peer) -> httpx.AsyncHTTPTransport:
        self._trust = self._trust or await asyncio.to_thread(_machine_trust)
        proxy = peer.proxy and (peer.proxy if "://" in peer.proxy else f"http://{peer.proxy}")
        limits = httpx.Limits(max_connections=1, keepalive_expiry=IDLE_SECONDS)
        return httpx.AsyncHTTPTransport(verify=self._trust, proxy=proxy, limits=limits)


def _outgoing(request: Request, peer: _Peer) -> httpx.Request:
    target = request.target.encode()
    if peer.proxy:
        url, extensions = _origin(request.host, request.port).copy_with(raw_path=target), _TIMEOUT
    else:
        # The URL holds the address that was checked, so the name is not looked up a second time.
        url = _origin(*peer.address)
        extensions = {**_TIMEOUT, "sni_hostname": request.host, "target": target}
    headers, content = messages.encoded(request.headers), request.body or None
    return httpx.Request(
        request.method, url, headers=headers, content=content, extensions=extensions
    )


@lru_cache(NAMES)
def _origin(host: str, port: int) -> httpx.URL:
    return httpx.URL(scheme="https", host=host, port=port)


async def _body(answer: httpx.Response) -> AsyncIterator[bytes]:
    try:
        async for chunk in answer.aiter_raw():
            yield chunk
    except httpx.TransportError:
        raise ConnectionError("the server broke off") from None
