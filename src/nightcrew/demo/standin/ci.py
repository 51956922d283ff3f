"""Check runs and statuses, and the workflows that make them."""

import re
from datetime import UTC, datetime
from typing import Any

from nightcrew.demo.standin import ci_shapes, git, shapes
from nightcrew.demo.standin.state import (
    App,
    CheckRun,
    CheckSuite,
    Commit,
    PullRequest,
    Repository,
    Status,
    User,
    Workflow,
    WorkflowRun,
    now,
)
from nightcrew.demo.standin.webhooks import emit
from nightcrew.demo.standin.world import World

_SKIP = re.compile(
    r"\[(skip ci|ci skip|no ci|skip actions|actions skip)\]|^skip-checks: ?true$", re.I | re.M
)
_LOG = """\
Current runner version: '2.330.0'
##[group]Run actions/checkout@v5
with:
  fetch-depth: 1
##[endgroup]
HEAD is now at {sha}
##[group]Run {command}
\x1b[36;1m{command}\x1b[0m
shell: /usr/bin/bash -e {{0}}
##[endgroup]
{output}
Post job cleanup.
[command]/usr/bin/git version
Cleaning up orphan processes"""


def suite_of(world: World, home: Repository, app: App, commit: Commit) -> CheckSuite:
    """An App has one suite a commit. Actions alone has one for each run."""
    for suite in reversed(home.suites):
        if suite.app is app and suite.commit.sha == commit.sha:
            return suite
    return _new_suite(world, home, app, commit, None)


def _new_suite(
    world: World, home: Repository, app: App, commit: Commit, branch: str | None
) -> CheckSuite:
    branch = branch or next((b for b, sha in home.branches.items() if sha == commit.sha), None)
    home.suites.append(suite := world.keep(home, CheckSuite(home, app, commit, branch)))
    return suite


def tell_of_check(world: World, run: CheckRun, action: str, sender: User, **more: Any) -> None:
    home = run.suite.repository
    shape = ci_shapes.check_run(run) | {"check_suite": ci_shapes.suite(run.suite)}
    emit(world, f"check_run.{action}", home, sender, check_run=shape, **more)


def tell_of_suite(world: World, suite: CheckSuite, action: str, sender: User) -> None:
    shape = ci_shapes.suite(suite)
    emit(world, f"check_suite.{action}", suite.repository, sender, check_suite=shape)


def save_check(world: World, run: CheckRun) -> CheckRun:
    """Announce a check run that is new or has changed."""
    suite, bot = run.suite, run.suite.app.bot
    run.updated_at = now()
    if run.conclusion:
        run.status = "completed"
    if run not in suite.runs:
        suite.runs.append(world.keep(suite.repository, run))
        tell_of_check(world, run, "created", bot)
    if run.conclusion:
        tell_of_check(world, run, "completed", bot)
        if all(each.conclusion for each in suite.latest):
            tell_of_suite(world, suite, "completed", bot)
    return run


async def save_status(world: World, home: Repository, status: Status) -> None:
    home.statuses.append(status)
    commit = await git.commit(home.path, status.sha)
    shape = ci_shapes.status(status) | {"sha": status.sha, "name": home.full_name, "branches": []}
    shape["commit"] = shapes.commit(commit, home, commit.sha in world.signed)
    emit(world, "status", home, world.other_app("other-ci").bot, **shape)


def on_push(world: World, home: Repository, branch: str, commit: Commit, pusher: User) -> None:
    # Every App that may write checks gets a suite, which stays queued unless the App uses it.
    suite_of(world, home, world.other_app("idle-app"), commit)
    if home.installation and home.installation.permissions.get("checks") == "write":
        tell_of_suite(world, suite_of(world, home, world.app, commit), "requested", pusher)
    trigger = "merge_group" if branch.startswith("gh-readonly-queue/") else "push"
    for workflow in _triggered(home, trigger, commit):
        start(world, _new_run(world, home, workflow, commit, branch, pusher))


async def on_pull(world: World, pull: PullRequest, sender: User, *, ready: bool = False) -> None:
    """Only a workflow that skips drafts asks to hear that one is `ready`."""
    home = pull.repository
    if not (home.workflows and pull.mergeable):
        return
    commit = await git.commit(home.path, pull.head_sha)
    for workflow in _triggered(home, "pull_request", commit):
        if workflow.skips_drafts or not ready:
            run = _new_run(world, home, workflow, commit, pull.head, sender)
            run.head_repository = pull.head_repository
            start(world, run, skip=pull.draft and workflow.skips_drafts)


def _triggered(home: Repository, trigger: str, commit: Commit) -> list[Workflow]:
    skipped = trigger != "merge_group" and _SKIP.search(commit.message)
    return [] if skipped else [each for each in home.workflows if each.trigger == trigger]


def _new_run(
    world: World, home: Repository, workflow: Workflow, commit: Commit, branch: str, actor: User
) -> WorkflowRun:
    suite = _new_suite(world, home, world.other_app("github-actions"), commit, branch)
    run = WorkflowRun(workflow, suite, actor, home, number=len(home.runs) + 1)
    home.runs.append(world.keep(home, run))
    return run


def start(world: World, run: WorkflowRun, *, skip: bool = False, approved: bool = False) -> None:
    if run.workflow.needs_approval and not approved:
        _report(world, run, "completed", "action_required")
    else:
        _report(world, run, "queued")
        world.start(_execute(world, run, skip))


def _report(world: World, run: WorkflowRun, status: str, conclusion: str | None = None) -> None:
    run.status, run.conclusion, run.updated_at = status, conclusion, now()
    name = "workflow_run." + ("requested" if status == "queued" else status)
    payload = {"workflow_run": ci_shapes.workflow_run(run), "workflow": ci_shapes.workflow(run)}
    emit(world, name, run.suite.repository, run.actor, **payload)


async def _execute(world: World, run: WorkflowRun, skip: bool) -> None:
    job = CheckRun(run.suite, run.workflow.name, "in_progress")
    if skip:
        job.conclusion = "skipped"
    else:
        save_check(world, job)
        _report(world, run, "in_progress")
        code, output = await run.workflow.run(run.suite.repository.path, job.head_sha)
        job.conclusion = "failure" if code else "success"
        output = output.removesuffix("\n")
        if code:
            message = f"Process completed with exit code {code}."
            output += f"\n##[error]{message}"
            place = {"path": ".github", "start_line": 1, "end_line": 1}
            job.annotations.append(place | {"annotation_level": "failure", "message": message})
        job.log = _stamped(
            _LOG.format(sha=job.head_sha, command=run.workflow.command, output=output)
        )
    save_check(world, job)
    _report(world, run, "completed", job.conclusion)


def _stamped(log: str) -> str:
    """Each line starts with the time, and each block of 2 MB with a byte order mark."""
    stamp = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}0Z "
    text, blocks, start = stamp + log.replace("\n", f"\n{stamp}") + "\n", [], 0
    while start < len(text):
        end = text.find("\n", start + 2**21) + 1 or len(text)
        blocks.append("\ufeff" + text[start:end])
        start = end
    return "".join(blocks)
