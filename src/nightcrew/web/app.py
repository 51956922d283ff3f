"""The web process: webhooks, set-up, the dashboard and the HTTP API."""

from starlette.applications import Starlette
from starlette.types import ASGIApp, Receive, Scope, Send

from nightcrew.store.queue import Queue
from nightcrew.store.store import Store
from nightcrew.web import monitoring
from nightcrew.web.receiver import Receiver
from nightcrew.web.site import GitHub, Site, TryModel


def create_app(store: Store, queue: Queue, github: GitHub, try_model: TryModel) -> ASGIApp:
    """`github` gives the App for the current settings. `try_model` raises if a model fails."""
    receiver = Receiver(_WebhookSecret(store).get, queue)
    rest = Starlette(routes=monitoring.routes)
    rest.state.site = Site(store, queue, github, try_model)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # Webhooks are nearly all of the traffic, so they skip routing and middleware.
        is_webhook = scope.get("method") == "POST" and scope["path"] == "/webhook"
        await (receiver if is_webhook else rest)(scope, receive, send)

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
