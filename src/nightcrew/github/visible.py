"""What a reader of a GitHub page can see. The rest is where instructions to a model get hidden."""

import html
import re

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

from nightcrew.github.render import Renderer

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])

_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e"
    "\u2060-\u206f\ud800-\udfff\ufeff\U000e0000-\U000e0fff]"
    # One of these shapes an emoji or a Persian word. Several in a row spell something.
    "|[\u200c\u200d\ufe00-\ufe0f]{3,}"
)
_TAG = re.compile(
    r"""<!--.*?(?:-->|\Z)|<[!?][^>]*+>?|</?[A-Za-z](?:"[^"]*+"?|'[^']*+'?|[^'">])*+>?""", re.DOTALL
)


def visible(markdown: str) -> str:
    """Without HTML comments and tags, link titles, alt text, definitions and unseen characters."""
    return _INVISIBLE.sub("", _Visible().blocks(Node(PARSER.parse(markdown))))


def seen(text: str) -> str:
    """For text that is not Markdown, such as a title."""
    return _INVISIBLE.sub("", text)


class _Visible(Renderer):
    def text(self, text: str, *, starts_line: bool) -> str:
        return text

    def link(self, label: str, url: str, *, image: bool) -> str:
        if image:
            return "[image]"
        return label if label == url or not label.strip() else f"[{label}]({url})"

    def html(self, source: str) -> str:
        return html.unescape(_TAG.sub(_shown, source))


def _shown(tag: re.Match[str]) -> str:
    name = tag[0].lower()
    return "[image]" if name.startswith("<img") else "\n" if name.startswith("<br") else ""
