"""Finds the `/agent` command in a comment, as a reader of the rendered Markdown would."""

import re
import secrets
from enum import StrEnum
from typing import NamedTuple

from nightcrew.github.visible import own_words

_CALL = re.compile(r"(?:^|(?<=\r)) {0,3}/agent[:,]?(?!\S)", re.IGNORECASE | re.MULTILINE | re.ASCII)
_TAG = f"x{secrets.token_hex(8)}x"  # marks each call, to find it again once it is rendered
_OPTION = re.compile(r"(?:--|—)([a-z][\w-]*)(?:=|\s+(?!--|—)|\b)(\S*)\s*", re.IGNORECASE)
_PLAN = re.compile(r"plan[:,.]?(?:\s+|$)", re.IGNORECASE)
_BUDGET = re.compile(r"budget(?:\s+(\S*\d\S*))?", re.IGNORECASE)
_DOLLARS = re.compile(r"\$?(\d{1,9}(?:\.\d+)?|\.\d+)\.?", re.ASCII)
_OPTIONS = ("model", "base", "budget")


class Verb(StrEnum):
    WORK = "work"
    PLAN = "plan"
    BUDGET = "budget"
    RETRY = "retry"
    STOP = "stop"
    STATUS = "status"
    HELP = "help"


_CONTROL_WORDS = (Verb.RETRY, Verb.STOP, Verb.STATUS, Verb.HELP)


class Command(NamedTuple):
    verb: Verb = Verb.WORK
    instruction: str = ""  # the rest of the line and all later lines, as typed
    model: str | None = None
    base: str | None = None
    budget_usd: float | None = None
    mistake: str | None = None  # a sentence for the person, who gets nothing else

    @property
    def asks_for_work(self) -> bool:
        return self.verb not in (Verb.STOP, Verb.STATUS, Verb.HELP)


def has_command(body: str) -> bool:
    return _end_of_call(body) is not None


def parse(body: str) -> Command | None:
    """The first command. What follows it, further `/agent` lines too, is its instruction."""
    start = _end_of_call(body)
    if start is None:
        return None
    line, _, later = body[start:].replace("\r\n", "\n").replace("\r", "\n").partition("\n")
    options, line = _options(line.strip())
    verb = Verb.WORK
    if (word := line.lower().rstrip(".!")) in _CONTROL_WORDS:
        verb, line = Verb(word), ""
    elif budget := _BUDGET.fullmatch(line):
        verb, line, options = Verb.BUDGET, "", options | {"budget": budget[1] or ""}
    elif plan := _PLAN.match(line):
        more, line = _options(line[plan.end() :])
        verb, options = Verb.PLAN, options | more
    dollars = _DOLLARS.fullmatch(options.get("budget", ""))
    amount = float(dollars[1]) if dollars else None
    instruction = f"{line}\n{later}".strip()
    mistake = _mistake(options, amount)
    return Command(verb, instruction, options.get("model"), options.get("base"), amount, mistake)


def _end_of_call(body: str) -> int | None:
    # Most comments end at one of these two checks, and are never parsed.
    if "/agent" not in body.lower() or not (first := _CALL.search(body)):
        return None
    if first.start() == 0:
        return first.end()
    tagged = _CALL.sub(lambda call: f"{call[0]}{_TAG}{call.end()}{_TAG}", body)
    found = re.search(rf"{_TAG}(\d+){_TAG}", own_words(tagged))
    return int(found[1]) if found else None


def _options(line: str) -> tuple[dict[str, str], str]:
    options, start = {}, 0
    while option := _OPTION.match(line, start):
        if option[0].startswith("—") and option[1].lower() not in _OPTIONS:
            break  # phones turn two hyphens into a dash, but people also just write dashes
        options[option[1].lower()], start = option[2].strip("`'\""), option.end()
    return options, line[start:]


def _mistake(options: dict[str, str], budget_usd: float | None) -> str | None:
    for name, value in options.items():
        if name not in _OPTIONS:
            return f"`--{name}` is not an option. There are `--model`, `--base` and `--budget`."
        if name == "budget" and not budget_usd:
            return "A budget is an amount in dollars above zero, as in `/agent budget 10`."
        if not value:
            return f"`--{name}` needs a value."
    return None
