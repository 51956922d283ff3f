"""What can be told about the work under review without running it."""

import asyncio
from typing import NamedTuple

from nightcrew.domain.environment import Environment
from nightcrew.domain.verification import Finding
from nightcrew.repo.mirror import Mirror
from nightcrew.verify.candidate import Candidate
from nightcrew.verify.edits import names, read_edits
from nightcrew.verify.loosened import changed_scripts, loosened_settings
from nightcrew.verify.paths import is_code, is_test
from nightcrew.verify.weakened import adds_inline_tests, weakened_tests

READ_BYTES = 2_000_000  # of each file; what is longer is generated


class Reading(NamedTuple):
    changed: set[str]
    has_code: bool
    has_tests: bool  # new or edited ones
    findings: list[Finding]


async def read_change(mirror: Mirror, candidate: Candidate, environment: Environment) -> Reading:
    changes = await mirror.diff(candidate.origin, candidate.tree)
    edits = await read_edits(mirror, candidate.origin, candidate.tree, changes, READ_BYTES)
    commands = [*environment.setup, *environment.refresh]
    commands += [
        text for check in environment.checks for text in (check.run, check.focused) if text
    ]
    findings = await asyncio.to_thread(lambda: [*weakened_tests(edits), *loosened_settings(edits)])
    tested = any(
        is_test(c.path) and (c.added or c.binary) and c.status != "deleted" for c in changes
    )
    return Reading(
        changed=set(names(changes)),
        has_code=any(is_code(change.path) and not is_test(change.path) for change in changes),
        has_tests=tested or await asyncio.to_thread(any, map(adds_inline_tests, edits)),
        findings=[*findings, *await changed_scripts(mirror, candidate, commands, edits)],
    )
