"""Time to a job's first command in a large repository, beside the usual ways to get a checkout.

    python benchmarks/large_repository.py [--files 30000] [--rounds 5]

It needs Docker and a Python package index. The repository is generated, and the ways take turns
in every round. Nightcrew's times run from the fetch to the result of the first command.
"""

import argparse
import asyncio
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from nightcrew.domain.events import Event
from nightcrew.repo.config import load_config
from nightcrew.repo.detect import plan_environment
from nightcrew.repo.mirror import Remote
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Access, Sandboxes
from nightcrew.sandbox.workspace import Workspace
from nightcrew.settings import Settings

WORKTREE, CLONE = "git worktree add", "clone and install"
FIRST_COMMAND = "test -f requirements.txt"
REST_SECONDS = 3  # for the pool to refill and the last sandbox to go

times: dict[str, list[float]] = defaultdict(list)


@contextmanager
def timed(name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    times[name].append(time.perf_counter() - started)


def call(*argv: object, cwd: Path) -> None:
    subprocess.run([str(word) for word in argv], cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def commit(source: Path, numbers: range, seed: int) -> None:
    generator = random.Random(seed)
    for number in numbers:
        file = source / f"app/part{number // 1000}/unit{number // 20 % 50}/module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"v{n} = {generator.getrandbits(64)}\n" for n in range(60)))
    identity = ("-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com")
    call("git", "add", "--all", cwd=source)
    call("git", *identity, "-c", "gc.auto=0", "commit", "--message", "Change", cwd=source)


def make_repository(source: Path, files: int) -> None:
    source.mkdir()
    call("git", "init", "--quiet", "--initial-branch=main", cwd=source)
    (source / "requirements.txt").write_text("flask\nrequests\npytest\n")
    commit(source, range(files), seed=0)
    call("git", "repack", "-adq", cwd=source)
    call("git", "branch", "start", cwd=source)


def usual_ways(source: Path) -> None:
    copy = source.with_name("copy")
    with timed(WORKTREE):
        call("git", "worktree", "add", "--quiet", "--detach", copy, cwd=source)
    call("git", "worktree", "remove", "--force", copy, cwd=source)
    with timed(CLONE):
        call("git", "clone", "--quiet", source.as_uri(), copy, cwd=source)
        call(sys.executable, "-m", "venv", ".venv", cwd=copy)
        install = ("install", "--quiet", "--disable-pip-version-check", "-r", "requirements.txt")
        call(copy / ".venv/bin/pip", *install, cwd=copy)
    shutil.rmtree(copy)
    call("sync", cwd=source)


async def ignore(_event: Event) -> None:
    pass


@asynccontextmanager
async def job(
    name: str, sandboxes: Sandboxes, source: Path, branch: str
) -> AsyncIterator[Workspace]:
    await asyncio.sleep(REST_SECONDS)
    started = time.perf_counter()
    mirror = await Mirrors(sandboxes.settings.home / "mirrors").get("large")
    (head,) = (await mirror.fetch(Remote(str(source)), [f"refs/heads/{branch}"])).values()
    environment = await plan_environment(mirror, head, await load_config(mirror, head))
    workshop = await sandboxes.workshop(
        mirror, head, environment, job_id=name, access=Access(origin=str(source)), emit=ignore
    )
    async with workshop.open(head) as box:
        assert (await box.run(FIRST_COMMAND, timeout_seconds=60)).exit_code == 0
        times[name].append(time.perf_counter() - started)
        yield box


async def within_a_job(box: Workspace) -> None:
    for _ in range(30):
        with timed("one more command"):
            await box.run("true", timeout_seconds=60)
    for name in ("first checkpoint", "later checkpoint"):
        await box.write("app/new.py", name.encode())
        with timed(name):
            await box.capture()


async def measure(folder: Path, files: int, rounds: int) -> None:
    source, home = folder / "source", folder / "home"
    make_repository(source, files)
    async with (
        Sandboxes(Settings(home=home)) as warm,
        Sandboxes(Settings(home=home, pool_size=0)) as cold,
    ):
        try:
            async with job("first job, which builds the snapshot", warm, source, "start"):
                pass
            for number in range(1, rounds + 1):
                await asyncio.to_thread(usual_ways, source)
                async with job("warm", warm, source, "start") as box:
                    await asyncio.sleep(REST_SECONDS)
                    await within_a_job(box)
                commit(source, range(number, files, files // 10), seed=number)
                async with job("warm, after a push of 10 files", warm, source, "main"):
                    pass
                async with job("cold", cold, source, "start"):
                    pass
        finally:
            await asyncio.sleep(REST_SECONDS)
            await warm.forget("large")


def report() -> None:
    medians = {name: statistics.median(values) for name, values in times.items()}
    print(f"{'':38}{'median':>10}{'least':>10}{'most':>10}{'of worktree':>13}{'of clone':>10}")
    for name, values in times.items():
        figures = "".join(f"{1000 * t:8,.0f}ms" for t in (medians[name], min(values), max(values)))
        shares = f"{medians[name] / medians[WORKTREE]:13.3f}{medians[name] / medians[CLONE]:10.3f}"
        print(f"{name:38}{figures}{shares if name.startswith(('warm', 'cold')) else ''}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(measure(Path(temporary), max(options.files, 100), options.rounds))
    report()
