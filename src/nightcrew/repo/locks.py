"""Locks between tasks and processes. The kernel frees them when the holder dies."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path


def try_lock(path: Path, *, shared: bool = False) -> int | None:
    """A descriptor that holds the lock until it is closed, or None if the lock is taken."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


async def wait_for_lock(path: Path, *, shared: bool = False) -> int:
    while (descriptor := try_lock(path, shared=shared)) is None:  # noqa: ASYNC110
        await asyncio.sleep(0.02)  # a thread that is blocked in flock could not be cancelled
    return descriptor


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[int]:
    descriptor = await wait_for_lock(path)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
