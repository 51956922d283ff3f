"""Keeps what matters of a command's output, in bounded memory however much there is."""

from __future__ import annotations

import contextlib
import itertools
import os
import re

from .layout import SCRATCH

MAX_LOG_BYTES = 128 * 1024 * 1024
MAX_LINE_BYTES = 64 * 1024
MAX_ERROR_LINE_BYTES = 300
NOTES_BYTES = 160  # room for the lines that say what was left out

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_WORDS = (b"error", b"fail", b"exception", b"panic", b"fatal", b"traceback", b"not ok", b"assert")
# Whole words, so that `test_error_page PASSED` does not crowd out what did go wrong.
_ERROR = re.compile(
    rb"(?:Error|Exception)\b|\b(?:error|ERROR|FAIL(?:ED|URE)?|[Ff]ail(?:ed|ure)|panic(?:ked)?"
    rb"|fatal|FATAL|Traceback|not ok|[Aa]ssertion)\b"
)
_numbers = itertools.count(1)


def plain(data: bytes) -> bytes:
    """What a terminal would be left showing: no escape codes, and no overwritten progress."""
    if b"\x1b" in data:
        data = _ESCAPE.sub(b"", data)
    if b"\r" in data:
        data = b"\n".join(line.rstrip(b"\r").rpartition(b"\r")[2] for line in data.split(b"\n"))
    return data


class Output:
    def __init__(self, keep_bytes: int, log_folder: str = SCRATCH) -> None:
        self._log_folder = log_folder
        self._keep = keep_bytes
        self._share = max(keep_bytes - NOTES_BYTES, 0) // 4  # head, errors, and two for the tail
        self._unfinished = b""
        self._head = b""
        self._tail = bytearray()
        self._errors: list[tuple[int, bytes]] = []  # with the offset at which each ends
        self._error_room = self._share
        self._total = 0
        self._log: int | None = None
        self.log_path: str | None = None

    def add(self, data: bytes) -> None:
        lines, newline, rest = (self._unfinished + data).rpartition(b"\n")
        self._take(plain(lines + newline))
        if len(rest) > MAX_LINE_BYTES:  # a progress bar: only its last frames can still show
            rest = rest[rest.rfind(b"\r", 0, -MAX_LINE_BYTES // 4) + 1 :]
        self._unfinished = rest
        if len(self._unfinished) > MAX_LINE_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        if self._log is not None:
            os.close(self._log)

    def summary(self) -> tuple[bytes, int]:
        """The text, and the number of bytes that it leaves out."""
        if self._total <= self._keep:
            return bytes(self._tail), 0
        head = self._head[: self._head.rfind(b"\n") + 1] or self._head
        tail = bytes(self._tail[len(self._tail) - 2 * self._share - self._error_room :])
        tail = tail[tail.find(b"\n", 0, len(tail) // 2) + 1 :]
        errors = b"".join(line for end, line in self._errors if end <= self._total - len(tail))
        omitted = self._total - len(head) - len(tail) - len(errors)
        note = f"[{omitted:,} bytes left out{', except these lines:' if errors else ''}]\n".encode()
        middle = note + errors + (b"[the end of the output:]\n" if errors else b"")
        return head + (b"" if head.endswith(b"\n") else b"\n") + middle + tail, omitted

    def _flush(self) -> None:
        self._take(plain(self._unfinished))
        self._unfinished = b""

    def _take(self, text: bytes) -> None:
        before, self._total = self._total, self._total + len(text)
        self._tail += text
        if self._total <= self._keep:
            return
        if before <= self._keep:
            before, text = 0, bytes(self._tail)
            self._head = text[: self._share]
            self._open_log()
        del self._tail[: len(self._tail) - self._keep]
        if before < MAX_LOG_BYTES:
            self._note_errors(before, text)
            if self._log is not None:
                with contextlib.suppress(OSError):  # a full disk must not lose the output too
                    os.write(self._log, text)

    def _note_errors(self, offset: int, text: bytes) -> None:
        lowered = text.lower()
        if self._error_room < 40 or not any(word in lowered for word in _WORDS):
            return
        for line in text.splitlines(keepends=True):
            offset += len(line)
            if offset > len(self._head) and _ERROR.search(line):
                kept = line[: min(MAX_ERROR_LINE_BYTES, self._error_room - 1)].rstrip() + b"\n"
                self._errors.append((offset, kept))
                self._error_room -= len(kept)
                if self._error_room < 40:
                    return

    def _open_log(self) -> None:
        path = f"{self._log_folder}/output-{next(_numbers)}.log"
        with contextlib.suppress(OSError):
            os.makedirs(self._log_folder, exist_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK | os.O_NOFOLLOW
            self._log = os.open(path, flags, 0o644)
            self.log_path = path
