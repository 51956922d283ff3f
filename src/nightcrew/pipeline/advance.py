"""Runs a job's stages until it rests or has to wait."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.domain.states import Reason, Stage
from nightcrew.domain.steps import Go, Rest, Step, Wait
from nightcrew.pipeline.holding import while_held
from nightcrew.pipeline.run import Run
from nightcrew.pipeline.stages.prepare import prepare
from nightcrew.pipeline.stages.publish import publish
from nightcrew.pipeline.stages.verify import verify
from nightcrew.pipeline.stages.work import work
from nightcrew.redact import redact
from nightcrew.store.fence import Superseded

STAGES: dict[Stage, Callable[[Run], Awaitable[Step]]] = {
    Stage.PREPARE: prepare,
    Stage.WORK: work,
    Stage.VERIFY: verify,
    Stage.PUBLISH: publish,
    Stage.WATCH_CI: lambda run: run.forge.watch_ci(run.job),
    Stage.HAND_OVER: lambda run: run.forge.hand_over(run.job),
}
MAX_CRASHES = 5
MAX_BACKOFF_SECONDS = 300
STOP_CHECK_SECONDS = 0.4

log = structlog.get_logger()


async def advance(run: Run) -> Step | None:
    """Returns the last step, or None if the job was taken away. Either way the lease is free."""
    renewed = time.monotonic()

    async def keep() -> bool:
        nonlocal renewed
        if time.monotonic() - renewed > run.settings.lease_seconds / 4:
            await run.lease.renew()
            renewed = time.monotonic()
        return await run.lease.holds()

    with structlog.contextvars.bound_contextvars(job=run.job.id):
        try:
            return await while_held(_run_stages(run), keep, STOP_CHECK_SECONDS)
        except Superseded:
            log.info("The job was stopped or taken over")
            return None
        finally:
            await asyncio.shield(_release(run))


async def _run_stages(run: Run) -> Step:
    while True:
        stage, started = run.job.stage, time.monotonic()
        try:
            await run.save(step := await _run_stage(run))
        except (Superseded, Temporary):
            raise
        except Exception as error:
            log.exception("A stage failed")
            await run.roll_back()  # what the stage left may be the very thing that cannot be saved
            detail = f"Nightcrew met an error of its own ({type(error).__name__}); see its log."
            await run.save(step := Rest.because(Reason.INTERNAL_ERROR, detail))
        log.info(step.detail, stage=str(stage), seconds=round(time.monotonic() - started, 3))
        if not isinstance(step, Go):
            return step


async def _run_stage(run: Run) -> Step:
    if run.lease.crashes >= MAX_CRASHES:
        return Rest.because(Reason.CRASHED, f"{MAX_CRASHES} workers in a row died on this job.")
    try:
        return await STAGES[run.job.stage](run)
    except Halt as halt:
        run.progress.round.output, run.progress.round.config = redact(halt.output), halt.config
        return Rest.because(halt.reason, halt.detail)
    except Temporary as fault:
        return await _back_off(run, fault)


async def _back_off(run: Run, fault: Temporary) -> Step:
    faults = await run.lease.faults()
    if faults >= run.forge.patience:
        return Rest.because(Reason.UNAVAILABLE, f"Gave up after {faults + 1} tries. {fault.detail}")
    seconds = min(run.settings.backoff_seconds * 2**faults, MAX_BACKOFF_SECONDS)
    seconds = max(seconds, fault.retry_after_seconds)
    detail = f"Trying again in {seconds:.0f} s. {fault.detail}"
    return Wait(run.job.state, run.job.stage, detail, seconds, fault=True)


async def _release(run: Run) -> None:
    workshops = run.workshops.values()
    with suppress(Superseded, Temporary):  # a lease that is not released runs out
        await run.lease.release(
            sandbox_seconds=sum(workshop.seconds for workshop in workshops),
            network_bytes=sum(workshop.network_bytes for workshop in workshops),
        )
