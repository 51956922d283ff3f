"""A stretch of a job's events, with each tool call beside its result."""

from dataclasses import dataclass

from nightcrew.domain.events import Event, EventKind
from nightcrew.store.jobs import Logged
from nightcrew.store.store import Store

PAGE = 200  # events
LOOKAHEAD = 50  # how far past the end of a page a call's result is looked for


@dataclass
class Entry:
    id: int
    at: float
    event: Event
    result: Event | None = None
    running: bool = False


@dataclass(frozen=True)
class Stretch:
    entries: list[Entry]
    earlier: int | None  # the `before` that gives the page above, if there is one
    resume: int  # the `after` that gives what is new, and again the calls that are still running


async def page_before(store: Store, job_id: str, before: int | None, *, live: bool) -> Stretch:
    """With no `before`, the last page."""
    after = await store.listing.rewind(job_id, PAGE, before)
    found = await store.jobs.events(job_id, after=after, limit=PAGE + LOOKAHEAD)
    entries = [entry for entry in _pair(found) if before is None or entry.id < before]
    resume = _resume(entries, found, after, live=live and before is None)
    return Stretch(entries, after + 1 if after else None, resume)


async def page_after(store: Store, job_id: str, after: int, *, live: bool) -> Stretch:
    found = await store.jobs.events(job_id, after=after, limit=PAGE)
    entries = _pair(found)
    return Stretch(entries, None, _resume(entries, found, after, live=live or len(found) == PAGE))


def _pair(found: list[Logged]) -> list[Entry]:
    """A result whose call is not here is left out: it is shown with that call."""
    entries: list[Entry] = []
    calls: dict[str, Entry] = {}
    for logged in found:
        event = logged.event
        if event.kind is not EventKind.TOOL_RESULT:
            entries.append(Entry(*logged))
            if event.kind is EventKind.TOOL_CALL:
                calls[str(event.data.get("id"))] = entries[-1]
        elif call := calls.pop(str(event.data.get("id")), None):
            call.result = event
    return entries


def _resume(entries: list[Entry], found: list[Logged], after: int, *, live: bool) -> int:
    """Mark the calls that may yet get a result, and go back far enough to see them again."""
    resume = found[-1].id if found else after
    for entry in reversed(entries[-LOOKAHEAD:] if live else []):
        if entry.event.kind in (EventKind.SAY, EventKind.STAGE):
            break  # whatever was called before this was interrupted
        if entry.event.kind is EventKind.TOOL_CALL and entry.result is None:
            entry.running, resume = True, entry.id - 1
    return resume
