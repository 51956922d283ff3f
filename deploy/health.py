"""The health check of a container: `python health.py web` or `python health.py worker`."""

import asyncio
import http.client
import os
import socket
import sys


def web() -> str | None:
    connection = http.client.HTTPConnection("127.0.0.1", int(os.environ.get("PORT", 8000)))
    try:
        connection.request("GET", "/healthz")
        answer = connection.getresponse()
    except OSError as error:
        return f"The web process does not answer: {error}"
    return None if answer.status == 200 else answer.read().decode()


async def worker() -> str | None:
    """A worker has no port, but it tells the database every few seconds how it is."""
    from nightcrew.domain.errors import Temporary
    from nightcrew.store.store import open_store

    try:
        async with open_store(os.environ) as store:
            alive = await store.workers.alive()
    except Temporary as fault:
        return fault.detail
    if not (here := [status for status in alive if status.host == socket.gethostname()]):
        return "This worker has not been heard from for a minute."
    return max(here, key=lambda status: status.started_at).engine_problem


if __name__ == "__main__":
    sys.exit(web() if sys.argv[1] == "web" else asyncio.run(worker()))
