"""The limits that the worker holds a sandbox to, whatever its runner does."""

import asyncio
import time
from contextlib import suppress

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.domain.states import Reason
from nightcrew.sandbox.containers import Container
from nightcrew.sandbox.engine import MEGABYTE, Engine
from nightcrew.sandbox.pipe import Reply

FASTEST_MB_PER_SECOND = 2000
POLL_SHARE = 0.02  # the engine walks every written file, so a full sandbox is asked less often
GRACE_STOPS = 3


async def enforce_limits(container: Container, engine: Engine) -> None:
    resources = container.resources
    try:
        async with asyncio.timeout(resources.lifetime_minutes * 60):
            await _until_disk_abused(container, engine)
        detail = f"The sandbox kept writing past its disk limit of {resources.disk_mb:,} MB."
    except TimeoutError:
        detail = f"The sandbox reached its lifetime of {resources.lifetime_minutes:g} minutes."
    container.pipe.fail(Halt(Reason.RESOURCE_LIMIT, detail))
    await engine.remove(container.name)


async def _until_disk_abused(container: Container, engine: Engine) -> None:
    """Stop the commands of a sandbox that grows past its limit, and leave it a chance to tidy."""
    limit = container.resources.disk_mb * MEGABYTE
    interval = min(max(container.resources.disk_mb / FASTEST_MB_PER_SECOND, 0.25), 5)
    allowed, stops, pause = limit, 0, 0.0
    while stops <= GRACE_STOPS:
        await asyncio.sleep(max(interval, pause))
        with suppress(Temporary):
            asked = time.monotonic()
            size = await engine.written_bytes(container.name)
            pause = (time.monotonic() - asked) / POLL_SHARE
            if size <= limit:
                allowed, stops = limit, 0
            elif size > allowed:
                allowed, stops = size + limit // 20, stops + 1
                await container.pipe.call("stop", Reply, within_seconds=30, limit="disk")
