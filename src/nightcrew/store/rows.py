"""What every query on a job's row shares: reading it, changing it and logging events."""

import time
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, func, select

from nightcrew.domain.events import Event, EventKind
from nightcrew.domain.job import Job, Usage
from nightcrew.domain.states import Reason, Stage, State
from nightcrew.redact import redact
from nightcrew.store import tallies
from nightcrew.store.tables import AnyRow, events, inbox, jobs


def to_job(row: AnyRow) -> Job:
    values = row._asdict()
    return Job.model_validate(
        {
            **values,
            "repository": {
                "id": row.repository_id,
                "name": row.repository,
                "installation_id": row.installation_id,
            },
            "subject": {"kind": row.subject_kind, "number": row.subject_number},
            "closed": row.closed_at is not None,
            "usage": {name: values[name] for name in Usage.model_fields},
        }
    )


def locked(db: Connection, job_id: str) -> AnyRow:
    return db.execute(select(jobs).where(jobs.c.id == job_id).with_for_update()).one()


def change(db: Connection, row: AnyRow, **values: Any) -> AnyRow:
    """Change a locked row in a way that people should hear of."""
    values = {"version": row.version + 1, "report_at": time.time(), **values}
    new = db.execute(jobs.update().where(jobs.c.id == row.id).values(values).returning(jobs)).one()
    news = []
    if (new.state, new.reason) != (row.state, row.reason):
        data = {"state": new.state, "reason": new.reason}
        news.append(Event(kind=EventKind.STATE, text=new.detail, data=data))
    at_work = new.state in (State.RUNNING, State.WAITING_FOR_CI)
    if at_work and (new.stage != row.stage or row.state == State.QUEUED):
        news.append(Event(kind=EventKind.STAGE, text=new.detail, data={"stage": new.stage}))
    tallies.count(db, row, new)
    log(db, row.id, news)
    return new


def log(db: Connection, job_id: str, news: Iterable[Event]) -> None:
    now = time.time()
    rows = [
        {"job_id": job_id, "at": now, "kind": e.kind, "text": redact(e.text), "data": e.data}
        for e in news
    ]
    if rows:
        db.execute(events.insert(), rows)


def resting(state: State, reason: Reason | None, detail: str) -> dict[str, Any]:
    now = time.time()
    values = {"state": state, "reason": reason, "detail": redact(detail)}
    if reason in (Reason.MERGED, Reason.CLOSED):
        return {**values, "due_at": None, "finished_at": now, "closed_at": now}
    return {**values, "due_at": None, "finished_at": now}


def next_round(db: Connection, row: AnyRow) -> dict[str, Any]:
    return {
        "state": State.QUEUED,
        "stage": Stage.PREPARE,
        "reason": None,
        "detail": "Waiting for a free worker.",
        "round": row.round + 1,
        "round_request": db.scalar(select(func.max(inbox.c.id)).where(inbox.c.job_id == row.id)),
        "due_at": time.time(),
        "finished_at": None,
        "profile": None,  # agent.yml may name another by now
        "crashes": 0,
        "faults": 0,
    }
