"""`nightcrew init`: show what was detected, try it, and write it down."""

import asyncio
import textwrap
from pathlib import Path

import click

from nightcrew.cli.images import show_progress
from nightcrew.cli.paths import FOLDER, repository_root
from nightcrew.cli.terminal import printable, say
from nightcrew.cli.trial import Trial, run_check
from nightcrew.domain.environment import Environment
from nightcrew.repo.config import CONFIG_PATHS, RepoConfig, parse_config
from nightcrew.repo.detect import plan_environment
from nightcrew.repo.proposal import propose, toolchain_names
from nightcrew.settings import Settings, environment, load_settings


@click.command("init")
@click.argument("path", default=".", type=FOLDER)
@click.option("--try/--no-try", "tried", default=True, help="Run setup and checks in a sandbox.")
@click.option("--dry-run", is_flag=True, help="Print the file and do not write it.")
@click.option("--force", is_flag=True, help="Detect afresh and replace an existing file.")
def command(path: Path, tried: bool, dry_run: bool, force: bool) -> None:
    """Detect how to run a repository, try it, and write .github/agent.yml.

    Where that file exists, it is checked and tried, and stays as it is.
    """
    root = repository_root(path)
    existing = next((name for name in CONFIG_PATHS if (root / name).is_file()), None)
    name, kept = existing or CONFIG_PATHS[0], existing and not force
    config = parse_config((root / name).read_bytes(), name) if kept else RepoConfig()
    plan, failing = asyncio.run(_survey(load_settings(environment()), root, config, tried))
    if kept:
        click.echo(f"{name} exists and was left as it is. --force replaces it.")
    elif dry_run:
        click.echo(f"\n{propose(plan, failing)}", nl=False)
    else:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(propose(plan, failing), encoding="utf-8")
        click.echo(f"Wrote {name}. It takes effect once it is on the default branch.")
    if failing:
        raise click.exceptions.Exit(1)


async def _survey(
    settings: Settings, root: Path, config: RepoConfig, tried: bool
) -> tuple[Environment, list[str]]:
    """The plan for HEAD, and the names of its checks that fail."""
    trial = await Trial.of(settings, str(root))
    plan = await plan_environment(trial.mirror, trial.commit, config)
    _show(plan)
    failing: list[str] = []
    if not tried:
        return plan, failing
    async with trial.sandbox(plan, show_progress) as box:
        for check in (check for check in plan.checks if not check.ci_only):
            result = await run_check(box, check, show_progress)
            if result.exit_code:
                failing.append(check.name)
                say(textwrap.indent(result.output.rstrip(), "    "), err=False)
            verdict, colour = ("failed", "red") if result.exit_code else ("passed", "green")
            click.secho(f"{check.name}: {verdict} in {result.seconds:.1f} s", fg=colour)
    return plan, failing


def _show(plan: Environment) -> None:
    stacks = ", ".join(toolchain_names(plan)) or "none was recognised"
    rows = [("image", plan.image) if plan.image else ("stack", stacks)]
    rows += [("setup", each) for each in plan.setup]
    rows += [("refresh", each) for each in plan.refresh if plan.refresh != plan.setup]
    rows += [(check.name, check.run) for check in plan.checks]
    rows += [] if plan.checks else [("checks", "none, so pull requests will say: not verified")]
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        click.echo(f"{click.style(label.ljust(width), bold=True)}  {printable(value)}")
