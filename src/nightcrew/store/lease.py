"""One worker's hold on one job, through which it makes every change."""

import secrets
import time
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from nightcrew.domain.events import Event, EventKind
from nightcrew.domain.job import Job
from nightcrew.domain.money import to_micros
from nightcrew.domain.progress import Progress
from nightcrew.domain.states import State
from nightcrew.domain.steps import Go, Rest, Step, Wait
from nightcrew.redact import redact
from nightcrew.settings import Settings
from nightcrew.store import rows
from nightcrew.store.database import Database, Section, reads, upsert, writes
from nightcrew.store.fence import Fence
from nightcrew.store.journal import Journal, save_checkpoint
from nightcrew.store.tables import AnyRow, inbox, jobs, patches


class WorkingTree(NamedTuple):
    """A tree that the pipeline puts in place of the agent's, with what `start` lacks of it."""

    start: str
    tree: str
    pack: bytes


class Lease(Section):
    def __init__(self, database: Database, row: AnyRow, settings: Settings) -> None:
        super().__init__(database)
        self.settings = settings
        self.job = rows.to_job(row)  # as it was claimed
        self.crashes: int = row.crashes
        self._fence = Fence(row.id, row.epoch, row.round)
        self.journal = Journal(database, self._fence, settings)

    @reads
    def holds(self, db: Connection) -> bool:
        columns = select(jobs.c.epoch, jobs.c.round, jobs.c.due_at)
        return self._fence.holds(db.execute(columns.where(jobs.c.id == self.job.id)).one())

    @reads
    def faults(self, db: Connection) -> int:
        return int(db.scalar(select(jobs.c.faults).where(jobs.c.id == self.job.id)) or 0)

    @writes
    def renew(self, db: Connection) -> None:
        self._update(db, lease_until=time.time() + self.settings.lease_seconds)

    @writes
    def release(self, db: Connection, *, sandbox_seconds: float, network_bytes: int) -> None:
        self._update(
            db,
            lease_owner=None,
            lease_until=0,
            sandbox_seconds=jobs.c.sandbox_seconds + sandbox_seconds,
            network_bytes=jobs.c.network_bytes + network_bytes,
        )

    @writes
    def keep_patch(self, db: Connection, since: str, patch: bytes) -> None:
        row = self._fence.to_record(db)
        upsert(db, patches, job_id=row.id, since=since, patch=patch)
        if row.due_at is None:  # it was stopped, and its comment went out without this
            rows.change(db, rows.locked(db, row.id))

    @writes
    def save(
        self,
        db: Connection,
        progress: Progress,
        step: Step | None = None,
        tree: WorkingTree | None = None,
    ) -> Job:
        """Store what a stage did together with what comes next, so that a crash splits neither."""
        row = self._fence.to_go_on(db)
        values = _columns(progress)
        if tree:
            save_checkpoint(db, row.id, *tree)
        if isinstance(step, Go | Wait):
            values |= _moving(row, step)
            _tell_model(db, row.id, step.feedback)
        elif isinstance(step, Rest):
            values |= rows.resting(step.state, step.reason, step.detail)
        row = rows.change(db, row, **values)
        idle = row.due_at is None or (isinstance(step, Wait) and step.state is State.WAITING_FOR_CI)
        if idle and row.closed_at is None and _asked_meanwhile(db, row):
            row = rows.change(db, row, **rows.next_round(db, row))
        return rows.to_job(row)

    def _update(self, db: Connection, **values: Any) -> None:
        self._fence.to_record(db)
        db.execute(jobs.update().where(jobs.c.id == self.job.id).values(values))


def _columns(progress: Progress) -> dict[str, Any]:
    values = {
        "progress": progress.model_dump(),
        "profile": progress.profile,
        "budget_micros": to_micros(progress.limits.max_cost_usd),
        "ci_retries": progress.ci_retries,
    }
    return {**values, "pull_number": progress.pull.number} if progress.pull else values


def _moving(row: AnyRow, step: Go | Wait) -> dict[str, Any]:
    values: dict[str, Any] = {"stage": step.stage, "detail": redact(step.detail), "crashes": 0}
    if isinstance(step, Go):
        return {**values, "faults": 0}
    values |= {"state": step.state, "due_at": time.time() + step.seconds}
    return {**values, "faults": row.faults + 1 if step.fault else 0}


def _tell_model(db: Connection, job_id: str, text: str) -> None:
    if text:
        letter = {"job_id": job_id, "source": f"feedback:{secrets.token_hex()}", "text": text}
        db.execute(inbox.insert(), {**letter, "images": [], "told": [], "created_at": time.time()})
        rows.log(db, job_id, [Event(kind=EventKind.FEEDBACK, text=text)])


def _asked_meanwhile(db: Connection, row: AnyRow) -> bool:
    """Only a request newer than the round counts, or a job that cannot start would never rest."""
    unread = select(inbox.c.id).where(
        inbox.c.job_id == row.id,
        inbox.c.id > row.round_request,
        inbox.c.author.is_not(None),
        inbox.c.read_at.is_(None),
    )
    return db.scalar(unread.limit(1)) is not None
