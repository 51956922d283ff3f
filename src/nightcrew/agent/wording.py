"""All that Nightcrew says to the model comes from the templates beside this file."""

from nightcrew.templating import templates

_TEMPLATES = templates("agent")


def page(name: str, /, **values: object) -> str:
    return _TEMPLATES.get_template(f"{name}.j2").render(values).strip()


def word(name: str, /, **values: object) -> str:
    """One of the short notices in `notices.j2`."""
    notices = _TEMPLATES.get_template("notices.j2").module
    return str(getattr(notices, name)(**values)).strip()
