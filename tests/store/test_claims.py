import asyncio

import pytest

from nightcrew.domain.events import note
from nightcrew.domain.progress import Watch
from nightcrew.domain.request import Repository, Subject
from nightcrew.domain.states import Stage, State
from nightcrew.domain.steps import Wait
from nightcrew.settings import load_settings
from nightcrew.store.fence import Superseded
from tests.support.store import a_request

SETTINGS = load_settings({})


async def queue_jobs(store, repository_id, count):
    repository = Repository(id=repository_id, name=f"acme/{repository_id}", installation_id=1)
    for number in range(1, count + 1):
        request = a_request(repository=repository, subject=Subject(kind="issue", number=number))
        await store.inbox.submit(request, max_queued=100)


async def test_racing_workers_never_share_a_job(store):
    await queue_jobs(store, "a", 5)
    leases = await asyncio.gather(*(store.claims.next(f"w{n}", SETTINGS) for n in range(9)))
    ids = [lease.job.id for lease in leases if lease]
    assert len(ids) == len(set(ids)) == 5


async def test_a_busy_repository_gives_way_only_while_others_wait(store):
    await queue_jobs(store, "busy", 5)
    await queue_jobs(store, "quiet", 1)
    order = [(await store.claims.next("w", SETTINGS)).job.repository.id for _ in range(4)]
    assert order == ["busy", "busy", "quiet", "busy"]


async def test_a_worker_that_was_paused_can_write_nothing(store):
    await queue_jobs(store, "a", 1)
    paused = await store.claims.next("one", load_settings({"NIGHTCREW_LEASE_SECONDS": "0.001"}))
    await asyncio.sleep(0.01)
    successor = await store.claims.next("two", SETTINGS)

    assert (successor.job.id, successor.crashes) == (paused.job.id, 1)
    for write in (
        paused.renew,
        lambda: paused.save(paused.job.progress),
        lambda: paused.keep_patch("a", b""),
        lambda: paused.release(sandbox_seconds=0, network_bytes=0),
        lambda: paused.journal.emit(note("late")),
        lambda: paused.journal.reserve("m", 0, 0),
        lambda: paused.journal.checkpoint("a", "b", b"", 0),
    ):
        with pytest.raises(Superseded):
            await write()


async def test_a_job_goes_only_to_a_worker_that_serves_its_profile(store, lease):
    lease.job.progress.profile = "large"
    await lease.save(lease.job.progress, Wait(State.QUEUED, Stage.PREPARE, "Moving."))
    await lease.release(sandbox_seconds=0, network_bytes=0)
    large = load_settings({"NIGHTCREW_PROFILES": '{"large": {"memory_mb": 16000}}'})
    assert await store.claims.next("small", SETTINGS) is None
    assert (await store.claims.next("large", large)).job.id == lease.job.id


async def test_a_job_whose_profile_has_long_had_no_worker_is_let_go(store, lease):
    lease.job.progress.profile = "gone"
    await lease.save(lease.job.progress, Wait(State.QUEUED, Stage.PREPARE, "Moving.", -3600))
    await lease.release(sandbox_seconds=0, network_bytes=0)
    await store.claims.unpin({"default"})
    assert (await store.claims.next("small", SETTINGS)).job.id == lease.job.id


async def test_a_ci_webhook_brings_the_poll_forward_and_takes_no_worker(store, lease):
    job = lease.job
    job.progress.watch = Watch(commit="abc", parent="", since=0)
    await lease.save(job.progress, Wait(State.WAITING_FOR_CI, Stage.WATCH_CI, "CI.", 600))
    await lease.release(sandbox_seconds=0, network_bytes=0)
    assert await store.claims.poll(job.id, "w", SETTINGS) is None

    assert await store.inbox.hurry(job.repository.id, "other") == []
    assert await store.inbox.hurry(job.repository.id, "abc") == [job.id]

    assert await store.claims.ready() == (0, [job.id])
    assert await store.claims.next("w", SETTINGS) is None
    assert (await store.claims.poll(job.id, "w", SETTINGS)).job.state is State.WAITING_FOR_CI
