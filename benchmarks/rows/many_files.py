"""A whole job in a repository of 30,000 files, and in one of 300,000. The files are small."""

import asyncio

from benchmarks import repositories
from benchmarks.service import serve


async def jobs(bench, nightcrew, source, name):
    figures, edit = bench.figures, nightcrew.edit("app.py", "a - b", "a + b")
    for job in ("first job", "later job"):
        steps = (nightcrew.shell("true"), nightcrew.search("v0 = 1234", "."), edit)
        play = bench.play(*steps, nightcrew.finish())
        await nightcrew.work(play, source)
        figures.add_time(f"{name}, {job}: label to first result", play.until_request(2))
        figures.add_time(f"{name}, {job}: a search", play.gaps[1])
        figures.add_time(
            f"{name}, {job}: `finish` to pull request", nightcrew.until_pull_request(play)
        )
        await asyncio.sleep(2)  # for the pool to refill


async def measure(bench):
    usual = bench.size(30_000, 100)
    for count in (usual, 10 * usual):
        source, name = (
            await bench.repository(repositories.modules(range(count), lines=3)),
            f"{count:,} files",
        )
        async with serve(bench) as nightcrew:
            await nightcrew.work(bench.play(nightcrew.finish()), await bench.repository())
            with bench.figures.growth(name, nightcrew.process.pid):
                await jobs(bench, nightcrew, source, name)
