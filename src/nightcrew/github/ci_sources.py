"""All that GitHub knows about CI on one commit, at one moment."""

from datetime import datetime

from nightcrew.domain.value import Value
from nightcrew.github.branches import RequiredCheck
from nightcrew.github.models import LONG_AGO, Model, at


class Run(Model):
    id: int
    status: str = "queued"
    conclusion: str | None = None


class CheckRun(Run):
    name: str
    html_url: str = ""
    external_id: str = ""
    completed_at: datetime = LONG_AGO
    app_id: int | None = at("app", "id", default=None)
    suite_id: int | None = at("check_suite", "id", default=None)
    title: str | None = at("output", "title", default=None)
    summary: str | None = at("output", "summary", default=None)
    text: str | None = at("output", "text", default=None)
    annotations_count: int = at("output", "annotations_count", default=0)


class CheckSuite(Run):
    latest_check_runs_count: int = 0
    updated_at: datetime = LONG_AGO
    app_id: int | None = at("app", "id", default=None)
    app_name: str = at("app", "name", default="Check suite")


class WorkflowRun(Run):
    name: str = "Workflow"
    workflow_id: int
    event: str = ""
    run_attempt: int = 1
    check_suite_id: int | None = None
    html_url: str = ""
    updated_at: datetime = LONG_AGO


class Status(Model):
    context: str
    state: str
    description: str = ""
    target_url: str = ""
    updated_at: datetime = LONG_AGO


class Ci(Value):
    own_app_id: int
    read_at: datetime
    check_runs: tuple[CheckRun, ...] = ()
    suites: tuple[CheckSuite, ...] = ()
    workflow_runs: tuple[WorkflowRun, ...] = ()
    statuses: tuple[Status, ...] = ()
    # These three come from the pull request.
    required: tuple[RequiredCheck, ...] = ()
    draft: bool = False
    conflicted: bool = False
