"""What a load balancer and Prometheus ask."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from nightcrew.domain.errors import Temporary
from nightcrew.store.queue import Lane
from nightcrew.web.site import site_of


async def health(request: Request) -> Response:
    site = site_of(request)
    parts = {"database": site.store.settings.values, "redis": lambda: site.queue.length(Lane.SHORT)}
    report = {}
    for name, ask in parts.items():
        try:
            await ask()
            report[name] = "ok"
        except Temporary:  # anyone may ask, and the cause names hosts
            report[name] = "down"
    healthy = "down" not in report.values()
    return JSONResponse({"status": "ok" if healthy else "down", **report}, 200 if healthy else 503)


routes = [Route("/healthz", health)]
