"""Which workers are alive, and what each can take."""

import time

from pydantic import JsonValue
from sqlalchemy import Connection, select

from nightcrew.domain.value import Value
from nightcrew.store.database import Section, reads, upsert, writes
from nightcrew.store.tables import workers

SILENT_SECONDS = 60


class WorkerStatus(Value):
    id: str
    host: str
    started_at: float
    concurrency: int
    profiles: tuple[str, ...]
    jobs: tuple[str, ...]
    sandboxes: tuple[dict[str, JsonValue], ...]
    engine_problem: str | None  # None while Docker answers


class Workers(Section):
    @writes
    def announce(self, db: Connection, status: WorkerStatus) -> None:
        now = time.time()
        upsert(db, workers, id=status.id, seen_at=now, status=status.model_dump())
        db.execute(workers.delete().where(workers.c.seen_at < now - SILENT_SECONDS))

    @writes
    def leave(self, db: Connection, worker_id: str) -> None:
        db.execute(workers.delete().where(workers.c.id == worker_id))

    @reads
    def alive(self, db: Connection) -> list[WorkerStatus]:
        heard = select(workers.c.status).where(workers.c.seen_at > time.time() - SILENT_SECONDS)
        return [WorkerStatus.model_validate(s) for s in db.scalars(heard.order_by(workers.c.id))]
