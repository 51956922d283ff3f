"""Finds out whether a tree may be published, and what a reviewer should know about it."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from nightcrew.domain.events import Emit, Event, EventKind, note
from nightcrew.domain.verification import (
    CheckResult,
    Evidence,
    Finding,
    FindingKind,
    Objection,
    Proof,
    Result,
    Verification,
)
from nightcrew.repo.config import CONFIG_PATHS, RepoConfig
from nightcrew.sandbox.workshop import Workshop
from nightcrew.verify import objections, proof
from nightcrew.verify.blame import judge, unverified
from nightcrew.verify.candidate import Candidate
from nightcrew.verify.junk import leave_out_junk
from nightcrew.verify.policy import violations
from nightcrew.verify.reading import Reading, read_change
from nightcrew.verify.subject import Subject, subjects, supplies_proof
from nightcrew.verify.trials import Baselines, Trials

MOST_FINDINGS_OF_A_KIND = 30


class Examined(NamedTuple):
    check: CheckResult
    findings: Sequence[Finding]
    evidence: Evidence | None = None
    tried_tests: bool = False  # it ran test files of the change on the old code


async def verify(
    workshop: Workshop, config: RepoConfig, candidate: Candidate, baselines: Baselines, emit: Emit
) -> Verification:
    mirror = workshop.mirror
    tree, junk = await leave_out_junk(mirror, candidate.start, candidate.tree)
    candidate = candidate.model_copy(update={"tree": tree})
    if barred := _capped(await violations(mirror, candidate, config.protected)):
        findings = (*barred, *_capped([*junk, *_blocked(workshop)]))
        return Verification(
            tree=tree, findings=findings, objections=tuple(objections.to_policy(barred))
        )
    async with Trials(workshop, baselines) as trials:
        concerned = await subjects(workshop.environment.checks, candidate, mirror, trials)
        here = [subject for subject in concerned if subject.runs_here]
        for subject in here:
            subject.on_tree()
        for subject in here:
            proof.start_early(subject)
        if here:
            await emit(
                note(f"Checking in a clean sandbox: {', '.join(s.check.name for s in here)}")
            )
        reading = await read_change(mirror, candidate, workshop.environment)
        tasks = [trials.once(s.check.name, partial(_examine, s, reading, emit)) for s in here]
        examined = await asyncio.gather(*tasks)
    left_to_ci = tuple(subject.check.name for subject in concerned if subject.check.ci_only)
    verification = _conclude(tree, examined, reading, config, [*junk, *_blocked(workshop)])
    return verification.model_copy(update={"left_to_ci": left_to_ci})


async def _examine(subject: Subject, reading: Reading, emit: Emit) -> Examined:
    check, run, findings, flaky = await judge(subject)
    examined = Examined(check, findings)
    if check.result is not Result.FAILED and supplies_proof(subject.check):
        told = {finding.path for finding in reading.findings}
        evidence, more, silent = await proof.prove(subject, run, told)
        if evidence and flaky is not None and (not flaky or flaky.issuperset(evidence.tests)):
            evidence = None  # it may have been red by chance
        if silent:
            check = unverified(check, "no test is known to have run")
        examined = Examined(check, [*findings, *more], evidence, bool(subject.tests))
    text = f"{check.name}: {check.result}" + (f" ({check.detail})" if check.detail else "")
    data = {"name": check.name, "result": check.result.value, "seconds": check.seconds}
    await emit(Event.model_validate({"kind": EventKind.CHECK, "text": text, "data": data}))
    return examined


def _conclude(
    tree: str,
    examined: Sequence[Examined],
    reading: Reading,
    config: RepoConfig,
    others: Sequence[Finding],
) -> Verification:
    checks = tuple({each.check.name: each.check for each in examined}.values())  # one `setup`
    observed = [finding for each in examined for finding in each.findings]
    findings = _capped([*reading.findings, *observed, *others])
    shown = [each.evidence for each in examined if each.evidence]
    evidence = min(shown, key=lambda evidence: evidence.only_load_error, default=None)
    raised: list[Objection] = [
        *objections.to_checks(checks, findings),
        *objections.to_findings(findings, reading.changed),
    ]
    if not evidence and not any(objection.blocks for objection in raised):
        if reading.has_tests and any(each.tried_tests for each in examined):
            raised.append(objections.to_unproven())
        elif config.require_tests and reading.has_code and not reading.has_tests:
            raised.append(objections.to_untested())
    untold = Proof.UNPROVEN if reading.has_tests else Proof.NO_TESTS
    return Verification(
        tree=tree,
        checks=checks,
        proof=Proof.PROVEN if evidence else untold,
        evidence=evidence,
        findings=findings,
        objections=tuple(raised),
    )


def _blocked(workshop: Workshop) -> Iterator[Finding]:
    for host in sorted(workshop.blocked_hosts):
        detail = f'`{host}` was blocked. To allow it, add `network: {{allow: ["{host}"]}}`.'
        yield Finding(kind=FindingKind.BLOCKED_HOST, path=CONFIG_PATHS[0], detail=detail)


def _capped(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    kept, counts = [], Counter[FindingKind]()
    for finding in dict.fromkeys(findings):
        counts[finding.kind] += 1
        if counts[finding.kind] <= MOST_FINDINGS_OF_A_KIND:
            kept.append(finding)
    for kind, count in counts.items():
        if (more := count - MOST_FINDINGS_OF_A_KIND) > 0:
            kept.append(Finding(kind=kind, path="", detail=f"And {more:,} more like these."))
    return tuple(kept)
