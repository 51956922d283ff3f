"""From the push to the hand-over."""

import asyncio
import itertools

import pytest

from nightcrew.demo.model import finish, say
from nightcrew.demo.standin import faults
from tests.support.standin import check_schemas
from tests.support.world import BROKEN, FIXED, Gate, fix, write

PATIENT = {"CI_GRACE_SECONDS": "30", "CI_SETTLE_SECONDS": "0.5"}
CHANGELOG = write("CHANGELOG.md", "Fixed.\n") + finish("Add the entry", "Wrote the changelog.")


async def green(_read):
    return 0, "fine"


async def wants_changelog(read):
    return (0, "fine") if await read("CHANGELOG.md") else (1, "error: no changelog entry")


async def test_red_ci_is_rerun_then_fixed_and_only_then_is_the_draft_ready(make_world):
    world = await make_world([fix(), hold := Gate(CHANGELOG)], **PATIENT)
    world.workflow(wants_changelog)
    await world.label()
    await hold.wait()
    assert (world.pull.draft, world.pull.reviewers) == (True, [])
    assert "no changelog entry" in world.model.requests[1].news
    hold.opened.set()

    job = await world.rested()

    assert (job.state, job.record()["ci_retries"], world.pull.draft) == (
        "awaiting_review",
        1,
        False,
    )
    assert [run.attempt for run in world.repository.runs] == [2, 1]
    (comment,) = world.said(world.pull)
    for part in ("CI fix 1 of 3", "ci / ci", "Wrote the changelog."):
        assert part in comment
    assert "CI passed." in world.pull.body
    check_schemas(world.github)


async def test_waiting_holds_no_worker_or_container_and_our_own_check_is_not_ci(make_world):
    world = await make_world([fix(), say("An answer.")], CONCURRENCY="1", **PATIENT)
    await world.label()
    waiting = world.issue
    await world.github.until(lambda: world.repository.check_runs)

    assert (await world.labelled(title="Another")).state == "completed"

    world.issue = waiting
    assert ((await world.job()).state, world.pull.draft) == ("waiting_for_ci", True)
    async with asyncio.timeout(30):
        while await world.sandboxes():
            await asyncio.sleep(0.1)
    await world.github.set_status(world.repository, world.pull.head_sha, "other", "success")
    assert (await world.rested()).detail == "CI passed."


async def test_tests_that_skip_drafts_are_awaited_before_anyone_is_asked(make_world):
    world = await make_world([fix(), hold := Gate(CHANGELOG)], **PATIENT)
    world.workflow(green, "lint")
    world.workflow(wants_changelog, "tests", skips_drafts=True)
    await world.label()
    await hold.wait()
    assert (world.pull.draft, world.pull.reviewers) == (True, [])
    hold.opened.set()
    await world.rested()
    assert (world.pull.draft, len(world.pull.reviewers)) == (False, 1)
    assert world.repository.runs[-1].conclusion == "success"


async def test_a_run_that_needs_approval_is_reported_and_never_retried(make_world):
    world = await make_world([fix(), say("Nothing to add.")], **PATIENT)
    world.workflow(green, needs_approval=True)
    job = await world.labelled()
    (run,) = world.repository.runs
    assert (job.reason, run.attempt, world.pull.draft) == ("ci_approval", 1, True)

    await world.maintainer.approve_run(run)
    assert (await world.ask("/agent retry")).state == "awaiting_review"


async def test_the_merge_queue_blocks_a_push_and_its_logs_reach_the_next_round(make_world):
    async def clash(_read):
        return 1, "error: clashes with another change"

    world = await make_world([fix(), finish()])
    world.workflow(clash, trigger="merge_group")
    pull = await world.open_pull({"feature.py": ""})
    await world.maintainer.enqueue(pull)
    job = await world.ask("/agent fix this")
    assert (job.reason, pull.commits) == ("push_refused", 1)
    assert "+    return a + b" in world.status

    await world.maintainer.eject(pull)
    await world.ask("/agent")
    assert "clashes with another change" in world.model.requests[1].news
    assert await world.file("app.py") == FIXED


