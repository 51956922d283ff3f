"""A usual input beside one ten times its size.

Each figure comes with the most that the service's resident size grew by during that job.
"""

import asyncio

from benchmarks.service import serve
from nightcrew.demo.standin.state import Comment, Workflow
from nightcrew.verify.policy import MOST_FILES

LINE = "tests/test_parser.py::test_reads_a_long_header PASSED [ 42%]"


async def output(bench, nightcrew, source, megabytes, name):
    """A command that prints a long log."""
    command = f"yes '{LINE}' | head -c {megabytes}000000"
    play = bench.play(nightcrew.shell("true"), nightcrew.shell(command), nightcrew.finish())
    await nightcrew.work(play, source)
    bench.figures.add_time(f"{name}: reply to next request", play.gaps[1])


async def ci_log(bench, nightcrew, source, megabytes, name):
    log = f"{LINE}\n" * (megabytes * 10**6 // len(LINE)) + "FAILED tests/test_parser.py\n"

    async def fail(_repository, _commit):
        return 1, log

    home = await nightcrew.repository(source)
    home.workflows[:] = [Workflow("ci", fail)]
    play = bench.play(nightcrew.edit("app.py", "a - b", "a + b"), *[nightcrew.finish()] * 2)
    await nightcrew.work(play, source)
    download = [r for r in nightcrew.github.requests if r.path.endswith("/logs")][-1]
    seconds = play.asked[2] - download.received_at
    bench.figures.add_time(f"{name}: its download to the model's request", seconds)


async def comments(bench, nightcrew, source, count, name):
    play = bench.play(nightcrew.shell("true"), nightcrew.finish())
    issue, github = await nightcrew.issue(play, source), nightcrew.github
    for number in range(count):
        comment = Comment(
            github.user(f"user{number % 50}"), f"I see this too. {number} " * 20, issue
        )
        issue.comments.append(github.keep(issue.repository, comment))
    await nightcrew.work(play, source, issue)
    bench.figures.add_time(f"{name}: label to first model request", play.until_request(1))


async def change(bench, nightcrew, source, count, name):
    """Past 3,000 files the change is refused, and the model hears why."""
    command = f"mkdir made && for n in $(seq {count}); do echo v = $n > made/m$n.py; done"
    refused = count > MOST_FILES
    undoing = [nightcrew.shell("rm -r made"), nightcrew.finish()] if refused else []
    play = bench.play(nightcrew.shell(command), nightcrew.finish(), *undoing)
    await nightcrew.work(play, source)
    if refused:
        bench.figures.add_time(f"{name}: `finish` to the refusal", play.gaps[1])
    else:
        seconds = nightcrew.until_pull_request(play)
        bench.figures.add_time(f"{name}: `finish` to pull request", seconds)


CASES = (  # each with its name, its usual size and a tiny one
    (output, "{:,} MB of output", 10, 1),
    (comments, "{:,} comments", 100, 10),
    (change, "A change of {:,} files", 1000, 10),
    (ci_log, "A CI log of {:,} MB", 10, 1),
)


async def measure(bench):
    source = await bench.repository()
    async with serve(bench, CI_GRACE_SECONDS=1) as nightcrew:
        await nightcrew.work(bench.play(nightcrew.shell("true"), nightcrew.finish()), source)
        for case, name, usual, tiny in CASES:
            for size in (bench.size(usual, tiny), 10 * bench.size(usual, tiny)):
                await asyncio.sleep(1)  # for the pool to refill
                with bench.figures.growth(name.format(size), nightcrew.process.pid):
                    await case(bench, nightcrew, source, size, name.format(size))
