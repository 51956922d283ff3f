"""From launching the command to its first model request, with the image or snapshot present."""

import time

from benchmarks import processes, service
from nightcrew.demo.model import call, say


async def nightcrew_run(bench, home, source):
    play = bench.play(call("run_command", command="echo ready"), say("Nothing to change."))
    play.began, env = time.monotonic(), service.variables(bench, home)
    await processes.output(processes.NIGHTCREW, "run", source, play.task, env=env, cwd=home)
    return play


async def measure(bench):
    source, home = await bench.repository(), bench.folder()
    peers = [peer for peer in await bench.peers() if hasattr(peer, "launch")]
    try:
        await nightcrew_run(bench, home, source)
        for _ in bench.rounds:
            plays = {"Nightcrew": await nightcrew_run(bench, home, source)}
            for peer in peers:
                plays[peer.name] = bench.play(peer.shell("echo ready"), peer.finish())
                await peer.work(plays[peer.name], source, peer.launch)
                await peer.remove_containers()
            for name, play in plays.items():
                bench.figures.add_time(f"{name}: first model request", play.until_request(1))
                bench.figures.add_time(f"{name}: first command's result", play.until_request(2))
    finally:
        await service.remove_snapshots(home)
