import pytest


async def test_the_label_is_created_on_installation(standin, office):
    home = await standin.create_repository("acme/new")
    await office.deliver()
    assert home.labels["agent"].description


@pytest.mark.parametrize(
    ("change", "closed"),
    [
        (lambda github, home: github.suspend(home.installation), False),
        (lambda github, home: github.archive(home), False),
        (lambda github, home: github.uninstall(home.installation), True),
        (lambda github, home: github.deselect(home), True),
    ],
)
async def test_losing_access_ends_the_work(standin, widgets, office, issue, change, closed):
    await office.say(issue, "/agent")
    change(standin, widgets)
    job = await office.deliver()
    assert (job.state, job.closed) == ("cancelled", closed)
    assert (str(widgets.id) in await office.store.removals.recent()) is closed


@pytest.mark.parametrize("overrides", [{"ALLOWED_ACCOUNTS": "acme,friend"}])
async def test_a_job_follows_its_repository_among_allowed_accounts(standin, widgets, office, issue):
    await office.say(issue, "/agent")
    standin.rename(widgets, "gadgets")
    assert (await office.deliver()).repository.name == "acme/gadgets"
    for owner, closed in (("friend", False), ("stranger", True)):
        await standin.create_repository(f"{owner}/first")
        standin.transfer(widgets, owner)
        job = await office.deliver()
        assert (job.repository.name, job.closed) == ("friend/gadgets", closed)
