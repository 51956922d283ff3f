"""Many calls over one pipe. Both ends use this module, and the worker's end trusts no byte.

Only the worker opens a stream. Each side then sends data as far as the other has given credit,
so a slow reader holds up its own stream alone, and buffers stay bounded.
"""

from __future__ import annotations

import asyncio
import struct
from typing import Callable, Protocol

HEADER = struct.Struct(">BII")  # kind, stream, size of the payload
OPEN, DATA, CREDIT, END, CANCEL = range(5)
WINDOW_BYTES = 256 * 1024
CHUNK_BYTES = 64 * 1024
MAX_REQUEST_BYTES = 16 * 1024 * 1024
MAX_STRAYS = 50_000  # frames for a closed stream can be in flight, but not without end


class Violation(Exception):
    """The other end broke the protocol."""


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...
    async def drain(self) -> None: ...


class Stream:
    def __init__(self, link: Link, number: int) -> None:
        self._link = link
        self._number = number
        self._buffer = bytearray()
        self._credit = WINDOW_BYTES
        self._owed = 0  # bytes that were read here and not yet credited to the sender
        self._changed = asyncio.Event()
        self.ending: bytes | None = None  # what the other end said as it ended
        self.on_cancel: Callable[[], object] = lambda: None

    async def read(self) -> bytes:
        """Whatever has arrived, or nothing once the other end has ended."""
        await self._until(lambda: bool(self._buffer))
        data = bytes(self._buffer)
        self._buffer.clear()
        self._owed += len(data)
        if self._owed >= CHUNK_BYTES and self.open:
            self._link.send(CREDIT, self._number, self._owed.to_bytes(4, "big"))
            self._owed = 0
        return data

    async def write(self, data: bytes) -> None:
        """Send data, or drop it if the call is over."""
        rest = memoryview(data)
        while rest:
            await self._until(lambda: self._credit > 0, writing=True)
            if not self.open:
                return
            size = min(len(rest), self._credit, CHUNK_BYTES)
            self._credit -= size
            self._link.send(DATA, self._number, rest[:size].tobytes())
            rest = rest[size:]
            await self._link.drain()

    def end(self, ending: bytes = b"") -> None:
        """Send no more. From the runner this is the reply, and finishes the call."""
        if self.open:
            self._link.send(END, self._number, ending)
            if self._link.serving:
                self._forget()

    def cancel(self) -> None:
        if self.open:
            self._link.send(CANCEL, self._number, b"")
            self._forget()

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == DATA and payload and self.ending is None:
            self._buffer += payload
            if len(self._buffer) + self._owed > WINDOW_BYTES:
                raise Violation("data without credit")
        elif kind == CREDIT and len(payload) == 4:
            amount = int.from_bytes(payload, "big")
            self._credit += amount
            if amount < CHUNK_BYTES or self._credit > WINDOW_BYTES:
                raise Violation("credit that is not due")
        elif kind == END:
            self.ending = payload
            if not self._link.serving:
                self._forget()
        elif kind == CANCEL and self._link.serving:
            self._forget()
            self.on_cancel()
        else:
            raise Violation(f"a malformed frame of kind {kind}")
        self.wake()

    def wake(self) -> None:
        self._changed.set()

    @property
    def open(self) -> bool:
        return self._number in self._link.streams

    def _forget(self) -> None:
        del self._link.streams[self._number]
        self.wake()

    async def _until(self, ready: Callable[[], bool], *, writing: bool = False) -> None:
        while not ready() and self.open and (writing or self.ending is None):
            self._changed.clear()
            await self._changed.wait()
        if self.ending is None:
            self._link.check()


class Link:
    """One end of the pipe. The runner's end gives `serve`, which gets each new request."""

    def __init__(
        self, writer: Writer, serve: Callable[[Stream, bytes], None] | None = None
    ) -> None:
        self._writer = writer
        self._serve = serve
        self._pending = bytearray()
        self._opened = 0
        self._strays = 0
        self.serving = serve is not None
        self.streams: dict[int, Stream] = {}
        self.failure: Exception | None = None

    async def open(self, request: bytes) -> Stream:
        await self.drain()
        self._opened += 1
        self._strays = 0
        stream = self.streams[self._opened] = Stream(self, self._opened)
        self.send(OPEN, self._opened, request)
        return stream

    def feed(self, data: bytes) -> None:
        """Take bytes from the other end, cut anywhere."""
        self._pending += data
        while len(self._pending) >= HEADER.size:
            kind, number, size = HEADER.unpack_from(self._pending)
            if size > (MAX_REQUEST_BYTES if self.serving else CHUNK_BYTES):
                raise Violation(f"a frame of {size} bytes")
            end = HEADER.size + size
            if len(self._pending) < end:
                return
            payload = bytes(self._pending[HEADER.size : end])
            del self._pending[:end]
            self._dispatch(kind, number, payload)

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if kind == OPEN and self._serve:
            self.streams[number] = Stream(self, number)
            self._serve(self.streams[number], payload)
        elif number in self.streams:
            self.streams[number].receive(kind, payload)
        elif not self.serving:
            self._strays += 1
            if not 0 < number <= self._opened or self._strays > MAX_STRAYS:
                raise Violation("frames that belong to no call")

    def send(self, kind: int, number: int, payload: bytes) -> None:
        self._writer.write(HEADER.pack(kind, number, len(payload)) + payload)

    async def drain(self) -> None:
        await self._writer.drain()
        self.check()

    def check(self) -> None:
        if self.failure:
            raise self.failure

    def fail(self, failure: Exception) -> None:
        """Make every call, now and later, raise the first cause that was given."""
        self.failure = self.failure or failure
        for stream in self.streams.values():
            stream.wake()
        self.streams.clear()
