"""pi: the whole agent, with the model's key, inside the container."""

import json

from benchmarks import processes
from benchmarks.peers.peer import Peer
from benchmarks.service import CONTEXT_TOKENS
from nightcrew.demo.model import call, say


class Pi(Peer):
    name = "pi"

    def shell(self, command):
        return call("bash", command=command)

    def read(self, path, first=None, count=None):
        return call("read", path=path, **{"offset": first, "limit": count} if first else {})

    def edit(self, path, old, new):
        return call("edit", path=path, edits=[{"oldText": old, "newText": new}])

    def finish(self):
        return say("Fixed the bug.")

    async def _work(self, play, checkout):
        home, models = self._bench.folder(), [{"id": "scripted", "contextWindow": CONTEXT_TOKENS}]
        provider = {"baseUrl": self._bench.model.url, "api": "openai-completions", "apiKey": "none"}
        providers = {"local": provider | {"models": models}}
        (home / "models.json").write_text(json.dumps({"providers": providers}))
        await processes.output(
            *self._inside(checkout, PI_CODING_AGENT_DIR="/pi"),
            *("--volume", f"{home}:/pi", self._image, self._folder / "node_modules/.bin/pi"),
            *("--provider", "local", "--model", "scripted", "--print", play.task),
        )

    launch = _work  # it has nothing that stays running
