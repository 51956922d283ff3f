"""The stand-in for GitHub.

`standin` is a running one. Ask for `schemas` too, and at the end of the test everything that it
received, answered and delivered is checked against GitHub's own schemas. `check_schemas(standin)`
does the same for one that you started yourself.
"""

import json
import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

SCHEMAS = "githubkit_schemas.v2026_03_10"
CORRECTIONS = {
    # The published union has no member for `closed` and other events that the docs list.
    "GET /repos/{owner}/{repo}/issues/{issue_number}/events": "list[IssueEvent]",
}


@pytest.fixture
async def standin(tmp_path):
    from nightcrew.demo.standin.server import StandIn

    async with StandIn(tmp_path / "standin") as github:
        yield github


@pytest.fixture
async def schemas(standin):
    yield
    await standin.settled()
    check_schemas(standin)


def check_schemas(github):
    problems = {*_request_problems(github.requests), *_delivery_problems(github.deliveries)}
    assert not problems, "\n".join(sorted(problems))


class Operation(NamedTuple):
    line: str
    pattern: str
    parameters: set[str]
    body: str | None
    response: str | None


@cache
def _operations():
    """githubkit ships no OpenAPI document, but its generated methods hold the same facts."""
    found = []
    for path in (Path(find_spec(SCHEMAS).origin).parent / "rest").glob("*.py"):
        for method in path.read_text().split("\n    def ")[1:]:
            method = method.partition("\n    async def ")[0]
            if line := re.search(r"^ {8}((?:GET|POST|PUT|PATCH|DELETE) /\S*)$", method, re.M):
                pattern = re.sub(r"\{(ref|branch|name|path)\}", ".+", line[1])
                pattern = re.sub(r"\{\w*_(id|number)\}", r"\\d+", pattern)
                pattern = re.sub(r"\{.*?\}", "[^/]+", pattern)
                parameters = set(re.findall(r'^ {12}"(\w+)": \w+,$', method, re.M))
                body = re.search(r"type_validate_python\((.*?),\s*json,?\s*\)", method, re.S)
                response = re.search(r"response_model=(.*?),\n {8,12}(?:\w+=|\))", method, re.S)
                models = (body and body[1], CORRECTIONS.get(line[1], response and response[1]))
                found.append(Operation(line[1], pattern, parameters, *models))
    return sorted(found, key=lambda it: -len(re.sub(r"\{.*?\}", "", it.line)))


@cache
def _adapter(expression):
    import typing

    from pydantic import Field, TypeAdapter

    models = import_module(f"{SCHEMAS}.models")
    words = set(re.findall(r"\b[A-Z]\w+", expression))
    names = {word: getattr(typing, word, None) or getattr(models, word, Field) for word in words}
    return TypeAdapter(eval(f"({expression})", names))


def _problems(what, validate, *arguments, **options):
    from pydantic import ValidationError

    try:
        validate(*arguments, **options)
    except ValidationError as error:
        for each in error.errors():
            if "<UNSET>" not in each["msg"]:
                yield f"{what}: {'.'.join(map(str, each['loc']))}: {each['msg']}"


def _request_problems(requests):
    for request in requests:
        if not request.rest:
            continue
        path = re.sub(r"^/repositories/\d+", "/repos/owner/name", request.path)
        line = f"{request.method} {path}"
        operation = next((it for it in _operations() if re.fullmatch(it.pattern, line)), None)
        if operation is None:
            yield f"{line}: GitHub has no such endpoint"
            continue
        for name in request.query.keys() - operation.parameters:
            yield f"{operation.line}: GitHub has no parameter {name}"
        if request.body and request.status not in (400, 422):
            validate = _adapter(operation.body).validate_json
            yield from _problems(f"body of {operation.line}", validate, request.body)
        if request.response and request.status < 300:
            validate = _adapter(operation.response).validate_json
            yield from _problems(f"answer to {operation.line}", validate, request.response)


def _delivery_problems(deliveries):
    for delivery in deliveries:
        module = import_module(f"{SCHEMAS}.webhooks.{delivery.event}")
        model = module.action_types[delivery.action] if delivery.action else module.Event
        what = f"webhook {delivery.event} {delivery.action}"
        yield from _problems(what, _validator(model), json.loads(delivery.body))


@cache
def _validator(model):
    from pydantic import TypeAdapter

    return TypeAdapter(model).validate_python
