"""Which jobs GitHub is out of date on, and the reporter's turn to mend that."""

import time
from dataclasses import dataclass

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from nightcrew.domain.job import Job
from nightcrew.store import rows
from nightcrew.store.database import Section, reads, writes
from nightcrew.store.tables import jobs


class Shown(BaseModel):
    """What the reporter has put on GitHub."""

    version: int = 0  # of the job, when a turn last ran to its end
    comment_id: int | None = None
    body: str = ""
    edited_at: float = 0
    delivered: list[str] = Field(default_factory=list)
    doubted_at: float = 0  # when a write was last left with an unknown outcome


@dataclass
class Turn:
    job: Job
    shown: Shown
    version: int
    until: float
    interrupted: bool  # the turn before this one never ended


class Reports(Section):
    @reads
    def due(self, db: Connection) -> list[str]:
        now = time.time()
        stale = select(jobs.c.id).where(
            jobs.c.report_at <= now, jobs.c.report_until < now, jobs.c.installation_id.is_not(None)
        )
        return list(db.scalars(stale))

    @reads
    def shown(self, db: Connection, job_id: str) -> bool:
        """Whether GitHub shows the job as it is now."""
        row = db.execute(select(jobs.c.report, jobs.c.version).where(jobs.c.id == job_id)).one()
        return bool(Shown.model_validate(row.report).version == row.version)

    @writes
    def begin(self, db: Connection, job_id: str, seconds: float) -> Turn | None:
        row, now = rows.locked(db, job_id), time.time()
        if row.report_at is None or row.report_at > now or row.report_until >= now:
            return None
        db.execute(jobs.update().where(jobs.c.id == job_id).values(report_until=now + seconds))
        shown = Shown.model_validate(row.report)
        return Turn(rows.to_job(row), shown, row.version, now + seconds, row.report_until > 0)

    @writes
    def extend(self, db: Connection, turn: Turn, seconds: float) -> bool:
        """Keep the turn, unless another reporter has taken it."""
        if rows.locked(db, turn.job.id).report_until != turn.until:
            return False
        turn.until = time.time() + seconds
        db.execute(jobs.update().where(jobs.c.id == turn.job.id).values(report_until=turn.until))
        return True

    @writes
    def end(self, db: Connection, turn: Turn, again_at: float | None) -> bool:
        """End the turn, and say whether the job changed during it."""
        row = rows.locked(db, turn.job.id)
        if row.report_until != turn.until:
            return False
        changed = bool(row.version != turn.version)
        values = {
            "report": turn.shown.model_dump(),
            "report_until": 0,
            "report_at": row.report_at if changed else again_at,
        }
        db.execute(jobs.update().where(jobs.c.id == row.id).values(values))
        return changed
