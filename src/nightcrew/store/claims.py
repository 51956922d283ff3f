"""Which job a worker gets next."""

import time
from collections import Counter

from sqlalchemy import ColumnElement, Connection, func, or_, select

from nightcrew.domain.states import State
from nightcrew.settings import Settings
from nightcrew.store import rows
from nightcrew.store.database import Section, reads, take_turns, writes
from nightcrew.store.lease import Lease
from nightcrew.store.tables import AnyRow, jobs

STRANDED_SECONDS = 600  # long enough for a worker to restart
_ON_GITHUB = jobs.c.installation_id.is_not(None)  # a local job belongs to its own command
_WAITING_FOR_CI = jobs.c.state == State.WAITING_FOR_CI


def _ready() -> ColumnElement[bool]:
    now = time.time()
    return (jobs.c.due_at <= now) & (jobs.c.lease_until < now) & _ON_GITHUB


class Claims(Section):
    @writes
    def next(self, db: Connection, owner: str, settings: Settings) -> Lease | None:
        """The job that has waited longest, passing over repositories that have their share."""
        take_turns(db, "claims")
        held = (jobs.c.due_at.is_not(None), jobs.c.lease_until >= time.time(), ~_WAITING_FOR_CI)
        running = Counter(db.scalars(select(jobs.c.repository_id).where(*held)))
        full = [key for key, n in running.items() if n >= settings.max_running_per_repository]
        served = or_(jobs.c.profile.is_(None), jobs.c.profile.in_(settings.profiles))
        best = (
            select(jobs)
            .where(_ready(), ~_WAITING_FOR_CI, served)
            .order_by(jobs.c.state != State.RUNNING, jobs.c.repository_id.in_(full), jobs.c.due_at)
        )
        row = db.execute(best.limit(1).with_for_update(skip_locked=True)).first()
        return self._take(db, row, owner, settings) if row else None

    @writes
    def poll(self, db: Connection, job_id: str, owner: str, settings: Settings) -> Lease | None:
        """This job, if it is time to look at its CI."""
        due = select(jobs).where(jobs.c.id == job_id, _ready(), _WAITING_FOR_CI)
        row = db.execute(due.with_for_update()).first()
        return self._take(db, row, owner, settings) if row else None

    @writes
    def seize(self, db: Connection, job_id: str, owner: str, settings: Settings) -> Lease:
        """This job at once. Whoever held it is fenced off."""
        return self._take(db, rows.locked(db, job_id), owner, settings)

    @writes
    def unpin(self, db: Connection, served: set[str]) -> None:
        """Let any worker take, and so explain, a job whose profile has long had no worker."""
        stranded = (jobs.c.due_at < time.time() - STRANDED_SECONDS, jobs.c.profile.not_in(served))
        db.execute(jobs.update().where(*stranded, jobs.c.profile.is_not(None)).values(profile=None))

    @reads
    def ready(self, db: Connection) -> tuple[int, list[str]]:
        """How many jobs want a worker, and which want their CI looked at."""
        found = db.execute(select(jobs.c.id, _WAITING_FOR_CI).where(_ready())).all()
        polls = [job_id for job_id, waiting in found if waiting]
        return len(found) - len(polls), polls

    @reads
    def ahead_of(self, db: Connection, job_id: str) -> int:
        mine = select(jobs.c.due_at).where(jobs.c.id == job_id).correlate(None).scalar_subquery()
        ahead = (jobs.c.due_at < mine, jobs.c.state == State.QUEUED, _ON_GITHUB)
        return db.execute(select(func.count()).select_from(jobs).where(*ahead)).scalar_one()

    def _take(self, db: Connection, row: AnyRow, owner: str, settings: Settings) -> Lease:
        now = time.time()
        values = {
            "lease_owner": owner,
            "lease_until": now + settings.lease_seconds,
            "epoch": row.epoch + 1,
            "crashes": row.crashes + (row.lease_owner is not None),
            "started_at": row.started_at or now,
        }
        if row.state == State.QUEUED:
            values |= {"state": State.RUNNING, "detail": "Getting the repository ready."}
        return Lease(self.database, rows.change(db, row, **values), settings)
