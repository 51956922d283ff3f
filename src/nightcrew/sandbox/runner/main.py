"""Serves the worker's calls on stdin and stdout, until stdin closes."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import faulthandler
import json
import os
import signal
import socket
import traceback
from typing import Any, Awaitable, Callable, Dict

from . import changes, checkout, commands, files, processes
from .git import save
from .layout import PROXY_PORT, SCRATCH, STARTED, WORKSPACE, Refused
from .link import CHUNK_BYTES, WINDOW_BYTES, Link, Stream

PR_SET_DUMPABLE = 4
MAX_MESSAGE = 4000
Reply = Dict[str, object]

TASKS: dict[str, Callable[..., None]] = {
    task.__name__: task
    for task in (
        checkout.seed,
        checkout.adopt_history,
        checkout.receive,
        checkout.switch,
        checkout.add_submodule,
        checkout.add_large_file,
        checkout.point,
        checkout.settle,
        changes.capture,
    )
}


class Runner:
    def __init__(self) -> None:
        self._link = Link(self, self._begin)
        self._listener = socket.create_server(("127.0.0.1", PROXY_PORT), backlog=1024)
        self._listener.setblocking(False)
        self._calls: set[asyncio.Future[None]] = set()
        self._handlers: dict[str, Callable[..., Awaitable[Reply]]] = {
            "run": commands.run,
            "read": files.read,
            "write": files.write,
            "remove": files.remove,
            "ping": self._ping,
            "stop": self._stop,
            "spawn": self._spawn,
            "task": self._task,
            "accept": self._accept,
        }

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGCHLD, processes.reap)
        loop.add_reader(0, self._read)
        await commands.watch_free_space()

    def write(self, data: bytes) -> None:
        while data:  # blocking is safe: credit means that the worker has room for it
            data = data[os.write(1, data) :]

    async def drain(self) -> None:
        pass

    def _read(self) -> None:
        if data := os.read(0, WINDOW_BYTES):
            self._link.feed(data)
        else:
            os._exit(0)  # the worker is gone, and the container goes with its PID 1

    def _begin(self, stream: Stream, request: bytes) -> None:
        call = asyncio.ensure_future(self._answer(stream, json.loads(request)))
        stream.on_cancel = call.cancel
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)

    async def _answer(self, stream: Stream, request: dict[str, Any]) -> None:
        try:
            reply = await self._handlers[request.pop("call")](stream, **request)
        except Refused as refusal:
            reply = {"refused": str(refusal)[:MAX_MESSAGE]}
        except Exception:  # noqa: BLE001 (one failed call must not end the sandbox)
            reply = {"crashed": traceback.format_exc()[-MAX_MESSAGE:]}
        stream.end(json.dumps(reply, ensure_ascii=False).encode(errors="replace"))

    async def _ping(self, _stream: Stream) -> Reply:
        return {}

    async def _stop(self, _stream: Stream, limit: str | None) -> Reply:
        commands.stop_all(limit)
        return {}

    async def _spawn(self, stream: Stream, argv: list[str], env: dict[str, str]) -> Reply:
        code, errors = await commands.converse(
            stream, lambda ends: processes.execute(argv, env, ends)
        )
        return {"exit_code": code, "errors": errors}

    async def _task(self, stream: Stream, name: str, **arguments: object) -> Reply:
        code, errors = await commands.converse(
            stream, lambda ends: processes.fork(lambda: TASKS[name](**arguments), ends)
        )
        if code == processes.REFUSED_STATUS:
            raise Refused(errors)
        return {"crashed": errors or f"{name} ended with status {code}"} if code else {}

    async def _accept(self, stream: Stream) -> Reply:
        """Carry the next connection to the proxy port. The worker decides how many there are."""
        loop = asyncio.get_running_loop()
        client, _ = await loop.sock_accept(self._listener)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reader, writer = await asyncio.open_connection(sock=client)

        async def upward() -> None:
            await stream.write(b"+")  # tells the worker that this call has its connection
            with contextlib.suppress(OSError):
                while data := await reader.read(CHUNK_BYTES):
                    await stream.write(data)

        async def downward() -> None:
            with contextlib.suppress(OSError):
                while data := await stream.read():
                    writer.write(data)
                    await writer.drain()

        both = [asyncio.ensure_future(upward()), asyncio.ensure_future(downward())]
        try:
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for direction in both:
                direction.cancel()
            writer.close()
        return {}


def main(lifetime_seconds: float) -> None:
    # Commands run as the same user. They may neither open this process's pipe nor trace it,
    # and the kernel drops any signal to PID 1 that has no handler.
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError("the runner could not protect itself")
    faulthandler.dump_traceback_later(lifetime_seconds, exit=True)
    os.chdir(WORKSPACE)
    os.makedirs(SCRATCH, exist_ok=True)
    save(STARTED, "started")

    async def serve() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # here, since asyncio sets a handler too
        await Runner().serve()

    asyncio.run(serve())
