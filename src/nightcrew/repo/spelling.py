"""Points from a mistyped name to the one that was probably meant."""

from collections.abc import Collection
from difflib import get_close_matches

_MOST_LISTED = 30


def nearest(name: str, valid: Collection[str]) -> str:
    by_lower = {each.lower(): each for each in valid}
    if close := get_close_matches(name[:100].lower(), by_lower, n=1):
        return f"Did you mean `{by_lower[close[0]]}`?"
    return f"The choices are {', '.join(valid)}." if len(valid) <= _MOST_LISTED else ""
