"""Sorts a failed model call by what it may have cost and what can be done about it."""

import re
from dataclasses import dataclass

from pydantic_ai import exceptions as errors

from nightcrew.redact import redact

_PASSING = (
    errors.ModelRateLimitError,
    errors.ModelUnavailableError,
    errors.ModelServerError,
    errors.ModelConnectionError,
    errors.ModelRequestTimeout,
)
_TURNED_AWAY = (errors.ModelRateLimitError, errors.ModelUnavailableError)
_PERMANENT = (errors.ModelRequestRejectedError, errors.ModelQuotaExceededError, errors.UserError)
# Servers such as llama.cpp say it in words that pydantic-ai does not know.
_OVERFLOW = re.compile(r"(exceed|maximum|greater than).{0,40}context.(size|length|window)", re.I)


@dataclass(eq=False)
class Fault(Exception):
    cause: str
    free: bool  # the provider clearly did no work; any other failure is charged in full
    may_pass: bool
    retry_after_seconds: float = 0
    overflow: bool = False
    about_request: bool = False  # the provider disliked something in the messages

    @classmethod
    def of(cls, error: Exception) -> "Fault":
        status = error.status_code if isinstance(error, errors.ModelHTTPError) else 0
        refused = 400 <= status < 500 and status != 408
        unsent = getattr(error, "phase", None) in ("pool", "connect")
        declined = refused or isinstance(error, _TURNED_AWAY + _PERMANENT)
        cause = _cause(error, status)
        return cls(
            cause=cause,
            free=unsent or (declined and not getattr(error, "in_stream", False)),
            may_pass=isinstance(error, _PASSING) or not (refused or isinstance(error, _PERMANENT)),
            retry_after_seconds=getattr(error, "retry_after", None) or 0,
            overflow=isinstance(error, errors.ModelContextWindowExceededError)
            or (refused and _OVERFLOW.search(cause) is not None),
            about_request=status in (400, 413, 415, 422) or "image" in cause.lower(),
        )


def _cause(error: Exception, status: int) -> str:
    said: object = getattr(error, "body", None) if status else error
    for key in ("error", "Error", "message", "Message"):
        if isinstance(said, dict):
            said = said.get(key, said)
    text = " ".join(redact(str(said or type(error).__name__)).split())[:300].rstrip(".")
    return f"HTTP {status}: {text}" if status else text
