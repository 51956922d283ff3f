"""`nightcrew web`."""

import click


@click.command("web")
def command() -> None:
    """Receive webhooks, and serve the dashboard and the HTTP API. Needs REDIS_URL."""
    from nightcrew.cli.process import run_process, web

    run_process(web, shared_redis=True)
