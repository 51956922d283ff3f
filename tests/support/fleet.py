"""Real `nightcrew web` and `nightcrew worker` processes, which a test may kill or pause."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

COMMAND = (sys.executable, "-m", "nightcrew")


def clean_environment(variables):
    """This machine's variables, without any that would configure Nightcrew."""
    ours = ("PORT", "REDIS_URL", "DATABASE_URL")
    kept = {k: v for k, v in os.environ.items() if not k.startswith("NIGHTCREW_") and k not in ours}
    return {k: v for k, v in kept.items() if not k.endswith("_API_KEY")} | variables


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Process:
    def __init__(self, arguments, variables, log):
        self.arguments, self.variables, self.log = arguments, variables, log
        self.start()

    def start(self):
        with self.log.open("a") as log:
            self.popen = subprocess.Popen(
                [*COMMAND, *self.arguments],
                env=clean_environment(self.variables),
                cwd=self.log.parent,
                stdout=log,
                stderr=log,
            )

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def restart(self):
        self.kill()
        self.start()

    def signal(self, name):
        self.popen.send_signal(getattr(signal, name))

    def said(self, words):
        return words in self.log.read_text()

    def footprint(self):
        """Megabytes of memory, open descriptors, and megabytes on disk."""
        proc = Path(f"/proc/{self.popen.pid}")
        pages = int((proc / "statm").read_text().split()[1])
        home = subprocess.run(["du", "-sk", self.variables["NIGHTCREW_HOME"]], capture_output=True)
        disk = int(home.stdout.split()[0]) / 1024
        return round(pages * 4096 / 2**20), len(list((proc / "fd").iterdir())), round(disk, 1)


class Fleet:
    """The processes of one installation, on the world's GitHub, model and database."""

    def __init__(self, world, directory):
        from nightcrew.cli.rehearsal import BRISK

        self.world, self.directory, self.processes = world, directory, []
        self.port = free_port()
        self.variables = BRISK | world.variables | world.github.variables()
        self.variables["PORT"] = str(self.port)
        world.github.webhook_url = f"http://127.0.0.1:{self.port}/webhook"

    def launch(self, *arguments, **variables):
        log = self.directory / f"{arguments[0]}-{len(self.processes)}.log"
        self.processes.append(Process(arguments, self.variables | variables, log))
        return self.processes[-1]

    async def web(self, command="web", **variables):
        process = self.launch(command, **variables)
        await self.world.github.until(lambda: process.said("listens on"))
        return process

    def worker(self, **variables):
        return self.launch("worker", **variables)

    def close(self):
        for process in self.processes:
            process.kill()


@pytest.fixture
async def make_fleet(make_world, tmp_path):
    from nightcrew.store.store import open_store

    async with AsyncExitStack() as stack:

        async def make(script, *, database_url=None, **options):
            world = await make_world(script, start=False, **options)
            if database_url:
                world.variables["DATABASE_URL"] = database_url
            fleet = Fleet(world, tmp_path)
            world.store = await stack.enter_async_context(open_store(fleet.variables))
            stack.callback(fleet.close)
            return world, fleet

        yield make
