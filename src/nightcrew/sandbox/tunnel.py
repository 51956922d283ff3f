"""Carries the connections to a sandbox's proxy port from its pipe to its gateway."""

import asyncio
from contextlib import suppress
from typing import cast

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.sandbox.gateway.proxy import Gateway
from nightcrew.sandbox.pipe import Pipe
from nightcrew.sandbox.runner.link import Stream

MAX_CONNECTIONS = 128  # more wait in the sandbox, where they cost the worker nothing
LINGER_SECONDS = 300


async def carry_connections(pipe: Pipe, gateway: Gateway) -> None:
    """Serve until the pipe closes."""
    room = asyncio.Semaphore(MAX_CONNECTIONS)
    connections: set[asyncio.Task[None]] = set()
    try:
        with suppress(Temporary, Halt):
            while await room.acquire():
                stream = await pipe.open("accept")
                first = await stream.read()
                await asyncio.sleep(0 if first else 0.1)  # as when it is out of descriptors
                connection = asyncio.create_task(_carry(stream, first[1:], gateway))
                connections.add(connection)
                connection.add_done_callback(connections.discard)
                connection.add_done_callback(lambda _: room.release())
    finally:
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _carry(stream: Stream, first: bytes, gateway: Gateway) -> None:
    ends = _Ends(stream, first)
    try:
        await gateway.serve(cast(asyncio.StreamReader, ends), cast(asyncio.StreamWriter, ends))
        with suppress(OSError):
            async with asyncio.timeout(LINGER_SECONDS):
                await ends.drain()
                stream.end()  # the runner passes on what is left, and then ends the call
                while await ends.read(1 << 20):
                    pass
    finally:
        stream.cancel()


class _Ends:
    """As much of asyncio's reader and writer as the gateway uses, on one call."""

    def __init__(self, stream: Stream, first: bytes) -> None:
        self._stream = stream
        self._unread = first
        self._unsent = bytearray()

    async def read(self, size: int) -> bytes:
        await self.drain()
        with suppress(Temporary, Halt):
            self._unread = self._unread or await self._stream.read()
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def write(self, data: bytes) -> None:
        self._unsent += data

    async def drain(self) -> None:
        data = bytes(self._unsent)
        self._unsent.clear()
        with suppress(Temporary, Halt):
            await self._stream.write(data)
        if data and not self._stream.open:
            raise ConnectionResetError

    def is_closing(self) -> bool:
        return False  # a write must go on to fail in `drain`, or a download would run to its end

    def close(self) -> None:
        """`_carry` does that, once the last bytes have gone."""
