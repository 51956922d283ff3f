"""Reads a repository's agent.yml, and words its mistakes."""

import asyncio
import re
from collections.abc import Collection
from functools import lru_cache

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nightcrew.domain.errors import Halt
from nightcrew.domain.limits import Limits
from nightcrew.domain.states import Reason
from nightcrew.repo.document import MOST_BYTES, Document, Mistake, Place, read_yaml
from nightcrew.repo.mirror import Mirror
from nightcrew.repo.schema import CheckConfig, Network, RepoConfig, Schedule, ServiceConfig
from nightcrew.repo.spelling import nearest

__all__ = ["CONFIG_PATHS", "RepoConfig", "Schedule", "load_config", "parse_config"]

CONFIG_PATHS = (".github/agent.yml", ".github/agent.yaml")

_MOST_MISTAKES = 10
_SECTIONS: dict[str | int, type[BaseModel]] = {
    "checks": CheckConfig,
    "limits": Limits,
    "network": Network,
    "schedules": Schedule,
    "services": ServiceConfig,
}
_PROBLEMS = {
    "missing": "is missing",
    "dict_type": "must be keys and values, as in `name: value`",
    "model_type": "must be keys and values, as in `name: value`",
    "tuple_type": "must be a list",
    "string_type": "must be text. Put quotes around text that holds `: ` or starts with a bracket",
    "string_too_short": "must not be empty",
    "bool_parsing": "must be true or false",
    "bool_type": "must be true or false",
    "int_parsing": "must be a whole number",
    "int_type": "must be a whole number",
    "float_parsing": "must be a number",
    "float_type": "must be a number",
    "too_long": "may have {max_length} entries at most",
}


async def load_config(mirror: Mirror, commit: str) -> RepoConfig:
    found = await mirror.read_many(commit, CONFIG_PATHS, limit=MOST_BYTES + 1)
    if len(found) > 1:
        raise Halt(Reason.CONFIG_ERROR, f"Both {' and '.join(found)} exist. Keep one of them.")
    for name, data in found.items():
        return await asyncio.to_thread(parse_config, data, name)
    return RepoConfig()


@lru_cache(maxsize=256)
def parse_config(data: bytes, name: str = CONFIG_PATHS[0]) -> RepoConfig:
    """Raises a `Halt` whose detail is the first mistake, and whose output is any others."""
    try:
        document = read_yaml(data)
        return RepoConfig.model_validate(document.data)
    except Mistake as mistake:
        mistakes = [mistake]
    except ValidationError as invalid:
        mistakes = [_explain(error, document) for error in invalid.errors()[:_MOST_MISTAKES]]
        mistakes.sort(key=lambda mistake: mistake.line or 0)
    first, *others = (_sentence(mistake, name) for mistake in mistakes)
    raise Halt(Reason.CONFIG_ERROR, first, output="\n".join(others))


def _sentence(mistake: Mistake, name: str) -> str:
    where = f"{name}, line {mistake.line}" if mistake.line else name
    problem = " ".join(mistake.problem.split())
    return f"{where}: {problem}{'' if problem.endswith(('.', '?')) else '.'}"


def _explain(error: ErrorDetails, document: Document) -> Mistake:
    place = tuple(step for step in error["loc"] if step != "[key]")
    context = error.get("ctx", {})
    if error["type"] == "extra_forbidden":
        problem = f"is not a known key. {_nearest_key(place)}"
    elif error["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", context["expected"])
        problem = f"is not known. {nearest(str(error['input']), choices)}"
    elif error["type"] in _PROBLEMS:
        problem = _PROBLEMS[error["type"]].format_map(context)
    else:
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    key = ".".join(step[:60] for step in place if isinstance(step, str))
    return Mistake(f"`{key}` {problem}" if key else f"the file {problem}", document.line(place))


def _nearest_key(place: Place) -> str:
    name = str(place[-1])
    valid: Collection[str] = (_SECTIONS[place[0]] if len(place) > 1 else RepoConfig).model_fields
    homes = [str(home) for home, section in _SECTIONS.items() if name in section.model_fields]
    if len(place) == 1 and homes:
        return f"It belongs under `{'` or `'.join(homes)}`."
    if name in RepoConfig.model_fields:
        return "It belongs at the top, without indentation."
    return nearest(name, valid)
