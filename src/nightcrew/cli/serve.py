"""`nightcrew serve`."""

import click


@click.command("serve")
def command() -> None:
    """Run the web process and a worker together.

    State is kept in SQLite and a private Redis, unless DATABASE_URL and REDIS_URL are set.
    """
    from nightcrew.cli.process import run_process, web, worker

    run_process(web, worker, shared_redis=False)
