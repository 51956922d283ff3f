"""Renders the templates: `letters/` for the model, and `github/` for people."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from nightcrew.domain.money import dollars, to_micros
from nightcrew.github import markdown


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("nightcrew.pipeline"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # Text that Nightcrew did not write goes through one of these on its way to GitHub.
    for safe in (markdown.inert, markdown.inline, markdown.code, markdown.fence):
        environment.filters[safe.__name__] = safe
    environment.filters |= {"dollars": dollars, "micros": to_micros, "cell": _cell}
    return environment


def _cell(text: str) -> str:
    return markdown.inline(markdown.code(text))


def render(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.md.j2").render(values).strip()


def slug(title: str) -> str:
    """The first few words of a title, fit for a branch name."""
    words = "-".join(re.findall(r"[a-z0-9]+", title.lower()))
    return (words if len(words) <= 40 else words[:41].rpartition("-")[0]) or "change"
