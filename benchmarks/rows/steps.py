"""From the model's reply to its next request, with an `echo` run in between.

Each sample is the median step of one task.
"""

import statistics

from benchmarks import processes

WINDOW = 30
UNLIMITED = {".github/agent.yml": "setup: []\nlimits:\n  max_iterations: 2000\n"}


async def echoes(bench, agent, source, count):
    play = bench.play(*(agent.shell(f"echo {n}") for n in range(count)), agent.finish())
    await agent.work(play, source)
    return play.gaps


async def measure(bench):
    source, nightcrew, figures = (
        await bench.repository(UNLIMITED),
        await bench.nightcrew(),
        bench.figures,
    )
    for _ in bench.rounds:
        for agent in await bench.agents():
            gaps = await echoes(bench, agent, source, WINDOW)
            figures.add_time(f"{agent.name}: steps 1 to {WINDOW}", statistics.median(gaps))
    count, before = bench.size(1000, 100), processes.cpu_seconds(nightcrew.process.pid)
    gaps = await echoes(bench, nightcrew, source, count)
    used = processes.cpu_seconds(nightcrew.process.pid) - before
    for end in (end for end in (100, 300, 1000) if end <= count):
        name = f"Nightcrew: steps {end - WINDOW + 1} to {end}"
        figures.add_time(name, statistics.median(gaps[end - WINDOW : end]))
    figures.add_time(f"Nightcrew: processor time a step, over {count} steps", used / count)
