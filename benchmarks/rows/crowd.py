"""Memory and stalls with 50 jobs at once on one worker, and a model that takes 2 s to answer.

Memory is the proportional set size of the containers and their shims, plus what the part on the
host grew by, once every job has run some commands. Stalls are seen from outside, as the wait for
an answer that needs only the event loop, so they include any wait for a processor.
"""

import asyncio
import random
import time
from contextlib import closing
from itertools import pairwise
from urllib.parse import urlsplit

from benchmarks import processes
from benchmarks.service import serve
from nightcrew.demo.model import delayed

STEPS, LATENCY_SECONDS, PEER_JOBS = 5, 2, 4
UNSIGNED = b"POST /webhook HTTP/1.1\r\nHost: nightcrew\r\nContent-Length: 0\r\n\r\n"


async def watch(port, waits):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        while True:
            asked = time.monotonic()
            writer.write(UNSIGNED)
            await reader.readuntil(b"wrong.")
            waits.append((asked, time.monotonic() - asked))
            await asyncio.sleep(0.01)


async def crowd(bench, agent, source, count):
    """The jobs wait for each other after their first command, and after their last."""
    started, worked = asyncio.Barrier(count + 1), asyncio.Barrier(count + 1)
    measured = asyncio.Event()

    async def go_on():
        await started.wait()
        await asyncio.sleep(random.uniform(0, LATENCY_SECONDS))  # real jobs are not in step
        return agent.shell("echo on")

    async def finish():
        await worked.wait()
        await measured.wait()
        return agent.finish()

    def on_host():
        return processes.megabytes(agent.process.pid) if agent.process else 0

    echoes = [delayed(LATENCY_SECONDS, agent.shell(f"echo {n}")) for n in range(STEPS)]
    plays = [bench.play(agent.shell("echo ready"), go_on, *echoes, finish) for _ in range(count)]
    before, marks = on_host(), [time.monotonic()]
    async with asyncio.TaskGroup() as tasks:
        for play in plays:
            tasks.create_task(agent.work(play, source))
        for barrier in (started, worked):
            await barrier.wait()
            marks.append(time.monotonic())
        inside, outside = await processes.container_megabytes(agent.label), on_host() - before
        measured.set()
    name = f"{agent.name}, {count} jobs"
    bench.figures.add(f"{name}: memory a job", (inside + outside) / count, "MB")
    bench.figures.add(f"{name}: of that, on the host", outside / count, "MB")
    bench.figures.add_time(f"{name}: until all have run a command", marks[1] - marks[0])
    for play in plays:
        for gap in play.gaps[1:]:
            bench.figures.add_time(f"{name}: reply to next request", gap)
    return [*marks, time.monotonic()]


async def measure(bench):
    count, source, waits = bench.size(50, 3), await bench.repository(), []
    async with serve(bench, CONCURRENCY=count, MAX_RUNNING_PER_REPOSITORY=count) as nightcrew:
        await nightcrew.work(bench.play(nightcrew.shell("true"), nightcrew.finish()), source)
        watching = asyncio.create_task(watch(urlsplit(nightcrew.github.webhook_url).port, waits))
        try:
            marks = await crowd(bench, nightcrew, source, count)
        finally:
            watching.cancel()
    for phase, (begin, end) in zip(("start", "work", "end"), pairwise(marks), strict=True):
        for wait in (wait for asked, wait in waits if begin <= asked < end):
            bench.figures.add_time(f"Nightcrew: wait for the event loop while they {phase}", wait)
    for peer in await bench.peers():
        await peer.remove_containers()
        await crowd(bench, peer, source, bench.size(PEER_JOBS, 2))
        await peer.remove_containers()
