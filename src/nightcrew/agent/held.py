"""Holds a context manager open in a task of its own."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TypeVar

import structlog

T = TypeVar("T")

log = structlog.get_logger()


@asynccontextmanager
async def held(manager: AbstractAsyncContextManager[T]) -> AsyncIterator[asyncio.Future[T]]:
    """Yield its value as a future, so that the caller need not wait for it to open.

    The caller's exceptions never pass through it, where a task group would wrap them.
    """
    value: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    released = asyncio.Event()

    async def hold() -> None:
        try:
            async with manager as opened:
                value.set_result(opened)
                await released.wait()
        except Exception as error:  # noqa: BLE001 - handed to whoever awaits the value
            if value.done():
                log.warning("could not close", error=repr(error))
            else:
                value.set_exception(error)
                value.exception()  # nobody may ever need it

    holder = asyncio.create_task(hold())
    try:
        yield value
    finally:
        released.set()
        if not value.done():
            holder.cancel()
        await asyncio.wait([holder])
