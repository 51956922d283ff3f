"""Running totals of how long stages take and how rounds end, counted as jobs change."""

import math
import time
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from nightcrew.domain.events import EventKind
from nightcrew.domain.states import State
from nightcrew.store.database import Section, insert_into, reads
from nightcrew.store.tables import AnyRow, events, jobs, tallies

BUCKET_SECONDS = (0.25, 1, 5, 15, 60, 300, 900, 1800, 3600, 7200, math.inf)
STAGE = "stage"  # label: a stage, or "queued"; detail: the bucket
OUTCOME = "outcome"  # label: the state; detail: the reason


class Tally(NamedTuple):
    label: str
    detail: str
    times: int
    seconds: float


class Tallies(Section):
    @reads
    def named(self, db: Connection, name: str) -> list[Tally]:
        found = select(*(tallies.c[field] for field in Tally._fields)).where(tallies.c.name == name)
        return [Tally(*row) for row in db.execute(found)]

    @reads
    def active(self, db: Connection) -> dict[str, tuple[int, float]]:
        """For each active state, how many jobs are in it and when the first of them fell due."""
        found = select(jobs.c.state, func.count(), func.min(jobs.c.due_at))
        # A range, unlike IS NOT NULL, keeps SQLite on the small index of due jobs.
        found = found.where(jobs.c.due_at > 0).group_by(jobs.c.state)
        return {state: (count, due_at) for state, count, due_at in db.execute(found)}


def count(db: Connection, old: AnyRow, new: AnyRow) -> None:
    """Call this before the change's own events are logged."""
    phase = _phase(old)
    if phase is not None and phase != _phase(new):
        kind = EventKind.STATE if phase == State.QUEUED else EventKind.STAGE
        starts = select(events.c.at).where(events.c.job_id == old.id, events.c.kind == kind)
        began = db.scalar(starts.order_by(events.c.id.desc()).limit(1)) or old.created_at
        seconds = max(time.time() - began, 0)
        _add(db, STAGE, phase, str(next(b for b in BUCKET_SECONDS if seconds <= b)), seconds)
    if new.due_at is None and (new.state, new.reason) != (old.state, old.reason):
        _add(db, OUTCOME, new.state, new.reason or "", 0)


def _phase(row: AnyRow) -> str | None:
    if row.due_at is None:
        return None
    return str(row.state if row.state == State.QUEUED else row.stage)


def _add(db: Connection, name: str, label: str, detail: str, seconds: float) -> None:
    first = insert_into(db, tallies).values(
        name=name, label=label, detail=detail, times=1, seconds=seconds
    )
    more = {"times": tallies.c.times + 1, "seconds": tallies.c.seconds + seconds}
    db.execute(first.on_conflict_do_update(index_elements=tallies.primary_key, set_=more))
