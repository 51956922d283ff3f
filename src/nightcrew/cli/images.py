"""`nightcrew images`: sandbox images, ahead of the first job that needs them."""

import asyncio
from collections.abc import Sequence

import click

from nightcrew.cli.terminal import say
from nightcrew.domain.environment import Environment, Toolchain
from nightcrew.domain.events import Event
from nightcrew.repo.stacks.catalog import STACKS, parse_toolchain
from nightcrew.sandbox.sandboxes import Sandboxes
from nightcrew.settings import Settings, environment, load_settings


@click.group("images")
def command() -> None:
    """Manage sandbox images."""


@command.command()
@click.argument("stacks", metavar="[STACK]...", nargs=-1)
def build(stacks: Sequence[str]) -> None:
    """Build the images of these stacks, or of all seven.

    A stack may carry a version, as in node@20. Join two with + for a repository that has both.
    """
    try:
        wanted = {name: tuple(map(parse_toolchain, name.split("+"))) for name in stacks or STACKS}
    except ValueError as error:
        raise click.UsageError(f"STACK {error}") from None
    asyncio.run(_build(load_settings(environment()), wanted))


async def _build(settings: Settings, wanted: dict[str, tuple[Toolchain, ...]]) -> None:
    async with Sandboxes(settings) as sandboxes:
        images = await sandboxes.images()
        for name, toolchains in wanted.items():
            image = await images.ensure(Environment(toolchains=toolchains), show_progress)
            click.echo(f"{name}: ready ({image.removeprefix('sha256:')[:12]})")


async def show_progress(event: Event) -> None:
    say(event.text, dim=True)
