"""Changes text as a model asks, and leaves every other byte of the file as it was.

The model works on plain lines. The byte order mark and line endings are put back afterwards, and
bytes that are not UTF-8 are shown and taken as \\xNN.
"""

import difflib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from nightcrew.agent.tools.result import Mistake
from nightcrew.redact import MASK, redact

BOM = "\ufeff"
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_SHOWN_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")


class Document:
    def __init__(self, data: bytes) -> None:
        self._original = data.decode(errors="surrogateescape")
        self._foreign = _RAW_BYTE.search(self._original) is not None
        self.text = self._original.removeprefix(BOM).replace("\r\n", "\n")

    @property
    def shown(self) -> str:
        return show(self.text)

    def take(self, text: str) -> str:
        """The model's text, in the terms of `self.text`."""
        text = text.removeprefix(BOM).replace("\r\n", "\n")
        if not self._foreign:
            return text
        if any(char not in self.text for char in set(text) if not char.isascii()):
            raise Mistake("This file is not UTF-8. Write characters beyond ASCII as \\xNN bytes.")
        return _SHOWN_BYTE.sub(
            lambda m: m[0] if m[0] in self.text else chr(0xDC00 + int(m[1], 16)), text
        )

    def encode(self, text: str) -> bytes:
        if text.count(MASK) > self.text.count(MASK) and redact(self.text) != self.text:
            raise Mistake(f"{MASK} hides a credential in this file. Edit around it.")
        if "\r\n" in self._original:
            text = self._with_endings(text)
        return (BOM * self._original.startswith(BOM) + text).encode(errors="surrogateescape")

    def _with_endings(self, text: str) -> str:
        *lines, last = text.split("\n")
        *before, _ = self._original.removeprefix(BOM).split("\n")
        plain = [line.removesuffix("\r") for line in before]
        head = _shared(plain, lines)
        tail = _shared(plain[head:][::-1], lines[head:][::-1])
        # Even in a file with mixed endings, a line keeps its own and a new one takes a neighbour's.
        usual = "\r" * before[min(head, len(before) - 1)].endswith("\r")
        middle: defaultdict[str, deque[str]] = defaultdict(deque)
        for index in range(head, len(before) - tail):
            middle[plain[index]].append(before[index])
        result = [
            middle[line].popleft() if middle[line] else line + usual
            for line in lines[head : len(lines) - tail]
        ]
        return "\n".join([*before[:head], *result, *before[len(before) - tail :], last])


def _shared(a: Sequence[str], b: Sequence[str]) -> int:
    differing = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def show(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def edit(text: str, old: str, new: str) -> str:
    if not old.strip():
        raise Mistake("`old` is empty. Quote the lines to replace, or use write_file.")
    if old == new:
        raise Mistake("`old` and `new` are the same.")
    first = text.find(old)
    if first >= 0 and text.find(old, first + 1) < 0:
        return text.replace(old, new)
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    places = [] if first >= 0 else find(lines, wanted)
    if first >= 0 or len(places) > 1:
        count = max(2, text.count(old), len(places))
        raise Mistake(f"`old` occurs {count} times. Add nearby lines to make it unique.")
    if not places:
        raise Mistake(f"`old` was not found. {nearest(lines, wanted)}")
    put(lines, places[0], wanted, new.strip("\n").split("\n") if new.strip("\n") else [])
    return "\n".join(lines)


def find(lines: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where these lines stand: exactly or, failing that, apart from whitespace."""
    for key in (str, _squeezed):
        haystack = "\n" + "\n".join(map(key, lines)) + "\n"
        needle = "\n" + "\n".join(map(key, wanted)) + "\n"
        places, line, counted, at = [], 0, 0, -1
        while (at := haystack.find(needle, at + 1)) >= 0:
            line, counted = line + haystack.count("\n", counted, at), at
            places.append(line)
        if places:
            return places
    return []


def put(lines: list[str], start: int, old: Sequence[str], new: Sequence[str]) -> None:
    """Replace `old`, which stands at `start`, indenting `new` as the file really is."""
    pairs = list(zip(old, lines[start : start + len(old)], strict=True))
    real = dict(pairs)
    indents = {_indent(quoted): _indent(actual) for quoted, actual in pairs if quoted.strip()}

    def fitted(line: str) -> str:
        known = max((i for i in indents if line.startswith(i)), key=len, default=None)
        return line if known is None or not line else indents[known] + line[len(known) :]

    exact = all(quoted == actual for quoted, actual in pairs)
    lines[start : start + len(old)] = new if exact else [real.get(x) or fitted(x) for x in new]


def nearest(lines: Sequence[str], wanted: Sequence[str]) -> str:
    """Show the place that most of the wanted lines point to."""
    keys = [_squeezed(line)[:200] for line in lines]
    offsets = {_squeezed(line)[:200]: i for i, line in enumerate(wanted) if line.strip()}
    if offsets and offsets.keys().isdisjoint(keys):
        longest = max(offsets, key=len)
        close = difflib.get_close_matches(longest, set(keys[:20_000]), n=1, cutoff=0.5)
        offsets = dict.fromkeys(close, offsets[longest])
    votes: Counter[int] = Counter()
    for number, key in enumerate(keys):
        if key in offsets:
            votes[max(0, number - offsets[key])] += len(key)
    if not votes:
        return "Nothing like it is there: read the file again."
    ((start, _),) = votes.most_common(1)
    found = redact(show("\n".join(lines[start : start + len(wanted)])))[:4000]
    return f"The nearest match starts at line {start + 1}:\n{found}"


def _squeezed(line: str) -> str:
    return " ".join(line.split())


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
