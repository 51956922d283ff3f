"""Renders intake's templates."""

import re

from nightcrew.github.markdown import code, inert, inline
from nightcrew.templating import templates


def _quoted(text: str) -> str:
    """With every line marked, nobody's text can pose as a heading or as someone else's."""
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


_TEMPLATES = templates("intake", quoted=_quoted, code=code, inert=inert, inline=inline)


def render(name: str, **values: object) -> str:
    return re.sub(r"\n{3,}", "\n\n", _TEMPLATES.get_template(name).render(values)).strip()
