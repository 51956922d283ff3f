"""A worker dies, sleeps or is told to stop, and the job still ends once."""

import asyncio

import pytest

from nightcrew.demo.model import by_turn, call, finish
from nightcrew.demo.standin import faults
from nightcrew.demo.standin.state import Ruleset
from nightcrew.settings import load_settings
from nightcrew.store.store import open_store
from tests.support.sandbox import clear_home
from tests.support.store import a_request
from tests.support.world import FIXED, Gate, fix

QUICK = {"LEASE_SECONDS": "3"}


def append(word):
    return call("run_command", command=f"echo {word} >> log.txt")


async def assert_ended_once(world):
    job = await world.rested()
    assert (job.state, world.pull.draft, world.pull.commits) == ("awaiting_review", False, 1)
    assert len(world.repository.branches) == 2
    assert [run.head_sha for run in world.repository.check_runs] == [world.pull.head_sha]
    assert (len(world.issue.comments), world.pull.comments) == (1, [])
    return job


async def test_a_killed_workers_job_goes_on_elsewhere_on_the_same_budget(make_fleet, tmp_path):
    in_flight = Gate(finish())
    world, fleet = await make_fleet([append("one"), in_flight, append("two"), finish()], **QUICK)
    doomed, _ = fleet.worker(), await fleet.web()
    await world.label()
    await in_flight.wait()
    reserved = (await world.job()).usage.spent_micros
    doomed.kill()
    try:
        fleet.worker(NIGHTCREW_HOME=str(tmp_path / "another-host"))
        job = await assert_ended_once(world)
    finally:
        fleet.close()
        clear_home(tmp_path / "another-host")
    assert await world.file("log.txt") == "one\ntwo\n"
    assert job.usage.spent_micros > reserved  # the call in flight stays charged in full


async def test_sigterm_hands_a_job_over_without_waiting_for_its_lease(make_fleet):
    world, fleet = await make_fleet([hold := Gate(fix()), fix()], LEASE_SECONDS="3600")
    leaving, _ = fleet.worker(), await fleet.web()
    await world.label()
    await hold.wait()
    fleet.worker()
    leaving.signal("SIGTERM")
    await assert_ended_once(world)
    assert leaving.popen.wait() == 0


PLAIN = ("POST .*git-receive-pack", "POST .*/pulls$"), ("POST .*/check-runs$", "POST .*/graphql")
SIGNED = (("POST .*/git/trees", "POST .*/git/commits"), ("POST .*/git/refs",))


@pytest.mark.parametrize(
    ("signed", "writes"),
    [*((False, writes) for writes in PLAIN), *((True, writes) for writes in SIGNED)],
    ids=["push and open", "check and ready", "tree and commit", "ref"],
)
async def test_a_crash_on_either_side_of_each_write_doubles_nothing(make_fleet, signed, writes):
    world, fleet = await make_fleet(by_turn([fix()]), **QUICK)
    if signed:
        world.repository.rulesets.append(Ruleset(signed_commits=True))
    crashed, worker = [], fleet.worker()

    def crash(*, after):
        async def effect(proceed):
            if after:
                await proceed()
            worker.restart()
            crashed.append(after)
            return await faults.fail()(proceed)

        return effect

    def in_turn(*effects):
        remaining = iter(effects)
        return lambda proceed: next(remaining)(proceed)

    for write in writes:
        world.github.faults.add(write, in_turn(crash(after=False), crash(after=True)), times=2)
    await fleet.web()
    await world.label()

    await assert_ended_once(world)
    assert (len(crashed), len(world.model.requests)) == (2 * len(writes), 1)
    assert await world.file("app.py") == FIXED


async def test_a_paused_worker_is_fenced_and_its_late_comment_is_removed(make_fleet):
    world, fleet = await make_fleet([hold := Gate(append("stale")), fix()], **QUICK)
    world.github.faults.add("POST .*/comments$", late := faults.Hold())
    sleeper, _ = fleet.worker(), await fleet.web()
    await world.label()
    await asyncio.gather(hold.wait(), late.reached.wait())
    sleeper.signal("SIGSTOP")
    fleet.worker()
    await assert_ended_once(world)

    late.released.set()
    await world.github.until(lambda: any(r.method == "DELETE" for r in world.github.requests))
    hold.opened.set()
    sleeper.signal("SIGCONT")
    await world.github.until(lambda: sleeper.said("taken over"))

    await assert_ended_once(world)
    assert "Ready for review" in world.status
    assert await world.file("log.txt") is None


async def test_a_job_that_keeps_killing_workers_ends_with_a_reason(make_world):
    world = await make_world([fix()], start=False)
    world.issue = await world.maintainer.open_issue(world.repository, "Poison")
    async with open_store(world.variables) as store:
        await store.inbox.submit(a_request(repository=world.ours), max_queued=1)
        for _ in range(5):  # each takes the job and is never heard of again
            dying = load_settings({"NIGHTCREW_LEASE_SECONDS": "1e-9"})
            assert await store.claims.next("dying", dying)
    await world.start()
    assert ((await world.rested()).reason, world.model.requests) == ("crashed", [])
    assert "died on this job" in world.status
