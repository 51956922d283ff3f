"""Renders intake's templates."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from nightcrew.domain.money import dollars, to_micros
from nightcrew.github.markdown import code, inert, inline


def _quoted(text: str) -> str:
    """With every line marked, nobody's text can pose as a heading or as someone else's."""
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


_TEMPLATES = Environment(
    loader=PackageLoader("nightcrew.intake"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "quoted": _quoted,
    "code": code,
    "inert": inert,
    "inline": inline,
    "dollars": dollars,
    "micros": to_micros,
}


def render(name: str, **values: object) -> str:
    return re.sub(r"\n{3,}", "\n\n", _TEMPLATES.get_template(name).render(values)).strip()
