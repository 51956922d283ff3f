"""The OpenAPI document. A test holds the API's real answers to it."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import JsonValue
from pydantic.json_schema import models_json_schema

from nightcrew.domain.events import EventKind
from nightcrew.domain.states import Reason, Stage, State
from nightcrew.domain.value import Value
from nightcrew.domain.verification import CheckResult, Finding, Proof
from nightcrew.intake.task import Task
from nightcrew.web.jobs import JobQuery

Json = dict[str, Any]
_SCHEMAS = "#/components/schemas/"


class PullRequest(Value):
    number: int
    url: str
    draft: bool


class Usage(Value):
    model_calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float
    sandbox_seconds: float
    network_bytes: int


class Job(Value):
    """Counters are lifetime totals. Checks, proof and findings are the last verification's."""

    id: str
    repository: str
    title: str
    state: State
    stage: Stage
    reason: Reason | None
    detail: str
    summary: str
    model: str | None
    attempts: int
    ci_retries: int
    created_at: str
    started_at: str | None
    finished_at: str | None
    base_commit: str | None
    branch: str | None
    commit: str | None
    pull_request: PullRequest | None
    usage: Usage
    checks: list[CheckResult]
    proof: Proof
    findings: list[Finding]


class Event(Value):
    id: int
    at: str
    kind: EventKind
    text: str
    data: dict[str, JsonValue]


class Problem(Value):
    field: str | None
    message: str


class Error(Value):
    error: Problem


@cache
def document() -> Json:
    models = [(model, "validation") for model in (Task, Job, Event, Error, JobQuery)]
    schemas = models_json_schema(models, ref_template=_SCHEMAS + "{model}")[1]["$defs"]  # type: ignore[arg-type]
    filters = [
        {"name": name, "in": "query", "explode": False, "schema": schema}
        for name, schema in schemas.pop("JobQuery")["properties"].items()
    ]
    return {
        "openapi": "3.1.0",
        "info": {"title": "Nightcrew", "version": version("nightcrew")},
        "security": [{"token": []}],
        "paths": _paths(filters),
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _paths(filters: list[Json]) -> Json:
    job_id = _parameter("id", "path", "string", "The job's id.") | {"required": True}
    key = _parameter("Idempotency-Key", "header", "string", "A repeat gives the same job.")
    after = _parameter("after", "query", "integer", "Only the events after this id.")
    resume = _parameter("Last-Event-ID", "header", "integer", "The same as `after`.")
    job, stream = _content("Job"), {"text/event-stream": {"schema": {"type": "string"}}}
    start = _operation("createJob", "Start a job", [key], job, "202")
    every = _content("Job", many=True)
    follow = "Stream a job's events until it rests, or ask for JSON to get a page of them"
    events = _operation(
        "listEvents", follow, [job_id, after, resume], _content("Event", many=True) | stream
    )
    return {
        "/api/jobs": {
            "get": _operation("listJobs", "List jobs, newest first", filters, every),
            "post": start | {"requestBody": {"required": True, "content": _content("Task")}},
        },
        "/api/jobs/{id}": {"get": _operation("getJob", "Read a job's record", [job_id], job)},
        "/api/jobs/{id}/events": {"get": events},
        "/api/jobs/{id}/cancel": {"post": _operation("cancelJob", "Stop a job", [job_id], job)},
    }


def _operation(
    name: str, summary: str, parameters: list[Json], content: Json, status: str = "200"
) -> Json:
    responses = {
        status: {"description": "Success", "content": content},
        "default": {"description": "A refusal or a fault", "content": _content("Error")},
    }
    return {
        "operationId": name,
        "summary": summary,
        "parameters": parameters,
        "responses": responses,
    }


def _parameter(name: str, place: str, kind: str, description: str) -> Json:
    return {"name": name, "in": place, "description": description, "schema": {"type": kind}}


def _content(name: str, *, many: bool = False) -> Json:
    one = {"$ref": _SCHEMAS + name}
    return {"application/json": {"schema": {"type": "array", "items": one} if many else one}}
