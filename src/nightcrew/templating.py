"""Loads a package's Jinja2 templates, by the same rules everywhere."""

from collections.abc import Callable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nightcrew.domain.money import dollars, to_micros


def templates(package: str, *, html: bool = False, **filters: Callable[..., Any]) -> Environment:
    environment = Environment(
        loader=PackageLoader(f"nightcrew.{package}"),
        autoescape=html,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {"dollars": dollars, "micros": to_micros, **filters}
    return environment
