"""Who is signed in. The database alone is not enough to use a session or its GitHub token."""

import base64
import hashlib
import secrets
import time
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, select

from nightcrew.domain.request import Actor
from nightcrew.store.database import Section, reads, writes
from nightcrew.store.tables import api_tokens, sessions

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class Session(NamedTuple):
    actor: Actor
    github_token: str


def digest(secret: str) -> str:
    """What is stored in place of a secret. Secrets are random, so a plain hash will do."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Sessions(Section):
    @writes
    def begin(self, db: Connection, session: Session, seconds: float) -> str:
        """Gives the secret for the browser to keep."""
        secret, now = secrets.token_urlsafe(), time.time()
        db.execute(sessions.delete().where(sessions.c.expires_at < now))
        values = {
            "digest": digest(secret),
            "user_id": session.actor.id,
            "login": session.actor.login,
            "sealed_token": _seal(secret).encrypt(session.github_token.encode()).decode(),
            "expires_at": now + seconds,
        }
        db.execute(sessions.insert(), values)
        return secret

    @reads
    def find(self, db: Connection, secret: str) -> Session | None:
        live = (sessions.c.digest == digest(secret), sessions.c.expires_at > time.time())
        if row := db.execute(select(sessions).where(*live)).first():
            token = _seal(secret).decrypt(row.sealed_token).decode()
            return Session(Actor(login=row.login, id=row.user_id), token)
        return None

    @writes
    def end(self, db: Connection, secret: str) -> None:
        db.execute(sessions.delete().where(sessions.c.digest == digest(secret)))

    @writes
    def revoke(self, db: Connection, user_id: int) -> None:
        """End everything that acts in the name of someone who has revoked the App."""
        for table in (sessions, api_tokens):
            db.execute(table.delete().where(table.c.user_id == user_id))


def _seal(secret: str) -> "Fernet":
    from cryptography.fernet import Fernet  # every command opens the store, and few need this

    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(f"seal:{secret}".encode()).digest()))
