from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightcrew.github.branches import RequiredCheck
from nightcrew.github.ci_sources import CheckRun, CheckSuite, Ci, Status, WorkflowRun
from nightcrew.github.verdict import Kind, failing, judge

NOW = datetime(2026, 1, 1, tzinfo=UTC)
OURS, THEIRS = 1, 2


def check(conclusion, name="tests", **fields):
    status = "completed" if conclusion else "in_progress"
    fields = {"id": 1, "app_id": THEIRS, "suite_id": 1, "status": status} | fields
    return CheckRun(name=name, conclusion=conclusion, **fields)


def run(conclusion, id=1, **fields):
    status = "completed" if conclusion else "queued"
    fields = {"workflow_id": 1, "event": "pull_request", "status": status} | fields
    return WorkflowRun(id=id, name="CI", check_suite_id=id, conclusion=conclusion, **fields)


def status(state, context="deploy"):
    return Status(context=context, state=state)


def ci(*items, **fields):
    kinds = {"check_runs": CheckRun, "suites": CheckSuite, "workflow_runs": WorkflowRun}
    kinds |= {"statuses": Status, "required": RequiredCheck}
    sorted_out = {name: [i for i in items if type(i) is kind] for name, kind in kinds.items()}
    return Ci(own_app_id=OURS, read_at=NOW, **sorted_out, **fields)


def verdict(value, elapsed=600, **more):
    return judge(value, elapsed_seconds=elapsed, grace_seconds=90, settle_seconds=15, **more)


E2E = RequiredCheck(context="e2e")
CASES = {
    "no CI at all": (ci(), Kind.NONE_RAN),
    "only our own check": (ci(check("success", app_id=OURS)), Kind.NONE_RAN),
    "everything skipped": (ci(run("skipped"), check("skipped")), Kind.NONE_RAN),
    "a suite that nobody uses": (ci(check("success"), CheckSuite(id=9)), Kind.GREEN),
    "a run with no jobs yet": (ci(status("success"), run(None)), Kind.PENDING),
    "a run between two jobs": (ci(run(None), check("success")), Kind.PENDING),
    "a conclusion before the status": (ci(check("success", status="in_progress")), Kind.GREEN),
    "an old cancelled run and a newer pass": (
        ci(run("cancelled"), check("cancelled"), run("success", 2), check("success", suite_id=2)),
        Kind.GREEN,
    ),
    "a push run cancelled for the pull request's": (
        ci(run("cancelled", event="push"), run("success", 2)),
        Kind.GREEN,
    ),
    "a failure behind a run that skipped": (ci(run("failure"), run("skipped", 2)), Kind.RED),
    "two workflows with one job name": (
        ci(run("failure"), check("failure"), run("success", 2, workflow_id=2)),
        Kind.RED,
    ),
    "a job that may fail": (
        ci(run("success"), check("failure"), check("success", "b")),
        Kind.GREEN,
    ),
    "a workflow that cannot start": (ci(run("startup_failure")), Kind.RED),
    "a suite that cannot start": (ci(CheckSuite(id=9, conclusion="startup_failure")), Kind.RED),
    "a failure that cancelled the rest": (ci(check("failure"), check("cancelled", "b")), Kind.RED),
    "a failure while others run": (ci(check("failure"), status("pending")), Kind.PENDING),
    "a check and a status of one name": (ci(check("success"), status("error", "tests")), Kind.RED),
    "a run that awaits approval": (ci(run("action_required")), Kind.NEEDS_APPROVAL),
    "a deployment that awaits approval": (ci(run(None, status="waiting")), Kind.NEEDS_APPROVAL),
    "cancelled": (ci(check("cancelled")), Kind.INCONCLUSIVE),
    "a conclusion of the future": (ci(check("novel")), Kind.INCONCLUSIVE),
    "a conflict": (ci(conflicted=True), Kind.CONFLICT),
    "a required check is missing": (ci(check("success"), E2E), Kind.PENDING),
    "it may be waiting for the draft to end": (ci(check("success"), E2E, draft=True), Kind.GREEN),
    "it comes from the wrong App": (
        ci(check("success"), RequiredCheck(context="tests", integration_id=3)),
        Kind.PENDING,
    ),
    "it is our own": (ci(check("success"), RequiredCheck(context="Nightcrew")), Kind.GREEN),
}


