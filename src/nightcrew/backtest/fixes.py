"""Reads a repository's history for commits that look like a task with its own tests."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from nightcrew.backtest import statement
from nightcrew.backtest.report import Skip, Skipped
from nightcrew.redact import redact
from nightcrew.repo.mirror import Commit, Mirror
from nightcrew.verify.edits import read_edits
from nightcrew.verify.paths import is_code, is_test

MOST_COMMITS = 2000
MOST_FILES = 100
MOST_CODE_LINES = 500
FILE_BYTES = 500_000


@dataclass(frozen=True)
class Fix:
    commit: str
    parent: str
    title: str
    statement: str  # all that the agent learns of the commit


async def past_fixes(mirror: Mirror, head: str) -> AsyncGenerator[Fix | Skipped, None]:
    """Newest first."""
    for commit in await mirror.history(head, MOST_COMMITS):
        commit = commit._replace(message=redact(commit.message))
        title = commit.message.partition("\n")[0][:100]
        read = await _read(mirror, commit, title)
        yield Skipped(commit.id, title, read) if isinstance(read, Skip) else read


async def _read(mirror: Mirror, commit: Commit, title: str) -> Fix | Skip:
    if commit.parent is None:
        return Skip.NO_PARENT
    if title.lower().startswith(("revert ", "revert:")):
        return Skip.REVERT
    changes = await mirror.diff(commit.parent, commit.id)
    tests = [c for c in changes if is_test(c.path) and c.status != "deleted"]
    code = [c for c in changes if is_code(c.path) and not is_test(c.path)]
    if not any(change.added or change.binary for change in tests):
        return Skip.NO_TESTS
    if not code:
        return Skip.NO_CODE
    if len(changes) > MOST_FILES or sum(c.added + c.removed for c in code) > MOST_CODE_LINES:
        return Skip.TOO_LARGE
    edits = await read_edits(mirror, commit.parent, commit.id, code, FILE_BYTES)
    message = await asyncio.to_thread(statement.without_answer, commit.message, edits)
    if not statement.says_enough(message):
        return Skip.VAGUE
    test_edits = await read_edits(mirror, commit.parent, commit.id, tests, FILE_BYTES)
    names = await asyncio.to_thread(statement.new_names, edits, test_edits)
    return Fix(commit.id, commit.parent, title, statement.statement(message, names))
