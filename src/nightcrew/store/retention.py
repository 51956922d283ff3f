"""Forgets what is old. Job records and the ledger stay."""

import time

from sqlalchemy import Connection, exists, select

from nightcrew.store.cache import DAY_SECONDS
from nightcrew.store.database import Section, writes
from nightcrew.store.tables import cache, checkpoints, events, inbox, jobs, messages, patches

BATCH = 200  # jobs in one transaction, so that other writers never wait long


class Retention(Section):
    async def expire(self, transcript_days: float) -> None:
        while await self._expire_some(time.time() - transcript_days * DAY_SECONDS):
            pass

    @writes
    def _expire_some(self, db: Connection, before: float) -> bool:
        db.execute(cache.delete().where(cache.c.expires_at < time.time()))
        old = select(jobs.c.id).where(
            jobs.c.finished_at < before, exists().where(events.c.job_id == jobs.c.id)
        )
        ids = list(db.scalars(old.limit(BATCH).with_for_update()))
        for table in (messages, events, checkpoints, patches):
            db.execute(table.delete().where(table.c.job_id.in_(ids)))
        # The rows stay, since their sources say what has been asked before.
        blank = {"text": "", "images": [], "told": [], "read_at": time.time()}
        db.execute(inbox.update().where(inbox.c.job_id.in_(ids)).values(blank))
        return len(ids) == BATCH
