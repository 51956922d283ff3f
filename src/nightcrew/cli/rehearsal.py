"""The real receiver, Redis, worker, git and Docker, pointed at the stand-in for GitHub."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from starlette.types import ASGIApp, Receive, Scope, Send

from nightcrew.cli.wiring import Service, open_service
from nightcrew.demo.serving import serving
from nightcrew.demo.standin.server import StandIn
from nightcrew.web.sign_in import CALLBACK

# The stand-in has no rate limits, and its CI starts at once.
BRISK = {
    "NIGHTCREW_GITHUB_WRITE_INTERVAL_SECONDS": "0",
    "NIGHTCREW_CI_POLL_SECONDS": "1",
    "NIGHTCREW_CI_GRACE_SECONDS": "1",
    "NIGHTCREW_CI_SETTLE_SECONDS": "0.3",
}


@asynccontextmanager
async def rehearsal(github: StandIn, variables: Mapping[str, str]) -> AsyncIterator[Service]:
    app: asyncio.Future[ASGIApp] = asyncio.Future()

    async def web(scope: Scope, receive: Receive, send: Send) -> None:
        await (await app)(scope, receive, send)  # the settings need the address first

    async with (
        serving(web) as url,
        open_service(
            {**BRISK, **variables, **github.variables(), "NIGHTCREW_PUBLIC_URL": url}
        ) as service,
    ):
        app.set_result(service.web())
        github.webhook_url = f"{url}/webhook"
        github.app.manifest["callback_urls"] = [url + CALLBACK]
        worker = asyncio.create_task(service.work())
        try:
            yield service
        finally:
            worker.cancel()
            await asyncio.wait([worker])
            if not worker.cancelled():
                worker.result()
