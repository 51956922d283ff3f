"""Turns the version that a repository asks for, in any stack's notation, into one to install."""

import re

from nightcrew.repo.stacks.table import Stack, numbers

_NUMBER = r"[0-9]{1,4}(?:\.[0-9]{1,4}){0,2}"
_CLAUSE = re.compile(rf"(~>|~=|[<>!=]=?|[~^])?\s?v?({_NUMBER})")
_HYPHEN_RANGE = re.compile(rf"({_NUMBER}) - ({_NUMBER})")
_NEWEST_PATCH = (9999, 9999)


def choose_version(stack: Stack, asked: str) -> str | None:
    """A pin as it is, or the release line of a range that is nearest to the default."""
    asked = _HYPHEN_RANGE.sub(r">=\1 <=\2", asked.strip()[:200])
    pin = re.fullmatch(rf"(?:={{1,3}}\s?)?v?({_NUMBER})", asked)
    line_length = len(numbers(stack.default_version))
    if pin and len(numbers(pin[1])) >= line_length:
        return pin[1]
    alternatives = [found for part in asked.split("||") if (found := _CLAUSE.findall(part))]
    if not alternatives:
        return None
    at = stack.versions.index(stack.default_version)
    for line in (*stack.versions[at:], *reversed(stack.versions[:at])):
        newest = numbers(line) + _NEWEST_PATCH
        if any(all(_allows(op, n, newest) for op, n in clauses) for clauses in alternatives):
            return line
    # Newer than the table, or narrower than a whole line: the bound itself is the best offer.
    return str(alternatives[-1][0][1])


def _allows(operator: str, number: str, version: tuple[int, ...]) -> bool:
    bound = numbers(number)
    head = version[: len(bound)]
    match operator:
        case ">=" | ">":
            return version >= bound
        case "<":
            return head < bound
        case "<=":
            return head <= bound
        case "!=":
            return head != bound
        case "^":
            fixed = 1
        case "~":
            fixed = min(len(bound), 2)
        case "~=" | "~>":
            fixed = max(len(bound) - 1, 1)
        case _:
            fixed = len(bound)
    return version >= bound and version[:fixed] == bound[:fixed]
