"""Changed files with their text on both sides."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nightcrew.repo.mirror import Change, Mirror

LONGEST_LINE = 1000  # what is matched of a line; minified code would make patterns crawl


class Edit(NamedTuple):
    path: str
    old_path: str
    before: str  # empty for a new file
    after: str  # empty for a deleted one

    def added(self) -> Iterator[tuple[int, str]]:
        """The lines that are new in this file, with their numbers. Moved lines are not."""
        return _surplus(self.after, self.before)

    def removed(self) -> Iterator[tuple[int, str]]:
        return _surplus(self.before, self.after)


def _surplus(text: str, other: str) -> Iterator[tuple[int, str]]:
    there = Counter(line.strip() for line in other.split("\n"))
    for number, line in enumerate(text.split("\n"), 1):
        there[line.strip()] -= 1
        if line.strip() and there[line.strip()] < 0:
            yield number, line[:LONGEST_LINE]


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def names(changes: Sequence[Change]) -> list[str]:
    """Every path that these changes touch, with both names of a renamed file."""
    return [path for change in changes for path in (change.path, change.old_path) if path]


async def read_texts(mirror: Mirror, tree: str, paths: list[str], limit: int) -> dict[str, str]:
    contents = await mirror.read_many(tree, paths, limit) if paths else {}
    return {path: data.decode("utf-8-sig", "replace") for path, data in contents.items()}


async def read_edits(
    mirror: Mirror, old: str, new: str, changes: Sequence[Change], limit: int
) -> list[Edit]:
    """Read the first `limit` bytes of each side."""
    pairs = [(change.path, change.old_path or change.path) for change in changes]
    before = await read_texts(mirror, old, [old_path for _, old_path in pairs], limit)
    after = await read_texts(mirror, new, [path for path, _ in pairs], limit)
    return [Edit(path, was, before.get(was, ""), after.get(path, "")) for path, was in pairs]
