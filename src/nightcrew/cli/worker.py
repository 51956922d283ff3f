"""`nightcrew worker`."""

import click


@click.command("worker")
def command() -> None:
    """Take jobs from the queue. Needs REDIS_URL, and the web process's database."""
    from nightcrew.cli.process import run_process, worker

    run_process(worker, shared_redis=True)
