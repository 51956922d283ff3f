import pytest

from nightcrew.domain.request import Actor
from nightcrew.domain.states import Reason, State
from nightcrew.intake.refusal import Refusal
from nightcrew.intake.task import Task

ACTOR = Actor(login="maintainer")


def task(**changes):
    return Task(**{"repository": "acme/widgets", "goal": "Update\nthe dependencies"} | changes)


async def test_a_task_becomes_one_job(office):
    asked = task(provider="anthropic", limits={"max_iterations": 9}, reviewers=["acme/core"])
    first, again = [await office.desk.submit_task(asked, ACTOR, "key") for _ in range(2)]
    job = first.job
    assert (again.job.id, first.fresh, again.fresh) == (job.id, True, False)
    assert (job.title, job.orders.model, job.limits.max_iterations) == (
        "Update",
        "anthropic:large",
        9,
    )
    assert "> the dependencies" in await office.letter(job)


async def test_a_bad_task_is_refused_by_the_name_of_its_field(standin, office):
    await standin.create_repository("other/widgets")
    standin.archive(await standin.create_repository("acme/old"))
    for field, changes in [
        ("repository", {"repository": "acme/none"}),
        ("repository", {"repository": "other/widgets"}),
        ("repository", {"repository": "acme/old"}),
        ("base_branch", {"base_branch": "none"}),
        ("provider", {"provider": "none"}),
        ("model", {"provider": "openai", "model": "large"}),
        ("limits.max_cost_usd", {"limits": {"max_cost_usd": 26}}),
        ("limits.ci_retries", {"limits": {"ci_retries": 99}}),
    ]:
        with pytest.raises(Refusal) as refused:
            await office.desk.submit_task(task(**changes), ACTOR)
        assert refused.value.field == field
    assert await office.store.jobs.newest() == []


async def test_a_job_is_steered_stopped_and_retried_until_it_is_closed(office):
    desk = office.desk
    job, _ = await desk.submit_task(task(), ACTOR)
    await desk.steer(job, ACTOR, "Leave Django alone")
    job = await desk.retry(await desk.stop(job, ACTOR), ACTOR)
    assert job.state is State.QUEUED
    _, steered, retried = await office.letters(job)
    assert "Leave Django alone" in steered.text
    assert "Try again" in retried.text
    await desk.close(job, Reason.MERGED, "Merged.")
    with pytest.raises(Refusal, match="closed"):
        await desk.steer(await office.store.jobs.get(job.id), ACTOR, "More")


async def test_a_schedule_takes_only_what_a_writer_labelled(standin, widgets, widgets_api, office):
    await standin.person("stranger").open_issue(widgets, "Theirs", "", ["overnight"])
    await standin.maintainer.open_issue(widgets, "Ours", "", ["overnight"])
    taken = [
        await office.intake.take_issue(widgets_api.repository, issue, "overnight", f"night:{n}")
        for n, issue in enumerate(await widgets_api.issues.labelled("overnight") * 2)
    ]
    assert [receipt and receipt.job.title for receipt in taken] == [None, "Ours", None, None]
