"""Turns templates into pages. Everything that a template shows is escaped."""

import hashlib
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

from markupsafe import Markup, escape
from starlette.responses import HTMLResponse, Response

from nightcrew.templating import templates

STATIC = Path(__file__).parent / "static"
LONGEST_TEXT = 20_000

_CODE_SPAN = re.compile(r"(?<!`)`([^`\n]{1,200})`(?!`)")
_UNITS = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{max(seconds, 0):.1f}s"
    at = next(index for index, (_, size) in enumerate(_UNITS) if seconds >= size)
    parts = []
    for unit, size in _UNITS[at : at + 2]:
        count, seconds = divmod(seconds, size)
        parts.append(f"{count:.0f}{unit}")
    return " ".join(parts)


def when(moment: float) -> Markup:
    exact, age = datetime.fromtimestamp(moment, UTC), time.time() - moment
    if not -60 < age < 30 * 86_400:
        words = f"{exact:%b} {exact.day}, {exact.year}"
    else:
        words = "just now" if age < 60 else f"{duration(age).split()[0]} ago"
    tag = Markup('<time datetime="{}" title="{}">{}</time>')
    return tag.format(exact.isoformat(timespec="seconds"), f"{exact:%Y-%m-%d %H:%M:%S} UTC", words)


def amount(count: float) -> str:
    for unit, size in (("B", 10**9), ("M", 10**6), ("K", 10**3)):
        if count >= size:
            return f"{count / size:.1f}{unit}"
    return f"{count:.0f}"


def share(part: float, whole: float) -> float:
    """A percentage that is safe to draw."""
    return round(min(max(100 * part / whole, 0), 100), 2) if whole else 0


def clip(text: str) -> str:
    if (extra := len(text) - LONGEST_TEXT) <= 0:
        return text
    half = LONGEST_TEXT // 2
    return f"{text[:half]}\n[{extra:,} characters left out; the API has them]\n{text[-half:]}"


def prose(text: str) -> Markup:
    """Text as it was written, with `code` set apart. No other Markdown has any effect."""
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(escape(clip(text)))))


def link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, safe='/')}" if given else path


def _static_version() -> str:
    files = b"".join(path.read_bytes() for path in sorted(STATIC.iterdir()))
    return hashlib.sha256(files).hexdigest()[:10]


_templates = templates("web", html=True)
_templates.globals.update(link=link, share=share, now=time.time, version=_static_version())
_templates.filters.update(
    amount=amount,
    clip=clip,
    duration=duration,
    prose=prose,
    when=when,
    thousands="{:,}".format,
    words=lambda name: name.replace("_", " ").capitalize().replace(" ci", " CI"),
)


def render(template: str, status: int = 200, /, **values: object) -> Response:
    page = _templates.get_template(template).render(values)
    # A file name that is not UTF-8 arrives with surrogates in it.
    return HTMLResponse(page.encode(errors="replace"), status)
