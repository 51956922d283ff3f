"""How long each command takes to start and answer."""

import time

from benchmarks import processes, service
from nightcrew.cli.main import COMMANDS


async def measure(bench):
    home, figures = bench.folder(), bench.figures
    env = service.variables(bench, home)
    lines = [("--help",), ("--version",), *((name, "--help") for name in COMMANDS)]
    lines += [("jobs",), ("images", "build", "python")]
    await processes.output(processes.NIGHTCREW, "jobs", env=env, cwd=home)  # makes the database
    for _ in bench.rounds:
        for line in lines:
            with figures.timed(f"`nightcrew {' '.join(line)}`"):
                await processes.output(processes.NIGHTCREW, *line, env=env, cwd=home)
        port, began = processes.free_port(), time.monotonic()
        listens = env | {"PORT": str(port)}
        async with processes.running(processes.NIGHTCREW, "serve", env=listens) as process:
            await processes.listening(port, process)
            figures.add_time("`nightcrew serve`, until it listens", time.monotonic() - began)
