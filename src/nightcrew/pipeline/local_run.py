"""Takes a job on a local repository to its end, with neither GitHub nor Redis."""

import asyncio

from nightcrew.domain.job import Job
from nightcrew.domain.steps import Wait
from nightcrew.pipeline.advance import advance
from nightcrew.pipeline.forge import Forge
from nightcrew.pipeline.local_forge import LocalForge
from nightcrew.pipeline.run import Run
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Sandboxes
from nightcrew.store.store import Store


async def run_locally(store: Store, sandboxes: Sandboxes, job: Job) -> Job:
    settings = sandboxes.settings
    mirror = await Mirrors(settings.home / "mirrors").get(job.repository.id)
    forge = LocalForge(job.repository.name, mirror, settings)
    if not job.state.resting:
        await run_to_rest(store, sandboxes, forge, job.id)
    return await store.jobs.get(job.id) or job


async def run_to_rest(store: Store, sandboxes: Sandboxes, forge: Forge, job_id: str) -> Run:
    """This takes the job from whoever holds it, so that a resume need not wait for a lease."""
    while True:
        lease = await store.claims.seize(job_id, "local", sandboxes.settings)
        step = await advance(run := Run(lease, store, forge, sandboxes))
        if step is None or run.job.state.resting:
            return run
        await asyncio.sleep(step.seconds if isinstance(step, Wait) else 0)
