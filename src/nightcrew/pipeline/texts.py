"""Renders the templates: `letters/` for the model, and `github/` for people."""

import re

from nightcrew.github import markdown
from nightcrew.templating import templates

# Text that Nightcrew did not write goes through one of these on its way to GitHub.
_TEMPLATES = templates(
    "pipeline",
    inert=markdown.inert,
    inline=markdown.inline,
    code=markdown.code,
    fence=markdown.fence,
    cell=lambda text: markdown.inline(markdown.code(text)),
)


def render(name: str, **values: object) -> str:
    return _TEMPLATES.get_template(f"{name}.md.j2").render(values).strip()


def slug(title: str) -> str:
    """The first few words of a title, fit for a branch name."""
    words = "-".join(re.findall(r"[a-z0-9]+", title.lower()))
    return (words if len(words) <= 40 else words[:41].rpartition("-")[0]) or "change"
