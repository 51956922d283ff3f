import random

from nightcrew.domain.events import Event
from nightcrew.web.transcript import PAGE, page_after, page_before


def steps(count):
    """Replies of one to five calls, whose results come one by one or after all of the calls."""
    chance = random.Random(1)
    for step in range(count):
        names = [f"{step}.{number}" for number in range(chance.randint(1, 5))]
        order = [(kind, name) for name in names for kind in ("tool_call", "tool_result")]
        yield Event(kind="say", text=str(step))
        for kind, name in chance.choice((order, sorted(order))):
            yield Event(kind=kind, text=name, data={"id": name[-1]})  # some models reuse ids


def assert_whole(entries, events):
    shown = [event for event in events if event.kind != "tool_result"]
    assert [entry.event for entry in entries if entry.event.kind in ("say", "tool_call")] == shown
    calls = [entry for entry in entries if entry.event.kind == "tool_call"]
    assert all(call.result.text == call.event.text and not call.running for call in calls)


async def test_paging_back_shows_each_call_once_with_its_result(store, journal):
    events, entries, before = list(steps(300)), [], None
    await journal.write(events=events)

    while True:
        page = await page_before(store, journal.job_id, before, live=True)
        entries[:0] = page.entries
        assert len(page.entries) <= PAGE
        if not (before := page.earlier):
            break

    assert_whole(entries, events)


async def test_following_gives_each_call_its_result_however_the_polls_fall(store, journal):
    events, chance, seen, after, written = list(steps(300)), random.Random(2), {}, 0, 0

    for _ in range(80):
        more = chance.choice((1, 1, 2, 3, 7, PAGE + 30))
        await journal.write(events=events[written : written + more])
        written += more
        page = await page_after(store, journal.job_id, after, live=True)
        seen, after = seen | {entry.id: entry for entry in page.entries}, page.resume

    assert_whole(list(seen.values()), events)


async def test_a_call_that_never_returned_does_not_run_for_ever(store, journal):
    await journal.emit(Event(kind="tool_call", text="sleep", data={"id": "1"}))
    running = await page_before(store, journal.job_id, None, live=True)
    stopped = await page_after(store, journal.job_id, running.resume, live=False)
    await journal.emit(Event(kind="say", text="Where was I?"))
    resumed = await page_after(store, journal.job_id, running.resume, live=True)

    assert running.entries[-1].running
    assert [entry.running for entry in stopped.entries + resumed.entries] == [False] * 3
    assert resumed.resume == resumed.entries[-1].id
