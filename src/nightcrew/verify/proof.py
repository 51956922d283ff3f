"""Crosses the two sides of a change.

The new tests on the old code show whether anything went from red to green. The old tests on the
new code show whether a test passes only because it was edited.
"""

import asyncio
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nightcrew.domain.verification import Evidence, Finding
from nightcrew.verify.comparison import edited_to_pass, red_to_green, vanished
from nightcrew.verify.paths import is_code, is_prose, is_suite
from nightcrew.verify.run import Run
from nightcrew.verify.subject import Subject


class Showing(NamedTuple):
    evidence: Evidence | None = None
    findings: Sequence[Finding] = ()
    silent: bool = False  # tests passed before the change, and none is known to pass after it


def start_early(subject: Subject) -> None:
    """Begin, beside the check itself, the runs that will be needed if it passes."""
    if subject.files:
        _red(subject)
        if files := _former_files(subject):
            _former(subject, files)


async def prove(subject: Subject, head: Run, told: Collection[str]) -> Showing:
    """`told` are the paths that are known to be weakened. With any, the origin is worth a run."""
    showing = await _by_changed_tests(subject, head, told) if subject.tests else Showing()
    settled = showing.evidence and not told
    if settled or subject.check.ci_only or all(map(is_prose, subject.changed)):
        return showing
    before = await subject.trials.baseline(subject.check, subject.candidate.origin)
    evidence, findings = showing.evidence, [*showing.findings, *await _vanished(before, head, told)]
    if not evidence and not before.setup_failed and red_to_green(before, head, subject.check.name):
        # The change's own test files must not be what turned an existing test green.
        former = await _former(subject, ()) if subject.tests else head
        findings += edited_to_pass(former, head, subject.tests)
        evidence = red_to_green(before, former, subject.check.name)
    return Showing(evidence, findings, silent=bool(before.passes) and not head.passes)


async def _by_changed_tests(subject: Subject, head: Run, told: Collection[str]) -> Showing:
    files, former_files = subject.files, _former_files(subject)
    red = _red(subject)
    former = None if former_files is None else await _former(subject, former_files)
    ran = {case.file for case in head.passes}
    # The full run can stand in for a narrowed one, unless these files may fail when run alone.
    stands_in = not files or (ran.issuperset(files) and (former is None or former.passed))
    green = head if stands_in else await subject.on_tree(files)
    findings = []
    if former:
        now = green if former_files else head
        findings = [
            *edited_to_pass(former, now, subject.tests),
            *await _vanished(former, now, told),
        ]
    before = await red
    name = " ".join(files) or subject.check.name
    known = set(former.cases if former else ())
    return Showing(red_to_green(before, green, name, files, known) if before else None, findings)


async def _vanished(before: Run, now: Run, told: Collection[str]) -> list[Finding]:
    findings = await asyncio.to_thread(list, vanished(before, now))
    return [finding for finding in findings if finding.path not in told]


def _red(subject: Subject) -> asyncio.Task[Run | None]:
    async def work() -> Run | None:
        origin, tree = subject.candidate.origin, subject.candidate.tree
        mixed = await subject.mixed(code=origin, tests=tree)
        if mixed == tree:
            return None
        return await subject.trials.run(subject.check, origin, mixed, subject.files)

    return subject.trials.once(("red", subject.check.name), work)


def _former(subject: Subject, files: Sequence[str]) -> asyncio.Task[Run]:
    async def work() -> Run:
        mixed = await subject.mixed(code=subject.candidate.tree, tests=subject.candidate.origin)
        return await subject.trials.run(subject.check, subject.candidate.start, mixed, files)

    return subject.trials.once(("former", subject.check.name, files), work)


def _former_files(subject: Subject) -> tuple[str, ...] | None:
    """The old tests to run on the new code: these files, all (empty), or none (None)."""
    edited = [c.old_path or c.path for c in subject.tests if c.status in ("modified", "renamed")]
    suites = [path for path in edited if is_suite(path)]
    # Any test may depend on a helper or a fixture, but not on data that is new.
    shared = any(
        not is_suite(change.path) and (change.status != "added" or is_code(change.path))
        for change in subject.tests
    )
    if subject.check.ci_only:
        return subject.focus(suites) or None
    if shared or (suites and not subject.files):
        return ()
    return subject.focus(suites) if suites else None
