"""What the rows share: a folder, the scripted model, the sandbox image and the contenders."""

import itertools
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from benchmarks import repositories
from benchmarks.figures import Figures
from benchmarks.peers.mini_swe_agent import MiniSweAgent
from benchmarks.peers.openhands import OpenHands
from benchmarks.peers.pi import Pi
from benchmarks.play import Stage
from benchmarks.service import serve
from nightcrew.demo.model import ScriptedModel
from nightcrew.domain.environment import Environment
from nightcrew.sandbox.sandboxes import Sandboxes
from nightcrew.settings import Settings

AGENTS = {agent.name.lower(): agent for agent in (MiniSweAgent, Pi, OpenHands)}
PEERS = (*AGENTS, "probot")


async def ignore(_event):
    pass


class Bench:
    def __init__(self, options, root, stage, cleanup):
        self.options = options
        self.rounds = range(options.rounds)
        self.figures = Figures()
        self.model = stage.model
        self.play = stage.play
        self._root, self._cleanup = root, cleanup
        self._numbers = itertools.count()
        self._shared = {}

    def size(self, full, small):
        return small if self.options.small else full

    def folder(self):
        folder = self._root / str(next(self._numbers))
        folder.mkdir()
        return folder

    async def repository(self, *files):
        return await repositories.create(self.folder(), repositories.SMALL, *files)

    async def image(self):
        """Nightcrew's Python image, in which the peers run their commands too."""
        async with Sandboxes(Settings(home=self.folder(), pool_size=0)) as sandboxes:
            return await (await sandboxes.images()).ensure(Environment(), ignore)

    async def nightcrew(self):
        """A running service with the usual settings, which lasts for the whole run."""
        return await self._once("nightcrew", lambda: serve(self))

    async def peers(self):
        chosen = [AGENTS[name] for name in self.options.peers if name in AGENTS]
        return [await self._once(agent, lambda a=agent: a.open(self)) for agent in chosen]

    async def agents(self):
        return [await self.nightcrew(), *await self.peers()]

    async def _once(self, key, start):
        if key not in self._shared:
            self._shared[key] = await self._cleanup.enter_async_context(start())
        return self._shared[key]


@asynccontextmanager
async def open_bench(options):
    async with AsyncExitStack() as cleanup:
        root = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nightcrew-benchmarks-"))
        stage = Stage()
        stage.model = await cleanup.enter_async_context(ScriptedModel(stage))
        yield Bench(options, Path(root), stage, cleanup)
