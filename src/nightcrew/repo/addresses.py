"""Turns the URLs in `.gitmodules` and `.lfsconfig` into the one form that grants are given for."""

import re
from urllib.parse import urljoin, urlsplit

_HOST = r"(?P<host>[A-Za-z0-9][A-Za-z0-9.-]*)"
_FORMS = (
    re.compile(rf"(?P<scheme>https?)://(?:[^@/]*@)?{_HOST}(?P<port>:[0-9]+)?/(?P<path>.+)"),
    re.compile(rf"(?:ssh|git|git\+ssh)://(?:[^@/]*@)?{_HOST}(?::[0-9]+)?/(?P<path>.+)"),
    re.compile(rf"(?:[\w.-]+@)?{_HOST}:/?(?P<path>[^/].*)"),
)
_PATH = re.compile(r"(/(?!\.\.?(/|$))[\w.~+-]+)+", re.ASCII)


def web_address(url: str, parent: str) -> str | None:
    """`https://host/owner/name`, or None for a local path and anything else that is unusual."""
    if url.startswith(("./", "../")):
        url = urljoin(f"{parent.rstrip('/')}/", url)
    match = next(filter(None, (form.fullmatch(url) for form in _FORMS)), None)
    if not match:
        return None
    parts, home = match.groupdict(), urlsplit(parent)
    host, path = parts["host"].lower(), "/" + parts["path"].rstrip("/").removesuffix(".git")
    if not _PATH.fullmatch(path):
        return None
    if host == home.hostname and not parts.get("port"):
        return f"{home.scheme}://{home.netloc}{path}"
    return f"{parts.get('scheme', 'https')}://{host}{parts.get('port') or ''}{path}"
