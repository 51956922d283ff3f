"""Finds the failing step in a GitHub Actions log of any size, holding little of it at a time."""

import hashlib
import re
from collections.abc import AsyncIterator

from nightcrew.redact import redact

HEAD_BYTES = 1500
TAIL_BYTES = 10_000
MIDDLE_BYTES = 6000
LINE_CHARACTERS = 500
LONGEST_LINE_BYTES = 2**16
MAX_STEPS = 3

_STEP = re.compile(rb"Z (?:##\[group\]Run |Post job cleanup\.)")
_ERROR = b"##[error]"
_ALARM = r"FAIL|ERROR|Error[: ]|error[:\[\]]|error [A-Z]|Exception|Traceback|panic|not ok |E   "
_ALARM_BYTES = re.compile(_ALARM.encode())
_ALARM_TEXT = re.compile(_ALARM)
_DECORATION = re.compile(
    r"\ufeff|\d{4}-\d\d-\d\dT[\d:]{8}\.\d{7}Z ?|\x1b\[[\d;?]*[A-Za-z]|##\[(?:end)?group\]"
)
_INCIDENTAL = re.compile(
    r"\d{4}-\d\d-\d\d|\d+(?::\d+)+(?:\.\d+)?|:\d+|line \d+|\(\d+,\d+\)"  # times and places
    r"|\b\d+(?:\.\d+)? ?(?:[mµn]?s|m|min|seconds?)\b|\d+%|\bgw\d+|\d+ passed"  # pace and progress
    r"|0x[0-9a-f]+|\b[0-9a-f-]{7,}\b|/tmp/\S+|(?:seed|pid)\W{1,3}\d+"  # chance
)


class _Step:
    """The start and the end of a step's output, and the alarming lines between."""

    def __init__(self) -> None:
        self.head = self.middle = self.tail = b""
        self.cut = self.failed = False

    def add(self, lines: bytes) -> None:
        self.failed = self.failed or _ERROR in lines
        self.tail += lines
        if len(self.tail) <= HEAD_BYTES + TAIL_BYTES:
            return
        # Cuts fall between lines, so that no secret is halved before it is redacted.
        start = 0 if self.cut else self.tail.find(b"\n", HEAD_BYTES) + 1
        end = max(start, self.tail.rfind(b"\n", 0, -TAIL_BYTES) + 1)
        self.head += self.tail[:start]
        self._sift(self.tail[start:end])
        self.tail, self.cut = self.tail[end:], True

    def _sift(self, lines: bytes) -> None:
        end = 0
        while len(self.middle) < MIDDLE_BYTES and (alarm := _ALARM_BYTES.search(lines, end)):
            start = lines.rfind(b"\n", 0, alarm.start()) + 1
            end = lines.index(b"\n", alarm.end()) + 1
            self.middle += lines[start:end]

    def text(self) -> str:
        parts = (self.head, self.middle, self.tail)
        raw = b"[...]\n".join(part for part in parts if part).decode(errors="replace")
        lines = redact(_DECORATION.sub("", raw)).split("\n")
        # What precedes a carriage return is a progress bar that has been drawn over.
        shown = (line.rstrip().rpartition("\r")[2][:LINE_CHARACTERS] for line in lines)
        return "\n".join(line for line in shown if line)


async def failing_steps(chunks: AsyncIterator[bytes]) -> str:
    """The steps that printed an error, or else the last one before the clean-up."""
    failed: list[_Step] = []
    step = last = _Step()
    async for lines in _whole_lines(chunks):
        start = 0
        for header in _STEP.finditer(lines):
            end = lines.rfind(b"\n", 0, header.start()) + 1
            step.add(lines[start:end])
            if step.failed:
                # The last is kept, since earlier ones may have been allowed to fail.
                failed[MAX_STEPS - 1 :] = [step]
            start, step = end, _Step()
            if b"Run" in header[0]:
                last = step
        step.add(lines[start:])
    if step.failed:
        failed[MAX_STEPS - 1 :] = [step]
    return "\n\n".join(step.text() for step in failed or [last])


async def _whole_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    partial = b""
    async for chunk in chunks:
        lines, newline, partial = (partial + chunk).rpartition(b"\n")
        partial = partial[:LONGEST_LINE_BYTES]
        yield lines + newline
    yield partial + b"\n"


def fingerprint(name: str, log: str) -> str:
    """A digest of what went wrong, without the times, line numbers and order of one run."""
    lines = [line for line in log.splitlines() if "Process completed with exit code" not in line]
    telling = [line for line in lines if _ALARM_TEXT.search(line)] or lines[-20:]
    essence = sorted({" ".join(_INCIDENTAL.sub("", line).split()) for line in telling})
    return hashlib.sha256("\n".join([name, *essence]).encode()).hexdigest()[:16]
