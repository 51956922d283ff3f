"""OpenHands: its SDK on the host, and its agent server in a container for each task."""

import secrets
import time

from benchmarks import processes
from benchmarks.peers.install import PROGRAMS
from benchmarks.peers.peer import ResidentPeer
from nightcrew.demo.model import call

# Fixed, because the server fails with any key whose digest has a + or a / in base 64.
STORAGE_KEY = "benchmark"


class OpenHands(ResidentPeer):
    name = "OpenHands"
    program = PROGRAMS / "openhands_tasks.py"
    server_ready = 0.0  # when the latest task's server began to listen

    def shell(self, command):
        return call("terminal", command=command)

    def read(self, path, first=None, count=None):
        lines = {"view_range": [first, first + count - 1]} if first else {}
        return call("file_editor", command="view", path=f"/workspace/{path}", **lines)

    def edit(self, path, old, new):
        change = {"old_str": old, "new_str": new}
        return call("file_editor", command="str_replace", path=f"/workspace/{path}", **change)

    def finish(self):
        return call("finish", message="Fixed the bug.")

    async def _work(self, play, checkout):
        """Its own image cannot be had from a package registry, so this starts the server itself."""
        port, secret = processes.free_port(), secrets.token_hex(16)
        lean = dict.fromkeys(("OH_ENABLE_VSCODE", "OH_ENABLE_BROWSER", "OH_PRELOAD_TOOLS"), "false")
        argv = [
            *self._inside(
                checkout, OH_SESSION_API_KEYS_0=secret, OH_SECRET_KEY=STORAGE_KEY, **lean
            ),
            *("--workdir", "/tmp", self._image, self._folder / "bin/python"),
            *("-m", "openhands.agent_server", "--host", "127.0.0.1", "--port", port),
        ]
        async with processes.running(*argv, env=self._env) as server:
            await processes.listening(port, server)
            self.server_ready = time.monotonic()
            await self._hand_over(play, server=f"http://127.0.0.1:{port}", secret=secret)
