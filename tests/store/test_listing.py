"""What the dashboard asks of the jobs: lists, costs and tallies."""

from nightcrew.domain.progress import Progress
from nightcrew.domain.request import Repository, Subject
from nightcrew.domain.states import Reason, Stage, State
from nightcrew.domain.steps import Go, Rest
from nightcrew.store import tallies
from nightcrew.store.costs import Ending, Spend
from nightcrew.store.listing import Search
from nightcrew.store.tables import jobs
from tests.support.store import a_request, claimed

OTHER = Repository(id="2", name="acme/other", installation_id=1)


async def submit(store, number, **changes):
    request = a_request(subject=Subject(kind="issue", number=number), **changes)
    return (await store.inbox.submit(request, max_queued=100)).job


async def test_a_search_takes_words_numbers_and_ids_literally(store):
    titles = ("Fix the Parser", "100% of a_b", "1000 of axb")
    ids = [(await submit(store, n, title=title)).id for n, title in enumerate(titles, 1)]
    hidden = await submit(store, 1, title="Fix the parser", repository=OTHER)
    await store.inbox.stop(ids[2], "Stopped.")

    for search, expected in [
        (Search(["1"], text="parser FIX"), ids[:1]),
        (Search(["1"], text="0%"), ids[1:2]),
        (Search(["1"], text="a_b"), ids[1:2]),
        (Search(["1"], text="#3"), ids[2:]),
        (Search(["1"], text=ids[0]), ids[:1]),
        (Search(["1"], text=hidden.id), []),
        (Search(["1"], states=[State.CANCELLED]), ids[2:]),
        (Search([]), []),
    ]:
        assert [job.id for job in (await store.listing.page(search, 10))[0]] == expected
    assert await store.listing.counts(["1"]) == {"1": {"queued": 2, "cancelled": 1}}


async def test_paging_loses_no_job_of_the_same_instant(store):
    ids, seen, more = [(await submit(store, number)).id for number in range(1, 6)], [], True
    await store.database.run(lambda db: db.execute(jobs.update().values(created_at=1)), write=True)

    while more:
        page, more = await store.listing.page(Search(["1"], before=seen[-1] if seen else None), 2)
        seen += [job.id for job in page]

    assert sorted(seen) == sorted(ids)


async def test_costs_are_whole_numbers_within_the_repositories_and_the_period(store, lease):
    await lease.journal.reserve("model", 1, 700)
    await (await claimed(store, repository=OTHER)).journal.reserve("model", 1, 50)
    await lease.save(Progress(), Rest.because(Reason.LOOP, "Stuck."))

    (total,) = (await store.costs.by("model")).values()

    assert (total, type(total.spent_micros)) == (Spend(750), int)
    assert await store.costs.by("repository_id", ["1"]) == {"1": Spend(700)}
    assert await store.costs.by("day", []) == await store.costs.by("day", ["1"], "9999") == {}
    assert [line[1:] for line in await store.costs.lines(["2"], "")] == [("2", "model", Spend(50))]
    assert await store.costs.endings(["1", "2"], 0) == [
        Ending("needs_human", "loop", 0, 1, 0, 700, 0)
    ]
    assert await store.costs.endings(["1"], 1e12) == []


async def test_tallies_count_each_visit_and_outlive_the_transcript(store, lease):
    for stage in (Stage.WORK, Stage.WORK, Stage.VERIFY, Stage.WORK):
        await lease.save(Progress(), Go(stage, "Going on."))
    assert (await store.tallies.active())["running"][0] == 1
    assert (len(await store.listing.milestones(lease.job.id))) == 5
    for _ in range(2):
        await store.inbox.stop(lease.job.id, "Stopped.")
    await store.retention.expire(1e-9)

    stages = await store.tallies.named(tallies.STAGE)

    visits = sorted(tally.label for tally in stages for _ in range(tally.times))
    assert visits == ["prepare", "queued", "verify", "work", "work"]
    assert await store.tallies.named(tallies.OUTCOME) == [("cancelled", "stopped", 1, 0)]
    assert await store.tallies.active() == {}
