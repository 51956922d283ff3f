"""Starting a job without an issue."""

import secrets

from starlette.responses import Response

from nightcrew.domain.limits import Limits
from nightcrew.intake.refusal import Refusal
from nightcrew.intake.task import Task
from nightcrew.store.inbox import QueueFull
from nightcrew.store.sessions import digest
from nightcrew.web.browser import typed
from nightcrew.web.errors import explain, parse, status_of
from nightcrew.web.jobs import start_job
from nightcrew.web.visit import Visit, page, see


async def show(visit: Visit) -> Response:
    return _form(visit, {"repository": visit.request.query_params.get("repository", "")})


async def submit(visit: Visit) -> Response:
    values = typed(visit.form)
    # A double click sends the same form twice, and must start one job.
    source = f"form:{digest(repr(values))}"
    try:
        job, _ = await start_job(visit, _task(values), source)
    except (Refusal, QueueFull) as error:
        return _form(visit, values, error)
    return see(f"/jobs/{job.id}")


def _task(values: dict[str, str]) -> Task:
    given = {name: value for name, value in values.items() if value}
    limits = {name: given.get(f"limits.{name}") for name in Limits.model_fields}
    fields: dict[str, object] = {
        **{name: given[name] for name in given.keys() & Task.model_fields},
        "limits": {name: value for name, value in limits.items() if value},
        "reviewers": given.get("reviewers", "").replace(",", " ").split(),
        "labels": [label for label in given.get("labels", "").split(",") if label.strip()],
    }
    return parse(Task, fields)


def _form(visit: Visit, values: dict[str, str], error: Exception | None = None) -> Response:
    return visit.render(
        "new_task.html",
        status_of(error) if error else 200,
        values=values,
        error=error and explain(error),
        once=secrets.token_hex(),
        models=visit.settings.allowed_models,
        defaults=visit.settings.default_limits,
        ceilings=visit.settings.ceilings,
    )


routes = [page("/new", show), page("/new", submit, "POST")]
