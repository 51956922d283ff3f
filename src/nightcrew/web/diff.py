"""Reads the start of a git patch into files and numbered lines."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

MOST_LINES = 2500
MOST_BYTES = 2**20
LONGEST_LINE = 1000

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_NOTES = {
    "new file": "added",
    "deleted file": "deleted",
    "new mode": "mode changed",
    "GIT binary patch": "binary",
    "Binary files": "binary",
}


class Line(NamedTuple):
    kind: Literal["hunk", "same", "added", "removed"]
    old: int | None
    new: int | None
    text: str


@dataclass
class File:
    path: str
    notes: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    _old: int = 0
    _new: int = 0

    def read(self, line: str) -> None:
        if hunk := _HUNK.match(line):
            self._old, self._new = int(hunk[1]), int(hunk[2])
            self.lines.append(Line("hunk", None, None, line[:LONGEST_LINE]))
        elif self.lines:
            self._content(line[:1], line[1:].removesuffix("\r"))
        elif line.startswith("rename from "):
            self.notes.append(f"renamed from {_unquote(line.removeprefix('rename from '))}")
        elif line.startswith("rename to "):
            self.path = _unquote(line.removeprefix("rename to "))
        else:
            self.notes += [note for start, note in _NOTES.items() if line.startswith(start)]

    def _content(self, sign: str, text: str) -> None:
        text = text if len(text) <= LONGEST_LINE else text[:LONGEST_LINE] + "…"
        if sign == "+":
            self.lines.append(Line("added", None, self._new, text))
            self.added += 1
        elif sign == "-":
            self.lines.append(Line("removed", self._old, None, text))
            self.removed += 1
        elif sign == " ":
            self.lines.append(Line("same", self._old, self._new, text))
        elif sign == "\\":
            self.lines.append(Line("hunk", None, None, text))
        self._old += sign in ("-", " ")
        self._new += sign in ("+", " ")


def read_patch(patch: bytes) -> tuple[list[File], bool]:
    """The files, and whether that is all of the patch."""
    files: list[File] = []
    room = MOST_LINES
    for line in patch[:MOST_BYTES].decode(errors="replace").split("\n"):
        if room <= 0:
            return files, False
        if line.startswith("diff --git "):
            # Both names are the same, except in a rename, which says them again.
            names = line.removeprefix("diff --git ")
            files.append(File(_unquote(names[len(names) // 2 + 1 :])[2:]))
            room -= 5
        elif files:
            files[-1].read(line)
            room -= bool(files[-1].lines)
    return files, len(patch) <= MOST_BYTES


def _unquote(name: str) -> str:
    """Git writes an unusual name as a C string."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    escaped = name[1:-1].encode().decode("unicode_escape", errors="replace")
    return escaped.encode("latin-1", errors="replace").decode(errors="replace")
