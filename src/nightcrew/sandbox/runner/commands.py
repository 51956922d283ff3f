"""Runs a shell command, or a process whose input and output travel on a stream."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from typing import Callable, Mapping

from . import limits, processes
from .layout import Refused
from .link import CHUNK_BYTES, Stream
from .output import Output
from .processes import Child, Descriptors

MAX_ARGUMENT_BYTES = 100_000  # Linux takes 128 KiB in one argument
PIPE_READS = 16  # enough to empty the largest pipe
WATCH_SECONDS = 0.5

_running: set[Child] = set()


async def run(
    stream: Stream, command: str, env: Mapping[str, str], timeout_seconds: float, keep_bytes: int
) -> dict[str, object]:
    output = Output(keep_bytes)
    with contextlib.ExitStack() as stack:
        reading, writing = os.pipe()
        stack.callback(os.close, writing)
        stack.callback(output.close)
        stack.callback(_Drain(reading, output).finish)
        nothing = stack.enter_context(open(os.devnull, "rb"))  # noqa: ASYNC230
        argv = ["bash", "-c", _script(command, stack)]
        child = await _start(
            lambda ends: processes.execute(argv, env, ends), (nothing.fileno(), writing, writing)
        )
        timed_out = await _wait(child, timeout_seconds)
    text, omitted = output.summary()
    await stream.write(text)
    return {
        "exit_code": child.exit_code,
        "timed_out": timed_out,
        "killed_for": child.killed_for,
        "omitted_bytes": omitted,
        "log_path": output.log_path,
    }


async def converse(stream: Stream, start: Callable[[Descriptors], Child]) -> tuple[int, str]:
    """Join a process to the stream until it ends. Returns its exit code and its last errors."""
    (stdin, feeding), (reading, stdout), (complaints, stderr) = os.pipe(), os.pipe(), os.pipe()
    errors = Output(4000)
    with contextlib.ExitStack() as stack:
        stack.callback(errors.close)
        stack.callback(_Drain(complaints, errors).finish)
        sink = stack.enter_context(os.fdopen(feeding, "wb", 0))
        source = stack.enter_context(os.fdopen(reading, "rb", 0))
        os.set_blocking(feeding, False)
        os.set_blocking(reading, False)
        try:
            child = await _start(start, (stdin, stdout, stderr))
        finally:
            for descriptor in (stdin, stdout, stderr):
                os.close(descriptor)
        feeder = asyncio.ensure_future(_feed(stream, feeding))
        feeder.add_done_callback(lambda _: sink.close())
        try:
            while (data := source.read(CHUNK_BYTES)) != b"":
                if data:
                    await stream.write(data)
                elif child.exited.is_set():  # something that it left behind holds the pipe
                    break
                else:
                    await _ready(reading, WATCH_SECONDS)
            await child.exited.wait()
        finally:
            if not child.exited.is_set():
                child.kill()
            feeder.cancel()
            await asyncio.wait([feeder])
    return child.exit_code, errors.summary()[0].decode(errors="replace").strip()


def stop_all(limit: str | None) -> None:
    """End every process, so that the running commands report this limit."""
    for child in _running:
        child.killed_for = limit
    processes.kill_all()


async def watch_free_space() -> None:
    free = limits.free_bytes()
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        before, free = free, limits.free_bytes()
        if limits.filling_up(before, free):
            stop_all("disk")


async def _start(start: Callable[[Descriptors], Child], descriptors: Descriptors) -> Child:
    """Start a process, making room for it if earlier ones have used up the limit."""
    for _ in range(100):
        with contextlib.suppress(BlockingIOError):
            return start(descriptors)
        stop_all("processes")
        await asyncio.sleep(0.05)
    raise Refused("The sandbox has no room for another process.")


async def _wait(child: Child, timeout_seconds: float) -> bool:
    """Wait for a command within its limits, and say whether its time ran out."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout_seconds
    memory_kills, refused_forks = limits.memory_kills(), limits.refused_forks()
    _running.add(child)
    try:
        while not child.exited.is_set() and clock() < deadline:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(child.exited.wait(), min(WATCH_SECONDS, deadline - clock()))
            if limits.refused_forks() > refused_forks:
                child.killed_for = "processes"
                break
    finally:
        _running.remove(child)
        unfinished = not child.exited.is_set()
        if unfinished or child.killed_for:
            child.kill()
    await child.exited.wait()
    if limits.memory_kills() > memory_kills:
        child.killed_for = "memory"
    elif child.exit_code == 128 + signal.SIGXFSZ:
        child.killed_for = "disk"
    return unfinished and not child.killed_for


def _script(command: str, stack: contextlib.ExitStack) -> str:
    source = command.encode(errors="replace")
    if len(source) <= MAX_ARGUMENT_BYTES and b"\0" not in source:
        return os.fsdecode(source)
    path = f"/tmp/command-{os.urandom(8).hex()}"
    with open(path, "wb") as file:
        file.write(source)
    stack.callback(_remove, path)
    return f". {path}"


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(path)


class _Drain:
    """Reads a pipe to its end. A server that outlives its command writes on, into nothing."""

    def __init__(self, descriptor: int, output: Output) -> None:
        self._descriptor: int | None = descriptor
        self._output: Output | None = output
        os.set_blocking(descriptor, False)
        asyncio.get_running_loop().add_reader(descriptor, self._read)

    def finish(self) -> None:
        for _ in range(PIPE_READS):
            if not self._read():
                break
        self._output = None

    def _read(self) -> bool:
        if self._descriptor is None:
            return False
        try:
            data = os.read(self._descriptor, CHUNK_BYTES)
        except BlockingIOError:
            return False
        if not data:
            asyncio.get_running_loop().remove_reader(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None
        elif self._output:
            self._output.add(data)
        return bool(data)


async def _feed(stream: Stream, descriptor: int) -> None:
    while data := await stream.read():
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:
                await _ready(descriptor, WATCH_SECONDS, writing=True)
            except BrokenPipeError:
                break  # read on, so that the worker is never left waiting for credit


async def _ready(descriptor: int, seconds: float, *, writing: bool = False) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    (loop.add_writer if writing else loop.add_reader)(descriptor, ready.set)
    timer = loop.call_later(seconds, ready.set)
    try:
        await ready.wait()
    finally:
        timer.cancel()
        (loop.remove_writer if writing else loop.remove_reader)(descriptor)
