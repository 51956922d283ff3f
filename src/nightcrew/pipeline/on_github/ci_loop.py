"""Looks at CI once, and decides: wait, run it again, have the agent fix it, or hand over."""

import asyncio
import time
from collections.abc import Iterable, Sequence

from nightcrew.domain.job import Job
from nightcrew.domain.progress import Watch
from nightcrew.domain.states import Reason, Stage, State
from nightcrew.domain.steps import Go, Rest, Step, Wait
from nightcrew.github.ci import Evidence
from nightcrew.github.models import PullRequest
from nightcrew.github.repository import RepositoryApi
from nightcrew.github.verdict import Failure, Kind, Verdict, failing, judge
from nightcrew.pipeline.on_github import pull_request
from nightcrew.pipeline.texts import render
from nightcrew.settings import Settings

MAX_LOGS = 4  # a matrix tends to fail the same way in every cell
MAX_NAMES = 5


class CiLoop:
    def __init__(self, api: RepositoryApi, job: Job, settings: Settings) -> None:
        assert job.progress.watch
        self._api = api
        self._job = job
        self._settings = settings
        self._progress = job.progress
        self._watch = job.progress.watch
        self._inherited: set[str] = set()

    async def poll(self) -> Step:
        known = self._progress.pull
        assert known
        pull = await pull_request.still_open(self._api, self._job, known.number)
        if pull.head.sha not in (self._watch.commit, self._watch.parent):  # a person pushed
            self._watch = Watch(commit=pull.head.sha, parent="", since=time.time())
            self._progress.watch = self._watch
        if known.draft and not pull.draft:  # by a person, or by us just before a fault
            self._watch.readied, self._watch.since = True, time.time()
        ci = await self._api.ci.read(self._watch.commit, pull)
        if failed := {failure.name for failure in failing(ci)}:
            self._inherited = failed & await self._failing_on_base(pull)
        verdict = judge(
            ci,
            elapsed_seconds=self._elapsed,
            grace_seconds=self._settings.ci_grace_seconds,
            settle_seconds=self._settings.ci_settle_seconds,
            rerun=self._watch.reruns,
            inherited=self._inherited,
        )
        return await self._decide(pull, verdict)

    async def _failing_on_base(self, pull: PullRequest) -> set[str]:
        """A workflow runs on the branch alone or merged with the tip, so both bases count."""
        began = self._progress.merge_base
        commits = {await self._api.branches.head(pull.base.ref) or began, began}
        bases = await asyncio.gather(*map(self._api.ci.read, commits))
        return {failure.name for base in bases for failure in failing(base)}

    @property
    def _elapsed(self) -> float:
        return time.time() - self._watch.since

    async def _decide(self, pull: PullRequest, verdict: Verdict) -> Step:
        names = _listed(verdict.names)
        match verdict.kind:
            case Kind.GREEN if self._inherited:
                names = _listed(sorted(self._inherited))
                summary = f"CI has no new failure. Inherited from {pull.base.ref}: {names}."
                return await self._pass(pull, summary, vouched=False)
            case Kind.GREEN:
                return await self._pass(pull, "CI passed.", vouched=True)
            case Kind.NONE_RAN:
                return await self._pass(pull, "No CI ran.", vouched=False)
            case Kind.RED:
                return await self._red(pull, verdict.failures)
            case Kind.CONFLICT:
                problem = f"The branch conflicts with {pull.base.ref}, so CI cannot start."
                return await self._fix(pull, Reason.CONFLICT, problem, [])
            case Kind.NEEDS_APPROVAL:
                detail = f"CI waits for a person's approval: {names}."
                return await self._give_up(pull, Reason.CI_APPROVAL, detail)
            case Kind.INCONCLUSIVE if self._elapsed >= self._settings.ci_grace_seconds:
                detail = f"CI ended without a result: {names}."
                return await self._give_up(pull, Reason.CI_FAILED, detail)
        if self._elapsed > (minutes := self._job.limits.ci_timeout_minutes) * 60:
            detail = f"CI had not finished after {minutes:g} minutes: {names or 'nothing started'}."
            return await self._give_up(pull, Reason.CI_TIMEOUT, detail)
        return self._wait(running=bool(verdict.names))

    def _wait(self, *, running: bool) -> Wait:
        seconds = self._settings.ci_poll_seconds
        if not running:  # only time stands between this and a verdict
            seconds = min(seconds, max(self._settings.ci_settle_seconds, 0.1))
        return Wait(State.WAITING_FOR_CI, Stage.WATCH_CI, "Waiting for CI.", seconds)

    async def _pass(self, pull: PullRequest, summary: str, *, vouched: bool) -> Step:
        self._watch.summary = summary
        checks = self._progress.published.checks if self._progress.published else ()
        # A check that fails here and on the base may hide a new failure, unless CI says otherwise.
        doubtful = not vouched and not all(check.verified for check in checks)
        if not (self._job.owns_pull and pull.draft) or self._watch.readied or doubtful:
            return Go(Stage.HAND_OVER, summary)
        # Some workflows skip drafts, so CI gets another look before anyone is asked to review.
        await pull_request.describe(self._api, self._job, self._settings, pull)
        await pull_request.set_draft(self._api, self._job, pull, draft=False)
        self._watch.readied, self._watch.since = True, time.time()
        return self._wait(running=False)

    async def _red(self, pull: PullRequest, new: Sequence[Failure]) -> Step:
        untried = [f for f in new if f.attempt == 1 and f.run_id not in self._watch.reruns]
        if started := await self._api.ci.rerun(untried):
            await pull_request.set_draft(self._api, self._job, pull, draft=True)
            self._watch.reruns |= started
            self._watch.since = time.time()
            return self._wait(running=True)
        problem = f"CI failed: {_listed(failure.name for failure in new)}."
        return await self._fix(pull, Reason.CI_FAILED, problem, await _evidence(self._api, new))

    async def _fix(
        self, pull: PullRequest, reason: Reason, problem: str, evidence: list[Evidence]
    ) -> Step:
        this, most = self._progress.round, self._job.limits.ci_retries
        fingerprint = " ".join(sorted(item.fingerprint for item in evidence))
        this.output = "\n\n".join(f"{item.name}\n{item.log}" for item in evidence)
        if fingerprint and fingerprint == this.ci_fingerprint:
            return await self._give_up(pull, reason, f"{problem} The last fix made no difference.")
        if this.ci_retries >= most:
            return await self._give_up(pull, reason, f"{problem} No CI fix is left, of {most}.")
        await pull_request.set_draft(self._api, self._job, pull, draft=True)
        this.ci_retries += 1
        self._progress.ci_retries += 1
        this.ci_failure, this.ci_fingerprint, this.output = problem, fingerprint, ""
        self._watch.summary = problem
        letter = render("letters/ci_failed", problem=problem, evidence=evidence, ours=True)
        detail = f"{problem} Fix {this.ci_retries} of {most} is waiting for a worker."
        return Wait(State.QUEUED, Stage.PREPARE, detail, feedback=letter)

    async def _give_up(self, pull: PullRequest, reason: Reason, detail: str) -> Rest:
        self._watch.summary = detail
        await pull_request.set_draft(self._api, self._job, pull, draft=True)
        await pull_request.describe(self._api, self._job, self._settings, pull)
        return Rest.because(reason, detail)


async def failing_checks(api: RepositoryApi, pull: PullRequest) -> str:
    """A letter on what fails at the head, or else on why the merge queue turned it out."""
    where, failures = "this pull request's head", failing(await api.ci.read(pull.head.sha))
    if not failures and (group := await api.pulls.last_merge_group(pull)):
        where, failures = "its last try in the merge queue", failing(await api.ci.read(group))
    if not failures:
        return ""
    problem = f"CI fails on {where}: {_listed(failure.name for failure in failures)}."
    evidence = await _evidence(api, failures)
    return render("letters/ci_failed", problem=problem, evidence=evidence, ours=False)


async def _evidence(api: RepositoryApi, failures: Sequence[Failure]) -> list[Evidence]:
    return list(await asyncio.gather(*map(api.ci.evidence, failures[:MAX_LOGS])))


def _listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - MAX_NAMES} more" if len(unique) > MAX_NAMES else ""
    return ", ".join(unique[:MAX_NAMES]) + more
