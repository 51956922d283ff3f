"""The sandbox's side of one proxy connection: HTTP/1.1, first in the clear and then inside TLS."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress

import h11

from nightcrew.sandbox.gateway import messages
from nightcrew.sandbox.gateway.messages import Refusal, Response

HEADER_BYTES = 32 << 10
PATIENCE_SECONDS = 300
_CHUNK_BYTES = 16 << 10


class Connection:
    """Raises `Refusal` for a bad request, and `OSError` when no more can be said."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        count: Callable[[int], None],
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._count = count
        self._http = h11.Connection(h11.SERVER, HEADER_BYTES)
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()

    async def next_request(self) -> h11.Request | None:
        if self._http.our_state is not h11.IDLE:
            if (self._http.our_state, self._http.their_state) != (h11.DONE, h11.DONE):
                return None
            self._http.start_next_cycle()
        async with asyncio.timeout(PATIENCE_SECONDS):
            event = await self._next_event()
        return event if isinstance(event, h11.Request) else None

    async def read_body(self, limit: int, refusal: Refusal) -> bytes:
        if limit and self._http.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        async with asyncio.timeout(PATIENCE_SECONDS):
            while isinstance(event := await self._next_event(), h11.Data):
                body += event.data
                if len(body) > limit:
                    raise refusal
        return bytes(body)

    def open_tunnel(self, context: ssl.SSLContext | None) -> None:
        """Accept a CONNECT. Memory buffers let TLS run on any stream, a socket or not."""
        self._send(h11.Response(status_code=200, headers=[], reason="Connection established"))
        early, _ = self._http.trailing_data
        self._http = h11.Connection(h11.SERVER, HEADER_BYTES)
        if context:
            self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
            self._incoming.write(early)
        elif early:
            self._http.receive_data(early)

    async def respond(self, response: Response, *, head_only: bool = False) -> None:
        body, headers = response.body, response.headers
        if isinstance(body, bytes):
            headers = [*headers, ("content-length", str(len(body)))]
        reason, raw = response.reason.encode(), messages.encoded(headers)
        self._send(h11.Response(status_code=response.status, headers=raw, reason=reason))
        if isinstance(body, bytes):
            await self._send_data(b"" if head_only else body)
        else:
            try:
                async for chunk in body:
                    await self._send_data(b"" if head_only else chunk)
            finally:
                if isinstance(body, AsyncGenerator):
                    await body.aclose()
        self._send(h11.EndOfMessage())

    async def refuse(self, refusal: Refusal) -> None:
        """Answer, then hear the client out: closing on unread data would lose the answer."""
        with suppress(OSError):
            await self.respond(refusal.response)
            if self._http.their_state in (h11.SEND_BODY, h11.ERROR):
                async with asyncio.timeout(2):
                    while await self._reader.read(_CHUNK_BYTES):
                        pass

    def close(self) -> None:
        if self._tls and self._http.our_state is not h11.SEND_BODY:
            with suppress(ssl.SSLError):  # raised because the client has not answered yet
                self._tls.unwrap()
            self._write(self._outgoing.read())
        self._writer.close()

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._receive())
        except h11.RemoteProtocolError as error:
            raise Refusal("the request is not valid HTTP/1.1.", error.error_status_hint) from None
        return event

    async def _receive(self) -> bytes:
        while self._tls:
            try:
                return self._tls.read(_CHUNK_BYTES)
            except ssl.SSLWantReadError:
                self._write(self._outgoing.read())
                await self._writer.drain()
            if not (data := await self._read()):
                return b""
            self._incoming.write(data)
        return await self._read()

    async def _read(self) -> bytes:
        await asyncio.sleep(0)  # a flood of buffered requests must not keep the loop to itself
        data = await self._reader.read(_CHUNK_BYTES)
        self._count(len(data))
        return data

    async def _send_data(self, data: bytes) -> None:
        if data:
            self._send(h11.Data(data))
        async with asyncio.timeout(PATIENCE_SECONDS):
            await self._writer.drain()

    def _send(self, event: h11.Event) -> None:
        try:
            data = self._http.send(event) or b""
        except h11.LocalProtocolError as error:
            raise ConnectionError(str(error)) from None
        if self._tls and data:
            self._tls.write(data)
            data = self._outgoing.read()
        self._write(data)

    def _write(self, data: bytes) -> None:
        if data and not self._writer.is_closing():
            self._count(len(data))
            self._writer.write(data)