@pytest.mark.parametrize(("value", "kind"), CASES.values(), ids=CASES)
def test_verdict(value, kind):
    assert verdict(value).kind is kind


def test_our_own_check_is_not_green_before_the_real_ones_register():
    assert verdict(ci(check("success", app_id=OURS)), elapsed=30).kind is Kind.PENDING


def test_green_waits_to_settle():
    just_now = check("success", completed_at=NOW - timedelta(seconds=5))
    assert verdict(ci(just_now)).kind is Kind.PENDING
    assert verdict(ci(check("success")), elapsed=5).kind is Kind.PENDING


def test_a_failure_is_old_news_until_its_rerun_shows():
    first, second = (ci(run("failure", run_attempt=n), check("failure")) for n in (1, 2))
    assert verdict(first, elapsed=1, rerun={1: 1}).kind is Kind.PENDING
    assert verdict(second, elapsed=1, rerun={1: 1}).failures[0].attempt == 2
    assert verdict(first, rerun={1: 1}).kind is Kind.RED


def test_a_job_that_fails_on_the_base_is_inherited():
    head = ci(run("failure"), check("failure", "lint"), check("failure"))
    base = ci(run("failure", event="push"), check("failure", "lint"), check("success"))
    inherited = {failure.name for failure in failing(base)}
    assert verdict(head, inherited=inherited).names == ("CI / tests",)


def test_an_inherited_failure_hides_no_other_rule():
    lint = run("failure"), check("failure", "lint")
    assert verdict(ci(*lint), inherited={"CI / lint"}).kind is Kind.GREEN
    assert verdict(ci(*lint), inherited={"CI / lint"}, elapsed=0).kind is Kind.PENDING
    assert verdict(ci(*lint, check("cancelled")), inherited={"CI / lint"}).kind is Kind.INCONCLUSIVE


conclusions = st.sampled_from([None, "success", "skipped", "failure", "cancelled", "stale"])
items = st.lists(
    st.builds(check, conclusions, st.sampled_from("ab"), suite_id=st.integers(1, 4))
    | st.builds(run, conclusions, st.integers(1, 3), workflow_id=st.integers(1, 2))
    | st.builds(status, st.sampled_from(["success", "pending", "error"])),
    max_size=6,
    unique_by=lambda item: item.id if type(item) is WorkflowRun else item,
)


@given(items, st.randoms(), conclusions, st.integers(0, 200))
def test_order_and_our_own_check_change_nothing(found, dice, ours, elapsed):
    shuffled = dice.sample(found, len(found))
    own = check(ours, "Nightcrew", app_id=OURS, suite_id=9)
    one, other = verdict(ci(*found), elapsed), verdict(ci(*shuffled, own), elapsed)
    assert (one.kind, one.names) == (other.kind, other.names)


@given(items, st.sampled_from([None, "failure", "timed_out", "cancelled", "action_required"]))
def test_one_check_that_has_not_passed_prevents_green(found, conclusion):
    kind = verdict(ci(*found, check(conclusion, suite_id=9))).kind
    assert kind not in (Kind.GREEN, Kind.NONE_RAN)


@given(items, st.integers(0, 200))
def test_green_needs_a_pass_and_red_a_failure(found, elapsed):
    result = verdict(ci(*found), elapsed)
    said = {getattr(item, "conclusion", None) or getattr(item, "state", None) for item in found}
    assert result.kind is not Kind.GREEN or ("success" in said and not result.failures)
    assert result.kind is not Kind.RED or result.failures
