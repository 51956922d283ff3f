"""Reads unified diffs and `*** Begin Patch` texts, and applies their hunks to text.

Models miscount lines, so a hunk is found by its content. Line numbers only break ties.
"""

import codecs
import re
from dataclasses import dataclass, field

from nightcrew.agent.tools import text as texts
from nightcrew.agent.tools.result import Mistake

_ACTION = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")
_GIT = re.compile(r'diff --git ("a/.+"|a/.+?) ("b/.+"|b/.+)')
_QUOTED = re.compile(r'"((?:[^\\]|\\.)*)"')  # git quotes odd names as C does
_NUMBERS = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+\d+(?:,\d+)? @@")


@dataclass
class Hunk:
    lines: list[str] = field(default_factory=list)  # each starts with a space, + or -
    number: int | None = None
    below: list[str] = field(default_factory=list)  # lines, such as `def f():`, that come before
    at_end: bool = False
    unterminated: str = ""  # the marks of the lines that have no newline after them

    def side(self, marks: str) -> list[str]:
        return [line[1:] for line in self.lines if line[:1] in marks]


@dataclass
class FilePatch:
    source: str | None  # None for a new file
    target: str | None  # None for a deletion
    hunks: list[Hunk] = field(default_factory=list)
    executable: bool | None = None


def parse(patch: str) -> list[FilePatch]:
    lines = patch.replace("\r\n", "\n").strip("\n").split("\n")
    enveloped = any(_ACTION.match(line) for line in lines)
    files = _parse_envelope(lines) if enveloped else _parse_unified(lines)
    if not files:
        raise Mistake("No file was found. Give a unified diff, or a `*** Begin Patch` text.")
    for file in files:
        for hunk in file.hunks:
            while hunk.lines and not hunk.lines[-1]:  # blank lines between hunks are not context
                hunk.lines.pop()
        if file.source == file.target and not file.hunks and file.executable is None:
            raise Mistake(f"The patch has no hunk for {file.source}.")
    return files


def _parse_envelope(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    for line in lines:
        if action := _ACTION.match(line):
            verb, path = action[1], action[2].strip()
            if verb == "Move to" and files:
                files[-1].target = path
            else:
                source = None if verb == "Add File" else path
                files.append(FilePatch(source, None if verb == "Delete File" else path))
        elif line.startswith("*** End Patch"):
            break
        elif files:
            _add_to_envelope(files[-1].hunks, line)
    return files


def _add_to_envelope(hunks: list[Hunk], line: str) -> None:
    if not hunks or (line.startswith("@@") and hunks[-1].lines):
        hunks.append(Hunk())
    if line.startswith("*** End of File"):
        hunks[-1].at_end = True
    elif not line.startswith("@@"):
        _add_line(hunks[-1], line)
    elif (heading := line[2:].strip()) and not _NUMBERS.match(line):
        hunks[-1].below.append(heading)


def _parse_unified(lines: list[str]) -> list[FilePatch]:
    files: list[FilePatch] = []
    announced = False  # by a `diff --git` line, so that `---` and `+++` name the same file
    index = 0
    while index < len(lines):
        line, following = lines[index], [*lines[index + 1 : index + 3], "", ""]
        if git := _GIT.fullmatch(line):
            files.append(FilePatch(_path(git[1], "a/"), _path(git[2], "b/")))
            announced = True
        elif (line[:4], following[0][:4], following[1][:2]) == ("--- ", "+++ ", "@@"):
            if not announced or files[-1].hunks:
                files.append(FilePatch(None, None))
            files[-1].source = _path(line[4:], "a/")
            files[-1].target = _path(following[0][4:], "b/")
            announced, index = False, index + 1
        elif files:
            _add_to_unified(files[-1], line)
        index += 1
    return files


def _add_to_unified(file: FilePatch, line: str) -> None:
    if line.startswith("@@"):
        numbers = _NUMBERS.match(line)
        file.hunks.append(Hunk(number=int(numbers[1]) if numbers else None))
    elif line.startswith(("GIT binary patch", "Binary files ", "copy from ")):
        raise Mistake("Binary patches and copies are not supported. Use run_command.")
    elif file.hunks and not line.startswith(("diff ", "index ", "Index: ", "====", "```")):
        _add_line(file.hunks[-1], line)
    elif line.startswith(("new file mode", "new mode")):
        file.executable = line.endswith("755")
        file.source = None if line.startswith("new file") else file.source
    elif line.startswith("deleted file mode"):
        file.target = None


def _add_line(hunk: Hunk, line: str) -> None:
    if line.startswith("\\") and hunk.lines:
        hunk.unterminated += hunk.lines[-1][:1]
    elif line[:1] in " +-":
        hunk.lines.append(line)
    else:
        raise Mistake(f"Each line of a hunk must start with a space, + or -: {line[:200]}")


def _path(name: str, prefix: str) -> str | None:
    name = name.partition("\t")[0].strip()
    if quoted := _QUOTED.fullmatch(name):
        name = codecs.escape_decode(quoted[1].encode(), "replace")[0].decode(errors="replace")
    return None if name == "/dev/null" else name.removeprefix(prefix)


def apply(document: texts.Document, hunks: list[Hunk]) -> str:
    text = document.text
    terminated = text.endswith("\n") or not text
    lines = text.removesuffix("\n").split("\n") if text else []
    cursor = growth = 0
    for number, hunk in enumerate(hunks, 1):
        old, new = ([*map(document.take, hunk.side(marks))] for marks in (" -", " +"))
        try:
            start = _locate(lines, hunk, old, cursor, growth)
        except Mistake as mistake:
            raise Mistake(f"Hunk {number} {mistake}") from None
        texts.put(lines, start, old, new)
        cursor, growth = start + len(new), growth + len(new) - len(old)
        if hunk.unterminated:
            terminated = hunk.unterminated == "-"
    return "\n".join(lines) + "\n" * (terminated and bool(lines))


def _locate(lines: list[str], hunk: Hunk, old: list[str], cursor: int, growth: int) -> int:
    anchored = False
    for heading in hunk.below:
        found = next((i for i in range(cursor, len(lines)) if heading in lines[i]), None)
        if found is not None:
            cursor, anchored = found, True
    if not old:
        if hunk.number is not None:
            return max(0, min(len(lines), hunk.number + growth))
        return min(len(lines), cursor + 1) if anchored and not hunk.at_end else len(lines)
    places = texts.find(lines, old)
    if not places:
        raise Mistake(f"does not match. {texts.nearest(lines, old)}")
    places = [place for place in places if place >= cursor] or places
    if hunk.number is not None:
        expected = hunk.number - 1 + growth
        return min(places, key=lambda place: abs(place - expected))
    if len(places) > 1 and not (anchored or hunk.at_end or cursor):
        raise Mistake(f"matches in {len(places)} places. Add context to make it unique.")
    return places[-1 if hunk.at_end else 0]
