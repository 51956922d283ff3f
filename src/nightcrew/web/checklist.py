"""The last page of set-up: is everything that a job needs in place?"""

import asyncio
from collections.abc import Awaitable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.github.app import GitHubApp
from nightcrew.github.manifest import shipped_manifest
from nightcrew.settings import Settings
from nightcrew.web.model_choice import model_problem
from nightcrew.web.site import Site

DELIVERIES_WINDOW = timedelta(hours=1)
_LEVELS = ("", "read", "write", "admin")


class Item(NamedTuple):
    state: Literal["passed", "waiting", "failed"]
    detail: str
    url: str = ""  # where to mend it


async def checklist(site: Site, settings: Settings) -> dict[str, Item]:
    app = await site.github()
    checks = {
        "Permissions": _permissions(app),
        "Webhook": _webhook(app, settings),
        "Docker": _docker(site),
        "Model": _model(site, settings),
    }
    return dict(zip(checks, await asyncio.gather(*map(_outcome, checks.values())), strict=True))


async def _outcome(check: Awaitable[Item]) -> Item:
    try:
        return await check
    except (Halt, Temporary) as error:
        return Item("failed", error.detail)


async def _permissions(app: GitHubApp) -> Item:
    installations = await app.installations()
    if not installations:
        return Item("waiting", "Install the App on the repositories where it should work.")
    for installation in installations:
        account, held = installation.account.name, installation.permissions
        if installation.suspended_at:
            return Item("failed", f"The App is suspended on {account}.", installation.html_url)
        lacking = [
            f"`{name}: {level}`"
            for name, level in shipped_manifest()["default_permissions"].items()
            if held.get(name, "") not in _LEVELS[_LEVELS.index(level) :]
        ]
        if lacking:
            detail = f"On {account}, the App lacks {', '.join(lacking)}."
            return Item("failed", detail, installation.html_url)
    accounts = ", ".join(installation.account.name for installation in installations)
    return Item("passed", f"Installed on {accounts}, with every permission that it needs.")


async def _webhook(app: GitHubApp, settings: Settings) -> Item:
    """GitHub's own log tells of deliveries that never arrived, which the receiver cannot."""
    if settings.github_webhook_secret is None:
        return Item("failed", "Give the App a secret, and set `NIGHTCREW_GITHUB_WEBHOOK_SECRET`.")
    for delivery in await app.deliveries(datetime.now(UTC) - DELIVERIES_WINDOW):
        if 200 <= delivery.status_code < 300:
            return Item("passed", f"GitHub delivered an event (`{delivery.event}`).")
        if delivery.event != "ping":  # that one is sent before the secret has reached us
            cause = f"status {delivery.status_code}" if delivery.status_code else "no answer"
            detail = f"GitHub got {cause} from `{settings.public_url}/webhook`."
            return Item("failed", f"{detail} Mend the address, then edit any issue to try again.")
    return Item("waiting", "Installing the App, or editing an issue, sends the first one.")


async def _docker(site: Site) -> Item:
    workers = await site.store.workers.alive()
    if not workers:
        return Item("waiting", "No worker is running. `nightcrew serve` starts one.")
    for worker in workers:
        if worker.engine_problem:
            return Item("failed", f"On {worker.host}: {worker.engine_problem}")
    return Item("passed", f"Docker answers on {', '.join(sorted({w.host for w in workers}))}.")


async def _model(site: Site, settings: Settings) -> Item:
    if problem := await model_problem(site, settings):
        return Item("failed", problem)
    return Item("passed", f"`{settings.model}` answered.")
