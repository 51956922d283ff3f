"""Takes a job on a local repository to its end, with neither GitHub nor Redis."""

import asyncio

from nightcrew.domain.job import Job
from nightcrew.domain.steps import Wait
from nightcrew.pipeline.advance import advance
from nightcrew.pipeline.local_forge import LocalForge
from nightcrew.pipeline.run import Run
from nightcrew.repo.config import parse_config
from nightcrew.repo.mirrors import Mirrors
from nightcrew.sandbox.sandboxes import Sandboxes
from nightcrew.store.store import Store


async def run_locally(store: Store, sandboxes: Sandboxes, job: Job) -> Job:
    """This takes the job from whoever holds it, so that a resume need not wait for a lease."""
    settings, text = sandboxes.settings, job.orders.config
    config = None if text is None else parse_config(text.encode())
    mirror = await Mirrors(settings.home / "mirrors").get(job.repository.id)
    forge = LocalForge(job.repository.name, mirror, settings, config)
    step = None
    while not job.state.resting:
        await asyncio.sleep(step.seconds if isinstance(step, Wait) else 0)
        lease = await store.claims.seize(job.id, "local", settings)
        step = await advance(Run(lease, store, forge, sandboxes))
        job = await store.jobs.get(job.id) or job
        if step is None:
            break
    return job
