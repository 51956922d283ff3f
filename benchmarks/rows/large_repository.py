"""To a job's first command in 30,000 files, beside the usual ways to get a checkout.

Nightcrew's times run from the fetch to the command's result, with no GitHub and no model. The
repository has three dependencies, so this needs a Python package index.
"""

import asyncio
import shutil
import sys
from contextlib import AsyncExitStack, asynccontextmanager

from benchmarks import repositories
from benchmarks.bench import ignore
from benchmarks.processes import output
from nightcrew.repo.config import load_config
from nightcrew.repo.detect import plan_environment
from nightcrew.repo.mirror import Remote
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Access, Sandboxes
from nightcrew.settings import Settings

REQUIREMENTS = {"requirements.txt": "flask\nrequests\npytest\n"}
REST_SECONDS = 1.5  # for the pool to refill and the last sandbox to go


async def usual_ways(bench, source):
    copy = bench.folder()
    with bench.figures.timed("`git worktree add`"):
        await output("git", "worktree", "add", "--quiet", "--detach", copy, cwd=source)
    await output("git", "worktree", "remove", "--force", copy, cwd=source)
    with bench.figures.timed("Clone and install"):
        await output("git", "clone", "--quiet", source.as_uri(), copy)
        await output(sys.executable, "-m", "venv", ".venv", cwd=copy)
        await output(copy / ".venv/bin/pip", "install", "-r", "requirements.txt", cwd=copy)
    await asyncio.to_thread(shutil.rmtree, copy)
    await output("sync")


@asynccontextmanager
async def job(bench, name, sandboxes, source, branch):
    await asyncio.sleep(REST_SECONDS)
    async with AsyncExitStack() as stack:
        with bench.figures.timed(f"Nightcrew, {name}"):
            mirror = await Mirrors(sandboxes.settings.home / "mirrors").get("large")
            (head,) = (await mirror.fetch(Remote(str(source)), [f"refs/heads/{branch}"])).values()
            environment = await plan_environment(mirror, head, await load_config(mirror, head))
            access = Access(origin=str(source))
            workshop = await sandboxes.workshop(
                mirror, head, environment, job_id=name, access=access, emit=ignore
            )
            box = await stack.enter_async_context(workshop.open(head))
            assert (await box.run("test -f requirements.txt", timeout_seconds=60)).exit_code == 0
        yield box


async def checkpoints(bench, box):
    await asyncio.sleep(REST_SECONDS)
    for name in ("first checkpoint", "later checkpoint"):
        await box.write("app/new.py", name.encode())
        with bench.figures.timed(f"Nightcrew, {name}"):
            await box.capture()


async def measure(bench):
    files, home = bench.size(30_000, 100), bench.folder()
    source = await repositories.create(
        bench.folder(), REQUIREMENTS, repositories.modules(range(files))
    )
    await output("git", "branch", "start", cwd=source)
    async with (
        Sandboxes(Settings(home=home)) as warm,
        Sandboxes(Settings(home=home, pool_size=0)) as cold,
    ):
        try:
            async with job(bench, "first job, which builds the snapshot", warm, source, "start"):
                pass
            for number in bench.rounds:
                await usual_ways(bench, source)
                async with job(bench, "warm", warm, source, "start") as box:
                    await checkpoints(bench, box)
                pushed = repositories.modules(range(number, files, files // 10), seed=number + 1)
                await repositories.commit(source, pushed)
                async with job(bench, "warm, after a push of 10 files", warm, source, "main"):
                    pass
                async with job(bench, "no spare sandbox", cold, source, "start"):
                    pass
        finally:
            await asyncio.sleep(REST_SECONDS)
            await warm.forget("large")
