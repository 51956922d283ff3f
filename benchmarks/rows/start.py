"""From a new task to the first command's result, and from `finish` to the pull request.

Nightcrew's clock starts when the label's webhook is made, and a peer's when it is handed the task
and a checkout. The result has arrived when the model gets its second request.
"""

import asyncio

from benchmarks import processes
from benchmarks.service import serve
from nightcrew.demo.standin import faults

LATENCY_SECONDS = 0.1
REST_SECONDS = 1  # for the pool to refill and the last sandbox to go


async def first_command(bench, agent, source, name):
    play = bench.play(agent.shell("echo ready"), agent.finish())
    await agent.work(play, source)
    bench.figures.add_time(f"{name}: first model request", play.until_request(1))
    bench.figures.add_time(f"{name}: first command's result", play.until_request(2))
    await asyncio.sleep(REST_SECONDS)
    return play


async def pull_request(bench, nightcrew, source, name):
    """The one check is `true`. The agent works for long enough that the pool refills."""

    async def finish():
        await asyncio.sleep(REST_SECONDS)
        return nightcrew.finish()

    play = bench.play(nightcrew.edit("app.py", "a - b", "a + b"), finish)
    await nightcrew.work(play, source)
    bench.figures.add_time(f"{name}: `finish` to pull request", nightcrew.until_pull_request(play))
    await asyncio.sleep(REST_SECONDS)


async def warm(bench, nightcrew, source, name):
    before = processes.cpu_seconds(nightcrew.process.pid)
    play = await first_command(bench, nightcrew, source, name)
    made = sum(play.began < r.received_at < play.asked[0] for r in nightcrew.github.requests)
    bench.figures.add(f"{name}: GitHub requests before the first model request", made)
    used = processes.cpu_seconds(nightcrew.process.pid) - before
    bench.figures.add_time(f"{name}: processor time of that whole job", used)
    await pull_request(bench, nightcrew, source, name)


async def measure(bench):
    source, nightcrew, peers = (
        await bench.repository(),
        await bench.nightcrew(),
        await bench.peers(),
    )
    async with serve(bench, POOL_SIZE=0) as poolless:
        for agent in (nightcrew, poolless, *peers):  # what is loaded on first use is not counted
            await agent.work(bench.play(agent.shell("true"), agent.finish()), source)
        await asyncio.sleep(REST_SECONDS)
        for _ in bench.rounds:
            await warm(bench, nightcrew, source, "Nightcrew")
            nightcrew.github.faults.add("^[A-Z]+ /", faults.delay(LATENCY_SECONDS), times=None)
            await warm(bench, nightcrew, source, "Nightcrew, GitHub 100 ms away")
            nightcrew.github.faults.active.clear()
            await first_command(bench, poolless, source, "Nightcrew, no spare sandbox")
            await first_command(bench, poolless, await bench.repository(), "Nightcrew, no snapshot")
            for peer in peers:
                play = await first_command(bench, peer, source, peer.name)
                if ready := getattr(peer, "server_ready", None):
                    name = f"{peer.name}, server already up: first command's result"
                    bench.figures.add_time(name, play.asked[1] - ready)
                await peer.remove_containers()
