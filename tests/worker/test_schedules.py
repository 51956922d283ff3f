import asyncio
import time
from datetime import timedelta

import pytest

from nightcrew.cli.wiring import open_service
from nightcrew.domain.states import Reason
from nightcrew.intake.desk import Desk
from nightcrew.intake.intake import Intake
from nightcrew.worker import schedules

DAY = 24 * 3600
GOAL = "schedules: [{name: deps, cron: '0 3 * * *', timezone: Asia/Tokyo, goal: Update them}]"
LABEL = "schedules: [{name: night, cron: '0 18 * * *', label: later, max_issues: 2}]"


def evening(days):
    """A minute past 18:00 UTC, which is 03:00 in Tokyo."""
    return (time.time() // DAY + days) * DAY + 18 * 3600 + 60


@pytest.fixture
def make_clock(make_world):
    async def make(config):
        world = await make_world([], start=False, config=config, GITHUB_WRITE_INTERVAL_SECONDS="0")
        variables = world.variables | world.github.variables()
        service = await world.running.enter_async_context(open_service(variables))
        store, queue, app = service.store, service.queue, await service.github()
        await schedules.discover(store, app)

        async def strike(now):
            workers = [(Desk(store, queue, app), Intake(store, queue, app)) for _ in range(3)]
            await asyncio.gather(*(schedules.fire_due(*worker, now) for worker in workers))
            return await store.jobs.newest()

        world.store, world.app = store, app
        return world, strike

    return make


async def test_a_goal_fires_once_in_its_time_zone_and_does_not_pile_up(make_clock):
    world, strike = await make_clock(GOAL)
    assert await strike(evening(1) - 120) == []
    (job,) = await strike(evening(1))
    assert job.title == "Update them"
    assert len(await strike(evening(2))) == 1

    await world.store.inbox.close(job.id, Reason.MERGED, "Merged.")
    assert len(await strike(evening(2) + 60)) == 1
    assert len(await strike(evening(3))) == 2


async def test_a_label_takes_a_few_issues_that_a_writer_labelled(make_clock):
    world, strike = await make_clock(LABEL)
    await world.github.person("stranger").open_issue(world.repository, "Theirs", "", ["later"])
    for title in ("One", "Two", "Three"):
        await world.maintainer.open_issue(world.repository, title, "", ["later"])

    two, one = await strike(evening(1))
    assert (one.title, two.title) == ("One", "Two")

    await world.store.inbox.close(one.id, Reason.CLOSED, "Closed.")
    assert [job.title for job in await strike(evening(2))] == ["Three", "Two", "One"]


async def test_a_schedule_that_was_removed_fires_no_more(make_clock):
    world, strike = await make_clock(GOAL)
    await world.maintainer.push(world.repository, "main", {".github/agent.yml": "setup: []\n"})
    await schedules.learn(world.store, world.app.repository(world.ours))
    assert await strike(evening(1)) == []


async def test_a_strangers_issue_that_changed_after_its_label_is_not_taken(make_clock):
    world, strike = await make_clock(LABEL)
    for title in ("Rewritten", "As it was"):
        issue = await world.github.person("stranger").open_issue(world.repository, title)
        await world.maintainer.label(issue, "later")
    world.repository.issues[1].updated_at += timedelta(hours=1)
    assert [job.title for job in await strike(evening(1))] == ["As it was"]