async def test_an_old_cancelled_run_and_a_newer_pass_are_green(make_world):
    world = await make_world([fix()], **PATIENT)
    await world.label()
    await world.github.until(lambda: world.repository.pulls)
    for conclusion in ("cancelled", "success"):
        await world.github.set_check(world.repository, world.pull.head_sha, "build", conclusion)
    assert (await world.rested()).detail == "CI passed."


@pytest.mark.parametrize("retries", [0, 1])
async def test_a_conflict_is_the_reason_that_ci_never_starts(make_world, retries):
    config = f"limits: {{ci_retries: {retries}}}"
    world = await make_world([hold := Gate(fix()), fix()], config=config, **PATIENT)
    world.workflow(green)
    await world.label()
    await hold.wait()
    await world.maintainer.push(world.repository, "main", {"app.py": BROKEN.replace("-", "*")})
    hold.opened.set()
    job = await world.rested()
    assert (job.reason, world.pull.mergeable) == ((None, True) if retries else ("conflict", False))


async def test_a_failure_that_the_base_has_too_spends_no_retry(make_world):
    world = await make_world([fix()], **PATIENT)
    world.workflow(wants_changelog, trigger="push")
    await world.maintainer.push(world.repository, "main", {"README.md": "Red.\n"})
    await world.github.settled()
    job = await world.labelled()
    assert (job.state, job.progress.ci_retries) == ("awaiting_review", 0)
    assert "Inherited from main" in world.pull.body
    assert {run.attempt for run in world.repository.runs} == {1}


async def test_a_flake_is_rerun_before_the_model_is_paid(make_world):
    codes = itertools.chain([1], itertools.repeat(0))

    async def flaky(_read):
        return next(codes), "a timeout"

    world = await make_world([fix()], **PATIENT)
    world.workflow(flaky)
    job = await world.labelled()
    assert (job.state, len(world.model.requests)) == ("awaiting_review", 1)


@pytest.mark.parametrize(
    ("same", "retries", "words"), [(True, 1, "no difference"), (False, 2, "of 2")]
)
async def test_fixes_end_at_the_limit_or_when_nothing_changes(make_world, same, retries, words):
    async def red(read):
        return 1, "error: broken" + ("" if same else f" by {await read('try.txt')}")

    tries = [write("try.txt", word) + finish() for word in ("luck", "hope", "force")]
    world = await make_world([fix(), *tries], config="limits: {ci_retries: 2}", **PATIENT)
    world.workflow(red)
    job = await world.labelled()
    assert (job.state, job.reason, job.progress.ci_retries) == ("needs_human", "ci_failed", retries)
    assert (world.pull.draft, words in world.status) == (True, True)
    assert "error: broken" in world.status


async def test_ci_that_never_ends_leaves_a_draft(make_world):
    async def endless(_read):
        await asyncio.Future()

    world = await make_world([fix()], config="limits: {ci_timeout_minutes: 0.01}")
    world.workflow(endless)
    assert ((await world.labelled()).reason, world.pull.draft) == ("ci_timeout", True)


async def test_the_agent_gets_the_error_from_the_middle_of_a_huge_log(make_world):
    noise = "downloading a package, one of very many\n" * 600_000

    async def noisy(read):
        code, log = await wants_changelog(read)
        return code, f"{noise}{log}\n{noise}" if code else log

    world = await make_world([fix(), CHANGELOG], **PATIENT)
    world.workflow(noisy)
    assert (await world.labelled()).state == "awaiting_review"
    news = world.model.requests[1].news
    assert ("no changelog entry" in news, len(news) < 30_000) == (True, True)


async def test_a_follow_up_makes_a_draft_again_until_its_own_ci_has_passed(make_world):
    world = await make_world([fix(), CHANGELOG], **PATIENT)
    await world.label()
    for number in (1, 2):
        await world.job(lambda job, n=number: (job.round, job.state) == (n, "waiting_for_ci"))
        assert world.pull.draft
        world.github.faults.add("POST .*/graphql", faults.fail(after=True))
        await world.github.set_status(world.repository, world.pull.head_sha, "other", "success")
        assert (await world.rested(number)).progress.watch.readied
        assert not world.pull.draft
        if number == 1:
            await world.maintainer.comment(world.pull, "/agent add a changelog")
