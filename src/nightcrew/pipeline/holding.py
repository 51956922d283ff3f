"""Runs work only for as long as this process holds the right to."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from nightcrew.domain.errors import Temporary
from nightcrew.store.fence import Superseded

T = TypeVar("T")


async def while_held(
    work: Coroutine[Any, Any, T], keep: Callable[[], Awaitable[bool]], every_seconds: float
) -> T:
    """Cancel `work` and raise `Superseded` as soon as `keep` answers no."""
    task = asyncio.create_task(work)
    try:
        while not (await asyncio.wait([task], timeout=every_seconds))[0]:
            # While the database is away nobody else can take over, and no write gets through.
            with suppress(Temporary):
                if not await keep() and not task.done():
                    raise Superseded
        return task.result()
    finally:
        if task.cancel():
            await asyncio.gather(task, return_exceptions=True)
