"""Registering the App, and installing it."""

import re
import secrets
from collections.abc import Sequence

from nightcrew.demo.standin import shapes
from nightcrew.demo.standin.state import App, Installation, Json, Repository, User
from nightcrew.demo.standin.webhooks import send
from nightcrew.demo.standin.world import World


def register(world: World, manifest: Json, owner: User) -> App:
    name = manifest.get("name", "App")
    slug = re.sub(r"\W+", "-", name.lower()).strip("-")
    bot, keys = world.user(f"{slug}[bot]", "Bot"), (secrets.token_hex(20), secrets.token_hex(20))
    world.registered = App(name, slug, owner, bot, manifest, *keys, id=424242)
    return world.registered


def install(world: World, account: User, homes: Sequence[Repository], by: User) -> Installation:
    existing = next((it for it in world.installations.values() if it.account is account), None)
    granted = dict(world.app.manifest.get("default_permissions", {}))
    installation = existing or Installation(account, granted)
    world.installations[installation.id] = installation
    for home in homes:
        home.installation = installation
    if existing:
        tell_of_selection(world, installation, "added", homes, by)
    else:
        tell_of_installation(world, installation, "created", by)
    return installation


def tell_of_installation(world: World, it: Installation, action: str, by: User) -> None:
    homes = [home for home in world.repositories.values() if home.installation is it]
    listed = {"repositories": [shapes.repository_name(home) for home in homes]}
    about = {"installation": shapes.installation(it, world.app)}
    send(world, f"installation.{action}", by, about | listed)


def tell_of_selection(
    world: World, it: Installation, action: str, homes: Sequence[Repository], by: User
) -> None:
    payload: Json = {
        "installation": shapes.installation(it, world.app),
        "repository_selection": "selected",
        "requester": None,
        "repositories_added": [],
        "repositories_removed": [],
    }
    payload[f"repositories_{action}"] = [shapes.repository_name(home) for home in homes]
    send(world, f"installation_repositories.{action}", by, payload)
