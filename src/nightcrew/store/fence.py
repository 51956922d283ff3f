"""The check before each of a worker's writes: is this job still its own?"""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from nightcrew.store.tables import AnyRow, jobs

_LOCK = (
    select(*(column for column in jobs.c if column.name not in ("progress", "report")))
    .where(jobs.c.id == bindparam("job"))
    .with_for_update()
)


class Superseded(Exception):
    """Another worker has the job, or a person stopped or restarted it."""


@dataclass(frozen=True)
class Fence:
    job_id: str
    epoch: int
    round: int

    def to_record(self, db: Connection) -> AnyRow:
        """Lock the job to record what has happened, which a stopped job may still do."""
        row = db.execute(_LOCK, {"job": self.job_id}).one()
        if row.epoch != self.epoch:
            raise Superseded
        return row

    def to_go_on(self, db: Connection) -> AnyRow:
        """Lock the job to take it further."""
        row = self.to_record(db)
        if not self.holds(row):
            raise Superseded
        return row

    def holds(self, row: AnyRow) -> bool:
        return (row.epoch, row.round) == (self.epoch, self.round) and row.due_at is not None
