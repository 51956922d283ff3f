"""Decides a check's result. Only a failure that is new, and comes again, is the change's."""

from collections.abc import Sequence
from typing import NamedTuple

from nightcrew.domain.verification import CheckResult, Finding, FindingKind, Result
from nightcrew.verify.reports import Case
from nightcrew.verify.run import Run
from nightcrew.verify.subject import Subject
from nightcrew.verify.weakened import listed

SETUP = "setup"
NO_TESTS = "there are no tests to run"
# A narrowed rerun would pass a test that fails only in company, so quick suites run whole again.
QUICK_SECONDS = 60


class Verdict(NamedTuple):
    check: CheckResult
    run: Run  # with a flaky test's second result in place of its first
    findings: Sequence[Finding] = ()
    flaky: set[str] | None = None  # the tests that failed only once; empty if no report names them


async def judge(subject: Subject) -> Verdict:
    run = await subject.on_tree()
    if run.setup_failed:
        return Verdict(_result(SETUP, run, Result.FAILED, "it fails with this change"), run)
    verdict = await _blame(subject, run)
    return verdict if verdict.check.result is Result.FAILED else await _rewriting(subject, verdict)


async def _blame(subject: Subject, run: Run) -> Verdict:
    name = subject.check.name
    if run.passed:
        return Verdict(_result(name, run, Result.PASSED, run.tally), run)
    base = await _on_base(subject, run)
    if base and is_inherited(run, base):
        return Verdict(_inherited(name, run), run)
    new = [case for case in run.failing if not (base and base.has_failed(case))]
    second = None if run.stopped else await _second_try(subject, run, new)
    if second and second.passed:
        result = _result(name, second, Result.PASSED, "passed when run again")
    elif second and base and is_inherited(second, base):
        result = _inherited(name, second)
    else:
        detail = run.stopped or (run.tally if run.failing else f"exit status {run.exit_code}")
        if old := len(run.failing) - len(new):
            detail += f"; {old:,} of the failures {'is' if old == 1 else 'are'} on the base too"
        return Verdict(_result(name, run, Result.FAILED, detail, new), run)
    what = listed([case.id for case in new]) or f"The check `{name}`"
    detail = f"{what} failed once, and passed when run again."
    flake = Finding(kind=FindingKind.FLAKY_TEST, path=new[0].file if new else "", detail=detail)
    return Verdict(result, second, [flake], {case.id for case in new})


async def _on_base(subject: Subject, run: Run) -> Run | None:
    """None when the base has nothing that can be compared."""
    check, base = subject.check, subject.candidate.base
    if not check.ci_only:
        return await subject.trials.baseline(check, base)
    tracked = await subject.mirror.files(base)
    files = [file for file in subject.files if file in tracked]
    comparable = files and (run.cases or len(files) == len(subject.files))
    return await subject.trials.baseline(check, base, files) if comparable else None


def is_inherited(run: Run, base: Run) -> bool:
    """Whether `base` fails as well, and nothing new is known to fail in `run`."""
    if base.passed or base.setup_failed or run.setup_failed:
        return False
    if (run.stopped and not base.stopped) or (base.cases and not run.cases):
        return False
    return all(map(base.has_failed, run.failing))


async def _second_try(subject: Subject, run: Run, new: list[Case]) -> Run | None:
    """The run as it stands after one rerun in a new sandbox, or None if `new` fails to pass."""
    narrow = run.seconds > QUICK_SECONDS and run.complete and all(case.file for case in new)
    files = subject.focus([*(case.file for case in new), *subject.files]) if narrow and new else ()
    again = await subject.on_tree(files, attempt=2)
    # A file that failed to load has no entry of its own once it loads.
    mended = all(again.has_passed(c) or (not c.name and not again.has_failed(c)) for c in new)
    if not mended or (run.cases and not again.cases):
        return None
    if not files:
        return again
    retried = {case.id for case in new}
    cases = {id: case for id, case in run.cases.items() if id not in retried} | again.cases
    return again.model_copy(update={"command": run.command, "cases": cases})


def _inherited(name: str, run: Run) -> CheckResult:
    if run.exit_code == 5 and "no tests ran" in run.output:
        return _result(name, run, Result.INHERITED, NO_TESTS, verified=False)
    if not run.failing or run.stopped:
        detail = f"{run.stopped or 'fails'}, as on the base, which could hide a new failure"
        return _result(name, run, Result.INHERITED, detail, verified=False)
    if not (run.complete and run.passes):
        detail = f"{run.tally}, as on the base; other tests may not have run"
        return _result(name, run, Result.INHERITED, detail, run.failing, verified=False)
    detail = f"{run.tally}; the same tests fail on the base"
    return _result(name, run, Result.INHERITED, detail, run.failing)


async def _rewriting(subject: Subject, verdict: Verdict) -> Verdict:
    """A check that edits files has judged another tree. What it edits anyway is no news."""
    if verdict.run.rewritten is None:
        why = "it left too many files behind to tell whether it rewrote any"
        return verdict._replace(check=unverified(verdict.check, why))
    paths = list(verdict.run.rewritten)
    if not set(paths) <= set(subject.changed):
        base = await _on_base(subject, verdict.run)
        usual = set((base and base.rewritten) or ()).difference(subject.changed)
        paths = [path for path in paths if path not in usual]
    if not paths:
        return verdict
    detail = f"The check `{subject.check.name}` rewrites this file, so it judged other content."
    findings = [Finding(kind=FindingKind.REWRITTEN_FILE, path=p, detail=detail) for p in paths]
    check = unverified(verdict.check, "it rewrote files while it ran")
    return verdict._replace(check=check, findings=[*verdict.findings, *findings])


def unverified(check: CheckResult, why: str) -> CheckResult:
    detail = "; ".join(filter(None, (check.detail, why)))
    return check.model_copy(update={"verified": False, "detail": detail})


def _result(
    name: str,
    run: Run,
    result: Result,
    detail: str,
    failures: Sequence[Case] = (),
    *,
    verified: bool = True,
) -> CheckResult:
    return CheckResult(
        name=name,
        command=run.command,
        result=result,
        verified=verified,
        detail=detail,
        output="" if result is Result.PASSED else run.account(failures),
        seconds=run.seconds,
    )
