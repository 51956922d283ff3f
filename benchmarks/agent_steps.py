"""Time from a model's reply to the agent's next request, as the history grows.

    python benchmarks/agent_steps.py [--steps 1000]

It needs Docker. Each step runs `echo` in a real sandbox, with the reservation, the settlement and
the transcript committed to SQLite. The scripted model answers at once, from this process.
"""

import argparse
import asyncio
import itertools
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from nightcrew.agent.assignment import Assignment
from nightcrew.agent.models import choose_model
from nightcrew.agent.work import work
from nightcrew.demo.model import Reply, Request, ScriptedModel, call, finish
from nightcrew.domain.environment import Environment
from nightcrew.domain.request import Actor, Repository, Subject
from nightcrew.domain.request import Request as Task
from nightcrew.repo.config import parse_config
from nightcrew.repo.mirror import Remote
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Access, Sandboxes
from nightcrew.store.store import open_store

WINDOW = 30
TASK = Task(
    source="benchmark",
    repository=Repository(id="steps", name="steps"),
    subject=Subject(kind="task"),
    title="Count",
    actor=Actor(login="maintainer"),
    words="Count.",
    letter="Count.",
)


async def run_job(folder: Path, model: ScriptedModel) -> None:
    identity = ("-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com")
    for command in (["init", "-q"], [*identity, "commit", "-qm", "Start", "--allow-empty"]):
        await asyncio.to_thread(subprocess.run, ["git", *command], cwd=folder, check=True)
    variables = {"NIGHTCREW_HOME": str(folder / "home"), "NIGHTCREW_MODEL_PRICE": "0.01,0.01"}
    async with open_store(model.variables | variables) as store:
        settings = await store.settings.current()
        job, _ = await store.inbox.submit(TASK, max_queued=1)
        journal = (await store.claims.seize(job.id, "benchmark", settings)).journal
        mirror = await Mirrors(settings.home / "mirrors").get("steps")
        (head,) = (await mirror.fetch(Remote(str(folder)), ["HEAD"])).values()
        async with Sandboxes(settings.model_copy(update={"pool_size": 0})) as sandboxes:
            try:
                workshop = await sandboxes.workshop(
                    mirror, head, Environment(), job_id=job.id, access=Access(), emit=journal.emit
                )
                given = (workshop, head, head, parse_config(b""), journal, settings)
                await work(Assignment(*given, choose_model(settings), "steps", True, 10**6, 3600))
            finally:
                await sandboxes.forget("steps")


async def measure(steps: int) -> list[tuple[float, float]]:
    arrivals: list[tuple[float, float]] = []

    def script(_: Request) -> Reply:
        arrivals.append((time.perf_counter(), time.process_time()))
        model.requests.clear()
        step = len(arrivals)
        return call("run_command", command=f"echo {step}") if step <= steps else finish()

    with tempfile.TemporaryDirectory() as folder:
        async with ScriptedModel(script) as model:
            await run_job(Path(folder), model)
    return [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(arrivals)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    gaps = asyncio.run(measure(parser.parse_args().steps))
    print(f"{'steps':>12}{'median':>10}{'worker CPU':>12}")
    for end in sorted({min(len(gaps), n) for n in (WINDOW, 100, 300, len(gaps))}):
        window = gaps[max(0, end - WINDOW) : end]
        wall, cpu = (1000 * statistics.median(times) for times in zip(*window, strict=True))
        print(f"{f'{end - len(window) + 1}-{end}':>12}{wall:8.1f}ms{cpu:10.1f}ms")
