"""Git's answers as values. A path that is not UTF-8 keeps its bytes as surrogate escapes."""

import re
from collections.abc import Iterator, Mapping
from typing import IO, Literal, NamedTuple

from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
SYMLINK = "120000"
SUBMODULE = "160000"

Status = Literal["added", "modified", "deleted", "renamed"]
_STATUSES: dict[str, Status] = {"A": "added", "D": "deleted", "R": "renamed"}


class Entry(NamedTuple):
    mode: str  # "100644", "100755", SYMLINK or SUBMODULE
    oid: str


class Files(Mapping[str, Entry]):
    """A tree's files. Kept as text: with 300,000 tuples, Python's collector stalls the loop."""

    def __init__(self) -> None:
        self._rows: dict[str, str] = {}

    def load(self, listing: IO[bytes]) -> None:
        """Read the output of `ls-tree -r -z`."""
        rest = b""
        while chunk := listing.read(1 << 20):
            whole, end, rest = (rest + chunk).rpartition(b"\0")
            for record in records(whole + end):
                about, _, path = record.partition("\t")
                self._rows[path] = about

    def __getitem__(self, path: str) -> Entry:
        about = self._rows[path]
        return Entry(about[:6], about[-40:])

    def __contains__(self, path: object) -> bool:
        return path in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class Change(NamedTuple):
    """One changed file. For a deleted one, `mode` and `oid` are zeros and `size` is 0."""

    path: str
    status: Status
    old_path: str | None  # set for a rename
    mode: str
    oid: str
    size: int = 0
    added: int = 0
    removed: int = 0
    binary: bool = False


class Commit(NamedTuple):
    id: str
    parent: str | None  # none for the first commit, or the oldest of a shallow clone
    message: str


class Merge(NamedTuple):
    tree: str
    conflicts: tuple[str, ...]


class Identity(NamedTuple):
    name: str
    email: str


def checked(oid: str) -> str:
    """Ids come from sandboxes and webhooks, and anything else could be read as an option."""
    if not re.fullmatch(r"[0-9a-f]{40}", oid):
        raise Halt(Reason.REPOSITORY_ERROR, f"{oid[:80]!r} is not the SHA-1 id of a git object.")
    return oid


def lines(*items: str) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()


def records(output: bytes) -> list[str]:
    return output.decode(errors="surrogateescape").split("\0")[:-1]


def parse_commits(output: bytes) -> list[Commit]:
    commits = []
    for record in output.decode(errors="replace").split("\0")[:-1]:
        ids, _, message = record.partition("\n")
        commit, _, parent = ids.partition(" ")
        commits.append(Commit(commit, parent or None, message.strip()))
    return commits


def parse_changes(output: bytes) -> list[Change]:
    """Read `diff-tree -z --raw`, and the `--numstat` rows that follow in the same order."""
    changes: list[Change] = []
    fields, counted = iter(records(output)), 0
    for field in fields:
        if field.startswith(":"):
            changes.append(_change(field, fields))
            continue
        added, removed, path = field.split("\t", 2)
        if not path:
            next(fields), next(fields)  # the two names of a rename
        change = changes[counted]
        if added == "-":
            changes[counted] = change._replace(binary=True)
        else:
            changes[counted] = change._replace(added=int(added), removed=int(removed))
        counted += 1
    return changes


def _change(header: str, fields: Iterator[str]) -> Change:
    _, mode, _, oid, letter = header.split()
    status = _STATUSES.get(letter[0], "modified")
    old_path = next(fields) if status == "renamed" else None
    return Change(next(fields), status, old_path, mode, oid)


def read_batch(stream: IO[bytes], limit: int | None) -> Iterator[bytes]:
    """The contents in the output of `cat-file --batch`, each cut to `limit` bytes."""
    while header := stream.readline().split():
        if header[-1] == b"missing":
            raise Halt(Reason.REPOSITORY_ERROR, f"The object {header[0].decode()} is missing.")
        size = int(header[2])
        content = stream.read(size if limit is None else min(size, limit))
        left = size + 1 - len(content)
        while left and (skipped := stream.read(min(left, 1 << 20))):
            left -= len(skipped)
        yield content
