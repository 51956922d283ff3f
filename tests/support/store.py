"""A real store and a real Redis."""

import itertools
import subprocess
import time

import pytest
import redis

from nightcrew.domain.request import Actor, Repository, Request, Subject

_sources = itertools.count()


def a_request(**changes):
    fields = {
        "source": f"comment:{next(_sources)}",
        "repository": Repository(id="1", name="acme/widgets", installation_id=1),
        "subject": Subject(kind="issue", number=1),
        "title": "The parser drops the last field",
        "actor": Actor(login="maintainer", id=7),
        "words": "fix this",
        "letter": "Fix the parser.",
    }
    return Request(**fields | changes)


async def claimed(store, **changes):
    """Submit a request and hold its job."""
    job, _ = await store.inbox.submit(a_request(**changes), max_queued=1000)
    return await store.claims.seize(job.id, "test", await store.settings.current())


@pytest.fixture
def variables(tmp_path):
    """The environment of the store under test. Override it to change settings."""
    return {"NIGHTCREW_HOME": str(tmp_path / "home")}


@pytest.fixture
async def store(variables):
    from nightcrew.store.store import open_store

    async with open_store(variables) as opened:
        yield opened


@pytest.fixture
async def lease(store):
    return await claimed(store)


@pytest.fixture
def journal(lease):
    return lease.journal


@pytest.fixture(scope="session")
def _redis_server(tmp_path_factory):
    path = tmp_path_factory.mktemp("redis") / "socket"
    command = ["redis-server", "--port", "0", "--unixsocket", path, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        while not path.exists():
            assert server.poll() is None, "redis-server did not start"
            time.sleep(0.01)
        yield f"unix://{path}"
        server.terminate()


@pytest.fixture
def redis_url(_redis_server):
    with redis.Redis.from_url(_redis_server) as client:
        client.flushall()
    return _redis_server


@pytest.fixture
async def queue(redis_url):
    from nightcrew.store.queue import open_queue

    async with open_queue(redis_url) as opened:
        yield opened
