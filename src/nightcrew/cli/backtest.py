"""`nightcrew backtest`: what to expect of the agent, from a repository's own history."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import click

from nightcrew.agent.models import choose_model
from nightcrew.backtest.backtest import Backtest
from nightcrew.backtest.replay import Replay
from nightcrew.backtest.report import Report, Stop
from nightcrew.cli.paths import FOLDER, repository_root
from nightcrew.cli.process import cancel_on_signals
from nightcrew.cli.run import FILE
from nightcrew.cli.scoreboard import scoreboard
from nightcrew.cli.terminal import following, say
from nightcrew.domain.errors import Halt, Temporary
from nightcrew.domain.events import Event
from nightcrew.domain.money import to_micros
from nightcrew.domain.request import Repository
from nightcrew.domain.states import Reason
from nightcrew.pipeline.local_forge import local_repository
from nightcrew.redact import redact
from nightcrew.repo.config import RepoConfig, load_config, parse_config
from nightcrew.repo.mirror import Remote
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Sandboxes
from nightcrew.settings import Settings, environment
from nightcrew.store.inbox import QueueFull
from nightcrew.store.store import open_store

INTERRUPTED_STATUS = 130


def _check_budget(_context: click.Context, _option: click.Parameter, usd: float) -> int:
    if not 0 < usd < float("inf"):
        raise click.BadParameter("it must be a number of dollars above 0.")
    return to_micros(usd)


@click.command("backtest", context_settings={"show_default": True})
@click.argument("path", type=FOLDER)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--model", "models", multiple=True, help="provider:name. Repeat it to compare.")
@click.option("--tasks", default=10, type=click.IntRange(1, 500), help="How many fixes to replay.")
@click.option("--budget", default=20.0, callback=_check_budget, help="In dollars, for all jobs.")
@click.option("--config", type=FILE, help="An agent.yml to use in place of HEAD's.")
@click.option("--dry-run", is_flag=True, help="Only find the tasks. This needs no model.")
@click.option("--verbose", is_flag=True, help="Show each job's steps.")
def command(
    path: Path,
    as_json: bool,
    models: tuple[str, ...],
    tasks: int,
    budget: int,
    config: Path | None,
    dry_run: bool,
    verbose: bool,
) -> None:
    """Replay past fixes of the repository at PATH, and report solve rate, cost and time.

    The agent gets a commit's message and its parent, and the commit's own tests judge the result.
    Nothing in PATH changes.
    """
    report = Report(str(repository_root(path)), budget)
    given = parse_config(config.read_bytes(), config.name) if config else None
    try:
        asyncio.run(_run(report, None if dry_run else models, tasks, given, verbose))
    except asyncio.CancelledError:
        report.stop(Stop.INTERRUPTED, "The backtest was interrupted.")
    except (Halt, Temporary, QueueFull) as fault:
        if not report.head:
            raise
        report.stop(Stop.FAULT, redact(str(fault)))
    say(scoreboard(report), err=as_json)
    if as_json:
        click.echo(json.dumps(report.record(), indent=2))
    if report.stopped is Stop.INTERRUPTED:
        raise click.exceptions.Exit(INTERRUPTED_STATUS)
    found = report.tasks if dry_run else any(score.judged for score in report.scores)
    raise click.exceptions.Exit(0 if found and report.stopped is not Stop.FAULT else 1)


async def _run(
    report: Report,
    models: Sequence[str] | None,
    count: int,
    config: RepoConfig | None,
    verbose: bool,
) -> None:
    cancel_on_signals()
    # An id of its own keeps the snapshots that go at the end apart from those of `nightcrew run`.
    local = local_repository(report.repository)
    repository = Repository(id=f"backtest-{local.id}", name=local.name)
    async with open_store(environment()) as store:
        settings = await store.settings.current()
        mirror = await Mirrors(settings.home / "mirrors").get(repository.id)
        if not (head := (await mirror.fetch(Remote(local.name), ["HEAD"])).get("HEAD")):
            raise Halt(Reason.REPOSITORY_ERROR, "The repository has no commits yet.")
        config = config or await load_config(mirror, head)
        if models is not None:
            report.models = tuple(dict.fromkeys(models)) or _default_model(settings, config)
        settings = await asyncio.to_thread(_for_models, settings, report.models)
        report.head = head
        async with Sandboxes(settings) as sandboxes:
            replay = Replay(store, sandboxes, repository, mirror, config)
            try:
                follow = partial(following, store) if verbose else lambda _: nullcontext()
                await Backtest(replay, report, _show, follow).run(head, count)
            finally:
                with suppress(Halt, Temporary):
                    await sandboxes.forget(repository.id)


def _default_model(settings: Settings, config: RepoConfig) -> tuple[str]:
    """The one that a job on this repository would get, within the operator's list."""
    return (choose_model(settings, config.model).name,)


def _for_models(settings: Settings, models: tuple[str, ...]) -> Settings:
    """With a fallback, one model's score could be another's work."""
    default = settings.model or next(iter(models), None)
    changes = {"model": default, "models": models, "fallback_model": None, "pool_size": 0}
    settings = settings.model_copy(update=changes)
    for model in models:
        choose_model(settings, model)
    return settings


async def _show(event: Event) -> None:
    say(event.text, dim=True)
