"""The App's JWT, and the installation tokens that it buys."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from nightcrew import redact
from nightcrew.github.models import Model
from nightcrew.settings import SettingError

JWT_SECONDS = 540  # GitHub allows ten minutes, by its own clock
JWT_REUSE_SECONDS = 240
RENEW_BEFORE_SECONDS = 20 * 60  # so that a token outlasts the longest fetch that it starts


@lru_cache(maxsize=1)
def load_key(pem: str) -> RSAPrivateKey:
    """Loading checks the key, which is slow enough to belong in a thread."""
    try:
        key = load_pem_private_key(pem.encode(), password=None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise SettingError("NIGHTCREW_GITHUB_PRIVATE_KEY: is not a readable RSA private key.")
    return key


class AppKey:
    def __init__(self, app_id: int, pem: str) -> None:
        self._app_id = app_id
        self._pem = pem
        self._jwt = ""
        self._signed_at = 0

    async def check(self) -> None:
        await asyncio.to_thread(load_key, self._pem)

    async def token(self, refused: str | None) -> str:
        now = int(time.time())
        if refused or now - self._signed_at > JWT_REUSE_SECONDS:
            claims = {"iss": str(self._app_id), "iat": now - 60, "exp": now + JWT_SECONDS}
            self._jwt, self._signed_at = jwt.encode(claims, load_key(self._pem), "RS256"), now
        return self._jwt


class Grant(Model):
    token: str
    expires_at: datetime


@dataclass
class InstallationToken:
    """The current token of one scope. Callers that arrive together share one request."""

    mint: Callable[[], Awaitable[Grant]]
    _grant: Grant | None = field(default=None, repr=False)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def get(self, refused: str | None = None) -> str:
        async with self._lock:
            grant = self._grant
            if (
                grant is None
                or grant.token == refused
                or grant.expires_at.timestamp() - time.time() < RENEW_BEFORE_SECONDS
            ):
                return await self.renew()
            return grant.token

    async def renew(self) -> str:
        self._grant = await self.mint()
        redact.remember([self._grant.token])
        return self._grant.token
