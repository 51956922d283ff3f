"""Recognises credentials in text, by their form or because this process holds them."""

import re
from collections.abc import Iterable, Iterator

MASK = "[redacted]"
SHORTEST_SECRET = 8  # masking anything shorter would eat ordinary words

_FORMS = {
    "GitHub token": r"gh[pousr]_[A-Za-z0-9._-]{36,}|github_pat_\w{22,}",
    "private key": (
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\s\\A-Za-z0-9+/=:,]|-(?!-)){64,}+"
        r"(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    ),
    "model provider key": r"sk-(?<![\w-]sk-)(?:(?:ant|proj|or)-[\w-]{24,}|[A-Za-z0-9]{40,})",
    "Google API key": r"AIza[\w-]{35}",
    "AWS access key": r"A[KS]IA(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}\b",
    "Slack token": r"xox[abeprs]-[0-9]+-[A-Za-z0-9-]{10,}",
    "Stripe key": r"[rs]k_live_[A-Za-z0-9]{20,}",
    "npm token": r"npm_[A-Za-z0-9]{36}",
    "PyPI token": r"pypi-AgE[\w-]{50,}",
    "Nightcrew token": r"ncw_[\w-]{40,}",
}
_PATTERNS = {kind: re.compile(form) for kind, form in _FORMS.items()}
_JWT = (
    r"eyJ[\w-]{10,2000}\.eyJ[\w-]{10,4000}\.[\w-]{20,}"  # masked, but too common in tests to block
)
_MASKED = [*_PATTERNS.values(), re.compile(_JWT)]
_FORMED = re.compile(f"{_FORMS['GitHub token']}|{_JWT}")
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,256}:)[^\s/@]{1,1024}@")

_held: set[str] = set()


def remember(secrets: Iterable[str]) -> None:
    """Mask these values from now on, whatever they look like."""
    # A short-lived token with a known form needs no entry, so these do not pile up.
    _held.update(s for s in secrets if len(s) >= SHORTEST_SECRET and not _FORMED.fullmatch(s))


def redact(text: str) -> str:
    """Mask credentials. Call this before cutting text, since half a token has no known form."""
    for secret in sorted(_held, key=len, reverse=True):
        text = text.replace(secret, MASK)
    for pattern in _MASKED:
        text = pattern.sub(MASK, text)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", text)


def find_secrets(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """The kind and place of everything that has the form of a credential."""
    for kind, pattern in _PATTERNS.items():
        for match in pattern.finditer(text):
            yield kind, match
