"""Tokens for the HTTP API. Only their hashes are kept."""

import secrets
import time
from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, select

from nightcrew.domain.request import Actor
from nightcrew.domain.value import Value
from nightcrew.store.database import Section, reads, writes
from nightcrew.store.sessions import digest
from nightcrew.store.tables import api_tokens

PREFIX = "ncw_"


class ApiToken(Value):
    id: str
    name: str
    user_id: int
    login: str
    repositories: dict[str, str]  # names by id
    created_at: float
    expires_at: float
    used_at: float | None


class ApiTokens(Section):
    @writes
    def make(
        self,
        db: Connection,
        maker: Actor,
        name: str,
        repositories: Mapping[str, str],
        seconds: float,
    ) -> str:
        """Gives the token itself, which cannot be had again."""
        secret, now = PREFIX + secrets.token_urlsafe(), time.time()
        db.execute(api_tokens.delete().where(api_tokens.c.expires_at < now))
        values = {
            "id": secrets.token_hex(6),
            "digest": digest(secret),
            "name": name,
            "user_id": maker.id,
            "login": maker.login,
            "repositories": dict(repositories),
            "created_at": now,
            "expires_at": now + seconds,
        }
        db.execute(api_tokens.insert(), values)
        return secret

    @reads
    def find(self, db: Connection, secret: str) -> ApiToken | None:
        return next(iter(_live(db, api_tokens.c.digest == digest(secret))), None)

    @reads
    def made_by(self, db: Connection, maker: Actor | None) -> list[ApiToken]:
        """None stands for anyone."""
        return _live(db, api_tokens.c.user_id == maker.id) if maker else _live(db)

    @writes
    def touch(self, db: Connection, token_id: str) -> None:
        db.execute(api_tokens.update().where(api_tokens.c.id == token_id), {"used_at": time.time()})

    @writes
    def revoke(self, db: Connection, token_id: str) -> None:
        db.execute(api_tokens.delete().where(api_tokens.c.id == token_id))


def _live(db: Connection, *conditions: ColumnElement[bool]) -> list[ApiToken]:
    found = select(api_tokens).where(api_tokens.c.expires_at > time.time(), *conditions)
    newest_first = found.order_by(api_tokens.c.created_at.desc())
    return [ApiToken.model_validate(row._asdict()) for row in db.execute(newest_first)]
