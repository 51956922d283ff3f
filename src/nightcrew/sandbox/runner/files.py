"""Reads, writes and removes files, within the repository and the scratch folder."""

from __future__ import annotations

import contextlib
import os
import stat
from typing import BinaryIO, Iterator

from .layout import SCRATCH, WORKSPACE, Refused
from .link import WINDOW_BYTES, Stream


async def read(stream: Stream, path: str, limit_bytes: int) -> dict[str, object]:
    with _explained(path), _regular(path, _resolve(path, path), os.O_RDONLY) as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit_bytes:
            raise Refused(f"{path} has {size:,} bytes, over the limit of {limit_bytes:,}.")
        while data := file.read(min(size, WINDOW_BYTES)):
            size -= len(data)
            await stream.write(data)
    return {}


async def write(stream: Stream, path: str) -> dict[str, object]:
    chunks = []
    while data := await stream.read():  # all of it first: a cancelled write changes nothing
        chunks.append(data)
    with _explained(path):
        real = _resolve(path, path)
        os.makedirs(os.path.dirname(real), exist_ok=True)
        with _regular(path, real, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as file:
            file.writelines(chunks)
    return {}


async def remove(_stream: Stream, path: str) -> dict[str, object]:
    folder, name = os.path.split(path)
    with _explained(path):
        os.remove(os.path.join(_resolve(path, folder), name))  # a link goes, not its target
    return {}


def _resolve(asked: str, path: str) -> str:
    real = os.path.realpath(os.path.join(WORKSPACE, path))
    if not (real + "/").startswith((WORKSPACE + "/", SCRATCH + "/")):
        raise Refused(f"{asked} is outside the repository and {SCRATCH}.")
    return real


def _regular(asked: str, real: str, flags: int) -> BinaryIO:
    descriptor = os.open(real, flags | os.O_NONBLOCK, 0o666)  # opening a FIFO would block
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise Refused(f"{asked} is {'a directory' if stat.S_ISDIR(mode) else 'not a plain file'}.")
    return open(descriptor, "wb") if flags & os.O_WRONLY else open(descriptor, "rb")


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Refused(f"{path} does not exist.") from None
    except OSError as error:
        raise Refused(f"{path}: {error.strerror}.") from None
    except ValueError:
        raise Refused(f"{path!r} is not a valid path.") from None
