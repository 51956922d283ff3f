"""The web process: webhooks, set-up, the dashboard and the HTTP API."""

from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from nightcrew.store.queue import Queue
from nightcrew.store.store import Store
from nightcrew.web import api, errors, monitoring, setup, sign_in
from nightcrew.web.access import GitHub
from nightcrew.web.browser import with_safe_headers
from nightcrew.web.pages import configuration, costs, job, job_list, new_task, tokens, workers
from nightcrew.web.receiver import Receiver
from nightcrew.web.rendering import STATIC
from nightcrew.web.site import Site, TryModel

MOST_BODY_BYTES = 2**20


def create_app(store: Store, queue: Queue, github: GitHub, try_model: TryModel) -> ASGIApp:
    """`github` gives the App for the current settings. `try_model` raises if a model fails."""
    receiver = Receiver(_WebhookSecret(store).get, queue)
    rest = with_safe_headers(_routed(Site(store, queue, github, try_model)))

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Webhooks are nearly all of the traffic, so they skip routing and middleware.
        is_webhook = scope.get("method") == "POST" and scope["path"] == "/webhook"
        await (receiver if is_webhook else rest)(scope, receive, send)

    return app


def _routed(site: Site) -> Starlette:
    pages = (job_list, job, new_task, costs, configuration, workers, tokens)
    routes = [route for part in (*pages, api, monitoring, sign_in, setup) for route in part.routes]
    app = Starlette(
        routes=[*routes, Mount("/static", StaticFiles(directory=STATIC))],
        exception_handlers=errors.handlers,
        max_body_size=MOST_BODY_BYTES,
    )
    app.state.site = site
    return app


class _WebhookSecret:
    """Set-up gives the secret once, so SQL is asked only until it is known."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._secret: str | None = None

    async def get(self) -> str | None:
        if self._secret is None:
            found = (await self._store.settings.current()).github_webhook_secret
            self._secret = found.get_secret_value() if found else None
        return self._secret
