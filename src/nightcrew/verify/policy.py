"""What may never be published, whatever the checks would say."""

import asyncio
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from nightcrew.domain.verification import Finding, FindingKind
from nightcrew.redact import find_secrets
from nightcrew.repo.config import CONFIG_PATHS
from nightcrew.repo.lfs import POINTER_BYTES, parse_pointer
from nightcrew.repo.mirror import Change, Mirror
from nightcrew.repo.objects import SUBMODULE, SYMLINK
from nightcrew.verify.candidate import Candidate
from nightcrew.verify.edits import Edit, line_at, names, read_edits, read_texts
from nightcrew.verify.paths import matcher, name_of

MOST_FILES = 3000  # GitHub lists no more of a pull request
LARGEST_FILE_BYTES = 25_000_000
LARGEST_CHANGE_BYTES = 50_000_000
ALWAYS_PROTECTED = (".github/workflows", *CONFIG_PATHS)

_MARKER = re.compile(r"(<{7}|>{7}|\|{7})( |\r?$)")
# Equals signs alone also underline a heading, so they count only where there was a conflict.
_ANY_MARKER = re.compile(rf"{_MARKER.pattern}|={{7}}\r?$")


async def violations(
    mirror: Mirror, candidate: Candidate, protected: Sequence[str]
) -> list[Finding]:
    """Judge start..tree. A change that is too large is refused without being read."""
    changes = await mirror.diff(candidate.start, candidate.tree)
    if too_large := list(_too_large(changes)):
        return too_large
    edits = await read_edits(mirror, candidate.start, candidate.tree, changes, LARGEST_FILE_BYTES)
    merged = await _merged(mirror, candidate)
    return [
        *await _protected(mirror, candidate.start, changes, protected),
        *await asyncio.to_thread(lambda: [*_secrets(edits), *_markers(edits, merged)]),
        *await _dangling(mirror, candidate, changes, edits),
    ]


def _too_large(changes: list[Change]) -> Iterator[Finding]:
    def finding(path: str, detail: str) -> Finding:
        return Finding(kind=FindingKind.TOO_LARGE, path=path, detail=detail)

    def over(size: int, limit: int) -> str:
        return f"{size / 1e6:,.1f} MB, and the limit is {limit / 1e6:.0f} MB."

    if len(changes) > MOST_FILES:
        yield finding("", f"{len(changes):,} files changed, and the limit is {MOST_FILES:,}.")
    if (total := sum(change.size for change in changes)) > LARGEST_CHANGE_BYTES:
        yield finding("", f"The changed files hold {over(total, LARGEST_CHANGE_BYTES)}")
    for change in changes:
        if change.size > LARGEST_FILE_BYTES:
            yield finding(change.path, f"It holds {over(change.size, LARGEST_FILE_BYTES)}")


async def _protected(
    mirror: Mirror, start: str, changes: list[Change], patterns: Sequence[str]
) -> list[Finding]:
    fixed, listed = matcher(ALWAYS_PROTECTED), matcher(map(str.lower, patterns))

    def guarded(path: str) -> bool:
        return path.lower() == ".github" or fixed(path.lower()) or listed(path.lower())

    tracked = await mirror.files(start)
    links = await asyncio.to_thread(lambda: [p for p, e in tracked.items() if e.mode == SYMLINK])
    targets = await read_texts(mirror, start, links, 4096)
    # To change what a protected link leads to is to change what stands at the protected path.
    behind: set[str] = set()
    following = [link for link in links if guarded(link)]
    while following:
        link = following.pop()
        target = posixpath.normpath(posixpath.join(posixpath.dirname(link), targets[link]))
        if target not in behind:
            behind.add(target)
            following += [other for other in links if f"{other}/".startswith(f"{target}/")]
    folders = tuple(f"{target}/" for target in behind)
    return [
        Finding(kind=FindingKind.PROTECTED_PATH, path=path, detail="This path is protected.")
        for path in names(changes)
        if guarded(path) or f"{path}/".startswith(folders)
    ]


def _secrets(edits: list[Edit]) -> Iterator[Finding]:
    """A secret that was in these files already, such as a test key, is not this change's."""
    suspects = [edit for edit in edits if next(find_secrets(edit.after), None)]
    earlier = edits if suspects else ()
    known = {match[0] for edit in earlier for _, match in find_secrets(edit.before)}
    for edit in suspects:
        new = ((kind, match) for kind, match in find_secrets(edit.after) if match[0] not in known)
        for kind, match in islice(new, 5):
            detail = f"This has the form of a credential ({kind})."
            line = line_at(edit.after, match.start())
            yield Finding(kind=FindingKind.SECRET, path=edit.path, line=line, detail=detail)


async def _merged(mirror: Mirror, candidate: Candidate) -> list[Edit]:
    """The files that were in conflict, against both parents: `start` has the markers itself."""
    if not (paths := list(candidate.conflicts)):
        return []
    after, *sides = [
        await read_texts(mirror, tree, paths, LARGEST_FILE_BYTES)
        for tree in (candidate.tree, *await mirror.parents(candidate.start))
    ]
    return [
        Edit(path, path, "\n".join(side.get(path, "") for side in sides), text)
        for path, text in after.items()
    ]


def _markers(edits: list[Edit], merged: list[Edit]) -> Iterator[Finding]:
    marked = (edit for edit in edits if any(mark * 7 in edit.after for mark in "<>|"))
    suspects = {edit.path: (edit, _MARKER) for edit in marked}
    for edit, marker in (suspects | {edit.path: (edit, _ANY_MARKER) for edit in merged}).values():
        if line := next((number for number, text in edit.added() if marker.match(text)), None):
            detail = "A conflict marker is left here."
            yield Finding(
                kind=FindingKind.CONFLICT_MARKER, path=edit.path, line=line, detail=detail
            )


async def _dangling(
    mirror: Mirror, candidate: Candidate, changes: list[Change], edits: list[Edit]
) -> list[Finding]:
    """Only git objects are pushed, so nothing new may point outside them."""
    tracked, files = await mirror.files(candidate.start), await mirror.files(candidate.tree)
    listings = await asyncio.to_thread(lambda: [p for p in files if name_of(p) == ".gitattributes"])
    in_lfs = matcher(_lfs_patterns(await read_texts(mirror, candidate.tree, listings, 1_000_000)))
    findings = []
    for change, edit in zip(changes, edits, strict=True):
        was = tracked.get(edit.old_path)
        if change.status == "deleted" or (was and was.oid == change.oid):
            continue
        if change.mode == SUBMODULE:
            detail = "This submodule would point to a commit that Nightcrew cannot push."
        elif in_lfs(change.path) or parse_pointer(edit.after[:POINTER_BYTES].encode()):
            detail = "Git LFS tracks this file, and Nightcrew cannot upload LFS objects."
        else:
            continue
        findings.append(Finding(kind=FindingKind.DANGLING_POINTER, path=change.path, detail=detail))
    return findings


def _lfs_patterns(listings: dict[str, str]) -> Iterator[str]:
    """The `filter` lines of .gitattributes files, as gitignore patterns from the root."""
    for path in sorted(listings, key=len):
        folder = "/" + path.removesuffix(".gitattributes")
        for pattern, *attributes in filter(None, map(str.split, listings[path].splitlines())):
            filters = [word for word in attributes if word.lstrip("-!").startswith("filter")]
            if filters and not pattern.startswith("#"):
                rooted = folder + (pattern.lstrip("/") if "/" in pattern else f"**/{pattern}")
                yield ("" if filters[-1] == "filter=lfs" else "!") + rooted
