"""Small facts that expire: results on a base commit, handled deliveries, things said once."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, select

from nightcrew.store.database import Section, insert_into, reads, upsert, writes
from nightcrew.store.tables import cache

DAY_SECONDS = 24 * 60 * 60
DEFAULT_SECONDS = 14 * DAY_SECONDS  # longer than GitHub keeps a delivery


class Cache(Section):
    @reads
    def get(self, db: Connection, key: str) -> str | None:
        live = select(cache.c.value).where(cache.c.key == key, cache.c.expires_at > time.time())
        value: str | None = db.scalar(live)
        return value

    @reads
    def missing(self, db: Connection, keys: Sequence[str]) -> list[str]:
        live = select(cache.c.key).where(cache.c.key.in_(keys), cache.c.expires_at > time.time())
        known = set(db.scalars(live))
        return [key for key in keys if key not in known]

    @reads
    def under(self, db: Connection, prefix: str) -> dict[str, str]:
        """Every value whose key starts with `prefix`, by the rest of its key."""
        starts = cache.c.key.startswith(prefix, autoescape=True)
        live = db.execute(select(cache).where(starts, cache.c.expires_at > time.time()))
        return {row.key.removeprefix(prefix): row.value for row in live}

    @writes
    def put(
        self, db: Connection, key: str, value: str = "", seconds: float = DEFAULT_SECONDS
    ) -> None:
        upsert(db, cache, key=key, value=value, expires_at=time.time() + seconds)

    @writes
    def first(self, db: Connection, key: str, seconds: float = DEFAULT_SECONDS) -> bool:
        """True for one caller only, on any host, until the key expires."""
        now = time.time()
        db.execute(cache.delete().where(cache.c.key == key, cache.c.expires_at <= now))
        add = insert_into(db, cache).values(key=key, value="", expires_at=now + seconds)
        return db.scalar(add.on_conflict_do_nothing().returning(cache.c.key)) is not None

    @writes
    def drop(self, db: Connection, key: str) -> None:
        db.execute(cache.delete().where(cache.c.key == key))
