"""Who is calling, and what they may reach."""

import secrets
import time
from datetime import timedelta
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from nightcrew.demo.standin.state import Installation, Refused, Repository, Token, now
from nightcrew.demo.standin.world import World

_LEVELS = {None: 0, "read": 1, "write": 2}


@cache
def _key() -> rsa.RSAPrivateKey:
    """One for the process, since it is slow to make."""
    return rsa.generate_private_key(65537, 2048)


def private_key() -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return (
        _key()
        .private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
        .decode()
    )


def verify_app(world: World, authorization: str) -> None:
    scheme, _, text = authorization.partition(" ")
    try:
        claims = jwt.decode(
            text if scheme.lower() == "bearer" else "",
            _key().public_key(),
            algorithms=["RS256"],
            options={"require": ["iat", "exp", "iss"]},
        )
    except jwt.InvalidTokenError:
        raise Refused(401, "A JSON web token could not be decoded") from None
    if str(claims["iss"]) not in (str(world.app.id), world.app.client_id):
        raise Refused(404, "Integration not found")
    if claims["exp"] > time.time() + 600:
        raise Refused(401, "'Expiration time' claim ('exp') is too far in the future")


def covers(permissions: dict[str, str], name: str, level: str) -> bool:
    return _LEVELS[permissions.get(name)] >= _LEVELS.get(level, 3)


def mint(
    world: World, installation: Installation, permissions: dict[str, str], ids: set[int] | None
) -> str:
    if installation.suspended_at:
        raise Refused(403, "This installation has been suspended")
    if not all(covers(installation.permissions, *asked) for asked in permissions.items()):
        raise Refused(422, "The permissions requested are not granted to this installation.")
    granted = (permissions or installation.permissions) | {"metadata": "read"}
    text = f"ghs_{world.app.id}_eyJ" + ".".join(map(secrets.token_urlsafe, (24, 288, 64)))
    world.tokens[text] = Token(
        world.app.bot, now() + timedelta(hours=1), installation, granted, ids
    )
    return text


def token(world: World, text: str) -> Token:
    found = world.tokens.get(text)
    if not found or found.expires_at <= now():
        raise Refused(401, "Bad credentials")
    if found.installation and found.installation.id not in world.installations:
        raise Refused(401, "Bad credentials")
    if found.installation and found.installation.suspended_at:
        raise Refused(403, "This installation has been suspended")
    return found


def in_scope(token: Token, home: Repository) -> bool:
    if token.installation is None:
        return home.installation is not None and token.user.login in home.roles
    listed = token.repository_ids is None or home.id in token.repository_ids
    return listed and home.installation is token.installation


def allows(token: Token | None, home: Repository, name: str, level: str) -> bool:
    """Raises 404 if the caller may not even know of the repository."""
    if token and in_scope(token, home):
        if covers(token.permissions, name, level) if token.installation else level == "read":
            return True
    elif home.private:
        raise Refused(404, "Not Found")
    return level == "read" and not home.private
