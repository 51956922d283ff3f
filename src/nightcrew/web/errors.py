"""How a refusal or a fault is answered: as JSON for programs, and as a page for people."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.intake.refusal import Refusal
from nightcrew.redact import redact
from nightcrew.settings import SettingError
from nightcrew.store.inbox import QueueFull
from nightcrew.web.rendering import render

M = TypeVar("M", bound=BaseModel)


class Denied(Refusal):
    """The request is well formed, and this person may not make it."""


_STATUSES: dict[type[Exception], int] = {
    Denied: 403,
    Refusal: 422,
    QueueFull: 429,
    Halt: 502,
    Temporary: 503,
    SettingError: 503,
}


def parse(model: type[M], data: bytes | Mapping[str, object]) -> M:
    """Read JSON or fields into a model, or refuse them and name the first wrong one."""
    try:
        if isinstance(data, bytes):
            return model.model_validate_json(data)
        return model.model_validate(data)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        field = ".".join(step for step in error["loc"] if isinstance(step, str))
        raise Refusal(field or "body", f"{error['msg'].removeprefix('Value error, ')}.") from None


def status_of(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))


def explain(error: Exception) -> dict[str, str | None]:
    if isinstance(error, Refusal):
        return {"field": error.field, "message": redact(error.message)}
    message = error.detail if isinstance(error, HTTPException) else str(error)
    return {"field": None, "message": redact(message)}


async def _answer(request: Request, error: Exception) -> Response:
    status, problem = status_of(error), explain(error)
    if request.scope["path"].startswith(("/api/", "/metrics")):
        response: Response = JSONResponse({"error": problem}, status)
    else:
        frame = getattr(request.state, "frame", {})
        response = render("error.html", status, status=status, **problem, **frame)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


handlers = dict.fromkeys((HTTPException, *_STATUSES), _answer)
