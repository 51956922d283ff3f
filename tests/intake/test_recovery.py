from datetime import timedelta

from nightcrew.store.queue import Lane


async def test_lost_deliveries_are_recovered_once_and_old_ones_never(
    standin, widgets, office, queue
):
    # Each delivery's status, and its age in seconds.
    fates = {"old": (0, 3600), "lost": (202, 30), "missed": (0, 1), "queued": (202, 0)}
    for title, (status, age) in fates.items():
        issue = await standin.maintainer.open_issue(widgets, title)
        await standin.maintainer.comment(issue, "/agent")
        await standin.settled()
        standin.deliveries[-1].status_code = status
        for delivery in standin.deliveries[-2:]:
            delivery.created_at -= timedelta(seconds=age)
    assert await office.intake.recover() == 2
    for job in await queue.redis.queued_jobs(queue_name=Lane.SHORT):
        await office.intake.handle(*job.args)
    assert {job.title for job in await office.store.jobs.newest()} == {"lost", "missed"}
    assert await office.intake.recover() == 0
