"""All that Nightcrew says to the model comes from the templates beside this file."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("nightcrew.agent"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def page(name: str, /, **values: object) -> str:
    return _templates().get_template(f"{name}.j2").render(values).strip()


def word(name: str, /, **values: object) -> str:
    """One of the short notices in `notices.j2`."""
    notices = _templates().get_template("notices.j2").module
    return str(getattr(notices, name)(**values)).strip()
