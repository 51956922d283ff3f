"""`nightcrew jobs`: the job records."""

import asyncio
import json
import time

import click

from nightcrew.cli.terminal import say
from nightcrew.domain.job import Job
from nightcrew.domain.money import dollars
from nightcrew.settings import environment
from nightcrew.store.store import open_store


@click.command("jobs")
@click.option("--json", "as_json", is_flag=True, help="Print the records as a JSON array.")
@click.option("--limit", default=200, show_default=True, type=click.IntRange(1), help="How many.")
@click.option("--patch", metavar="ID", help="Print this job's work, for `git apply`.")
def command(as_json: bool, limit: int, patch: str | None) -> None:
    """List jobs, newest first."""
    if patch:
        click.echo(asyncio.run(_patch(patch)), nl=False)
        return
    jobs = asyncio.run(_newest(limit + 1))
    if as_json:
        click.echo(json.dumps([job.record() for job in jobs[:limit]], indent=2))
    else:
        say(_table(jobs[:limit]) if jobs else "No jobs yet.", err=False)
    if len(jobs) > limit:
        say(f"These are the newest {limit}. --limit shows more.", dim=True)


async def _newest(limit: int) -> list[Job]:
    async with open_store(environment()) as store:
        return await store.jobs.newest(limit)


async def _patch(job_id: str) -> bytes:
    async with open_store(environment()) as store:
        if await store.jobs.get(job_id) is None:
            raise click.UsageError(f"There is no job {job_id}.")
        return await store.jobs.patch(job_id)


def _table(jobs: list[Job]) -> str:
    rows = [("ID", "CREATED", "STATE", "COST", "REPOSITORY", "TITLE")]
    rows += [
        (
            job.id,
            time.strftime("%Y-%m-%d %H:%M", time.localtime(job.created_at)),
            f"{job.state} ({job.reason})" if job.reason else job.state,
            dollars(job.usage.spent_micros),
            job.repository.name,
            job.title[:60],
        )
        for job in jobs
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
