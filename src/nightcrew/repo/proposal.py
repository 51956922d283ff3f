"""Writes down what was detected as an agent.yml that means the same."""

import io
import textwrap
from collections.abc import Collection

from ruamel.yaml import YAML

from nightcrew.domain.environment import Check, Environment
from nightcrew.repo.stacks.catalog import STACKS

_HEADER = "# Written by `nightcrew init`. Remove a key to have it detected again on every job.\n"


def propose(environment: Environment, failing: Collection[str] = ()) -> str:
    """`failing` names checks that fail already. They are commented out, unless they are tests."""
    # Versions are left to the repository's own files, so that there is one place to change them.
    stacks = [toolchain.stack for toolchain in environment.toolchains]
    settings = {"stack": stacks[0] if len(stacks) == 1 else stacks} if stacks else {}
    # `refresh` is always written, since its default would be to repeat all of `setup`.
    settings |= {"setup": list(environment.setup), "refresh": list(environment.refresh)}
    kept: dict[str, object] = {}
    dropped: dict[str, object] = {}
    for check in environment.checks:
        is_tests = check.focused or check.name == "tests"
        chosen = dropped if check.name in failing and not is_tests else kept
        chosen[check.name] = _written(check)
    text = _HEADER + _dump(settings) + _dump({"checks": kept})
    if dropped:
        text += "  # These fail before any change is made:\n" + textwrap.indent(
            _dump(dropped), "  # "
        )
    return text


def toolchain_names(environment: Environment) -> list[str]:
    return [
        f"{t.stack} {t.version or STACKS[t.stack].default_version}" for t in environment.toolchains
    ]


def _written(check: Check) -> object:
    fields = check.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
    return fields if len(fields) > 1 else check.run


def _dump(data: object) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 10_000
    yaml.dump(data, text)
    return text.getvalue()
