"""What the coding agents have in common as contenders."""

import asyncio
import os
import secrets
import subprocess
import time
from contextlib import AsyncExitStack, asynccontextmanager

import orjson

from benchmarks import processes
from benchmarks.peers.install import CACHE, OFFLINE, TOOLCHAIN, installed


class Peer:
    """It gets a checkout that is already made, mounted in a new container of Nightcrew's image.

    A subclass words each kind of step as a call to its own tools, and has `_work`.
    """

    name: str
    process = None  # the part that stays running on the host, if it has one

    def __init__(self, bench, image):
        self.label = f"nightcrew.benchmark={secrets.token_hex(8)}"
        self._bench, self._image = bench, image
        self._folder = installed(self.name.lower())
        self._env = processes.variables(bench.folder(), **OFFLINE)

    @classmethod
    @asynccontextmanager
    async def open(cls, bench):
        peer = cls(bench, await bench.image())
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(peer.remove_containers)
            await peer._start(cleanup)
            yield peer

    async def _start(self, cleanup):
        pass

    def search(self, pattern, path):
        return self.shell(f"grep -rnE --include='*.py' '{pattern}' {path}")

    async def work(self, play, source, how=None):
        checkout = self._bench.folder()
        await processes.output("git", "clone", "--quiet", source, checkout)
        play.began = time.monotonic()
        async with asyncio.timeout(processes.PATIENCE_SECONDS):
            await (how or self._work)(play, checkout)
        if not play.ended.is_set():
            raise RuntimeError(f"{self.name} stopped after {len(play.asked)} steps.")

    async def remove_containers(self):
        for container in await processes.containers(self.label):
            await asyncio.to_thread(
                subprocess.run, ["docker", "rm", "--force", container], capture_output=True
            )

    def _run_options(self, checkout):
        user = f"{os.getuid()}:{os.getgid()}"
        options = ["--rm", "--label", self.label, "--user", user, "--env", "HOME=/tmp"]
        return [*options, "--volume", f"{checkout}:/workspace", "--workdir", "/workspace"]

    def _inside(self, checkout, **variables):
        """`docker run` for an agent that lives in its container, and calls the model from there."""
        path = f"/opt/venv/bin:/usr/bin:/bin:{TOOLCHAIN}/bin"
        pairs = (OFFLINE | {"PATH": path} | variables).items()
        return [
            *("docker", "run", *self._run_options(checkout), "--network", "host"),
            *("--volume", f"{CACHE}:{CACHE}:ro", *(f"--env={k}={v}" for k, v in pairs)),
        ]


class ResidentPeer(Peer):
    """Its library is loaded before the clock starts, by a program that takes tasks on stdin."""

    program: str

    async def _start(self, cleanup):
        argv = (self._folder / "bin/python", self.program, self._bench.model.url)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = await cleanup.enter_async_context(
            processes.running(*argv, env=self._env, **pipes)
        )
        self._reading, self._results = asyncio.Lock(), {}
        await self._result("ready")

    async def _hand_over(self, play, **order):
        self.process.stdin.write(
            orjson.dumps({"key": play.key, "task": play.task, **order}) + b"\n"
        )
        await self._result(play.key)

    async def _result(self, key):
        while key not in self._results:
            async with self._reading:
                if key not in self._results:
                    if not (line := await self.process.stdout.readline()):
                        raise RuntimeError(f"{self.name} ended.")
                    self._results |= orjson.loads(line)
        if error := self._results.pop(key):
            raise RuntimeError(error)
