"""Finds what differs from the tree that the sandbox was opened with, and packs it."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import shutil
import stat
import sys
from typing import Iterable, Iterator

from .git import INDEX, git, joined, recall, record, save, split
from .layout import SETTLED, STARTED, WORKSPACE, Refused

NO_OBJECT = "0" * 40
EMPTY_FILE = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
SUBMODULE = "160000"
MOST_PATHSPECS = 50


def capture(commit: str, written: list[str], limit_bytes: int) -> None:
    """Write the id of the working tree, then a pack of what `commit` lacks of it."""
    with scratch_index() as index:
        changed = touched(index)
        new = _files(_authored(untracked(index), {os.path.relpath(path) for path in written}))
        _check_size(new, limit_bytes)
        files = {**_files(changed), **new}
        forget(changed, index)
        git("update-index", "--add", "--replace", "-z", "--stdin", feed=joined(files), index=index)
        tree = git("write-tree", index=index)
    if sum(files.values()) > limit_bytes:  # most of them may have been touched and no more
        differing = split(
            git("diff-tree", "-r", "--name-only", "-z", commit, tree.decode().strip())
        )
        _check_size({path: files.get(path, 0) for path in differing}, limit_bytes)
    sys.stdout.buffer.write(tree)
    sys.stdout.flush()
    wanted = tree + f"^{commit}^{{tree}}\n".encode()
    git("pack-objects", "--revs", "--stdout", "--window=0", "-q", feed=wanted, stdout=None)


@contextlib.contextmanager
def scratch_index() -> Iterator[str]:
    path = f"{INDEX}.{os.getpid()}"
    shutil.copyfile(INDEX, path)
    try:
        yield path
    finally:
        os.remove(path)


def touched(index: str) -> list[str]:
    """The tracked paths that may have changed.

    An image keeps only the size and the whole seconds of a file, so that is all git can compare,
    and it would miss `mv a b`. The change time, which no command can set, misses no write.
    """
    since, large = os.stat(STARTED).st_ctime_ns, recall("lfs")
    found, folders = set(), set()
    for entry in split(git("ls-files", "-z", "--stage", index=index)):
        path = entry[entry.index("\t") + 1 :]
        folders.add(path.rpartition("/")[0])
        try:
            status = os.lstat(path)
        except OSError as error:
            if isinstance(error, PermissionError):
                raise Refused(f"{path}: {error.strerror}.") from None
            found.add(path)
            continue
        if status.st_ctime_ns < since or (entry[:6] == SUBMODULE and stat.S_ISDIR(status.st_mode)):
            continue
        if not (path in large and stat.S_ISREG(status.st_mode) and _sha256(path) == large[path]):
            found.add(path)
    if moved := _maybe_moved(folders, since):
        below = [f":(literal){folder}" for folder in moved] if len(moved) <= MOST_PATHSPECS else []
        options = ("--name-only", "-z", "--ignore-submodules")
        found.update(split(git("diff-files", *options, "--", *below, index=index)))
    return sorted(found)


def _maybe_moved(folders: set[str], since: int) -> list[str]:
    """A folder can move with its files' times intact, but not with its own and its parent's."""
    statuses = {"": os.lstat(".")}
    for folder in folders:
        while folder not in statuses:
            with contextlib.suppress(OSError):  # then its files are missing, and found already
                statuses[folder] = os.lstat(folder)
            folder = os.path.dirname(folder)
    filled = {folder for folder, status in statuses.items() if status.st_mtime_ns >= since}
    return [
        folder
        for folder, status in statuses.items()
        if folder and status.st_ctime_ns >= since and os.path.dirname(folder) in filled
    ]


def untracked(index: str) -> list[str]:
    """The files that are neither tracked nor ignored, also those in a nested repository."""
    placeholders: list[str] = []
    while True:
        paths = split(git("ls-files", "-z", "--others", "--exclude-standard", index=index))
        nested = [f"{path}.nightcrew-placeholder" for path in paths if path.endswith("/")]
        if set(nested) <= set(placeholders):
            forget(placeholders, index)
            return paths
        # Git looks into a folder that has a `.git` only if it tracks something there.
        _enter((f"100644 {EMPTY_FILE}\t{path}" for path in nested), index)
        placeholders += nested


def forget(paths: list[str], index: str) -> None:
    if paths:
        _enter((f"0 {NO_OBJECT}\t{path}" for path in paths), index)


def note_leftovers() -> None:
    """Note what setup left in the working tree, so that it never counts as a change."""
    with scratch_index() as index:
        paths = untracked(index)
    # Also what is ignored, since a change may stop ignoring it.
    ignored = git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    save(SETTLED, "settled")
    record("leftovers", dict.fromkeys([*paths, *split(ignored)]))


def _authored(paths: list[str], written: set[str]) -> list[str]:
    """These paths without setup's leftovers, unless the agent wrote one on purpose."""
    leftovers = recall("leftovers")
    settled = max(os.stat(SETTLED).st_ctime_ns, os.stat(STARTED).st_ctime_ns - 1)

    def left_over(path: str) -> bool:
        folders = (path[: end + 1] for end, letter in enumerate(path) if letter == "/")
        if path in leftovers or not any(folder in leftovers for folder in folders):
            return path in leftovers
        return os.path.lexists(path) and os.lstat(path).st_ctime_ns <= settled

    return [path for path in paths if path in written or not left_over(path)]


def _enter(entries: Iterable[str], index: str) -> None:
    git("update-index", "-z", "--index-info", feed=joined(entries), index=index)


def _files(paths: list[str]) -> dict[str, int]:
    """The size of each of these that git can hold: a file or a link, not behind another link."""
    direct = functools.lru_cache(None)(lambda folder: os.path.realpath(folder) == folder)
    sizes = {}
    for path in paths:
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            plain = stat.S_ISREG(status.st_mode)
            folder = os.path.dirname(f"{WORKSPACE}/{path}")
            if (plain or stat.S_ISLNK(status.st_mode)) and direct(folder):
                sizes[path] = status.st_size
                if plain and not status.st_mode & stat.S_IRUSR:
                    os.chmod(path, status.st_mode | stat.S_IRUSR)
    return sizes


def _check_size(files: dict[str, int], limit_bytes: int) -> None:
    if sum(files.values()) > limit_bytes:
        sizes: collections.Counter[str] = collections.Counter()
        for path, size in files.items():
            sizes[path.partition("/")[0]] += size
        largest = ", ".join(f"{name} ({size >> 20:,} MB)" for name, size in sizes.most_common(3))
        raise Refused(f"The changed files pass {limit_bytes >> 20:,} MB. The largest: {largest}.")


def _sha256(path: str) -> str:
    import hashlib  # loads OpenSSL, which few sandboxes need

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while data := file.read(1 << 20):
            digest.update(data)
    return digest.hexdigest()
