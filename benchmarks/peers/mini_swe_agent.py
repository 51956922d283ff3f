"""mini-swe-agent: a loop on the host, and `docker exec` for its one tool."""

import json

from benchmarks import processes
from benchmarks.peers.install import PROGRAMS
from benchmarks.peers.peer import ResidentPeer
from nightcrew.demo.model import call


class MiniSweAgent(ResidentPeer):
    name = "mini-swe-agent"
    program = PROGRAMS / "mini_tasks.py"

    def __init__(self, bench, image):
        super().__init__(bench, image)
        self._env |= {"MSWEA_SILENT_STARTUP": "1", "MSWEA_CONFIGURED": "1"}

    def shell(self, command):
        return call("bash", command=command)

    def read(self, path, first=None, count=None):
        return self.shell(
            f"sed -n '{first},{first + count - 1}p' {path}" if first else f"cat {path}"
        )

    def edit(self, path, old, new):
        return self.shell(f"sed -i 's/{old}/{new}/' {path}")

    def finish(self):
        return self.shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")

    async def launch(self, play, checkout):
        config = self._bench.folder() / "benchmark.yaml"
        config.write_text(json.dumps(self._config(checkout)))
        options = ("--yolo", "--exit-immediately", "-c", "mini.yaml", "-c", config)
        await processes.output(self._folder / "bin/mini", *options, "-t", play.task, env=self._env)

    async def _work(self, play, checkout):
        await self._hand_over(play, config=self._config(checkout))

    def _config(self, checkout):
        return {
            "model": {
                "model_name": "openai/scripted",
                "model_kwargs": {"api_base": self._bench.model.url, "api_key": "none"},
                "cost_tracking": "ignore_errors",
            },
            "environment": {
                "environment_class": "docker",
                "image": self._image,
                "cwd": "/workspace",
                "run_args": [*self._run_options(checkout), "--network", "none"],
                "interpreter": ["bash", "-c"],  # a login shell would lose the image's PATH
                "timeout": 120,
            },
        }
