"""What a command leads to: package.json scripts, Makefile rules and script files."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nightcrew.repo.mirror import Mirror
from nightcrew.verify.edits import read_texts
from nightcrew.verify.paths import is_code, is_suite, name_of

LONGEST_SCRIPT_BYTES = 200_000
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_FOLDER = re.compile(r"(?:\bcd|--prefix|--dir|--cwd|-C)[ =]([\w./@-]+)")
_PROGRAM = re.compile(
    r"(?m)(?:^\t?@?|[;&|] *|\b(?:(?:ba)?sh|python3?|node|ruby|source) +)(?=([\w./-]+))"
)
_PACKAGE_MANAGER = re.compile(r"\b(npm|pnpm|yarn|bun)\b")
_INSTALLS = re.compile(r"\b(npm|pnpm|yarn|bun) +(ci|i|install)\b|\byarn *$")


class Script(NamedTuple):
    path: str
    name: str  # empty for a whole file
    body: str


async def reached(
    mirror: Mirror, tree: str, command: str, packages: Sequence[str] = ()
) -> list[Script]:
    """The scripts in `tree` that `command` may run. `packages` are further package.json files."""
    folders = ["", *_FOLDER.findall(command)]

    async def read(names: Sequence[str], *paths: str) -> dict[str, str]:
        places = {posixpath.normpath(posixpath.join(f, name)) for f in folders for name in names}
        return await read_texts(mirror, tree, sorted({*places, *paths}), LONGEST_SCRIPT_BYTES)

    found = []
    if re.search(r"\bmake\b", command):
        rules = [s for path, text in (await read(_MAKEFILES)).items() for s in _rules(path, text)]
        found += _follow(rules, f"{command} SHELL MAKEFLAGS .IGNORE .ONESHELL include export")
    if _PACKAGE_MANAGER.search(text := _joined(command, found)):
        manifests = await read(["package.json"], *packages)
        scripts = [s for path, body in manifests.items() for s in _package_scripts(path, body)]
        found += _follow(scripts, text + (" install prepare" if _INSTALLS.search(text) else ""))
    programs = await read(_PROGRAM.findall(_joined(command, found)))
    return found + [Script(path, "", body) for path, body in programs.items() if not is_suite(path)]


def shell_text(command: str, scripts: Sequence[Script]) -> list[str]:
    """The command and those of its scripts that are shell."""
    shell = (s for s in scripts if s.name or name_of(s.path).endswith(".sh") or not is_code(s.path))
    return [command, *(script.body.strip() for script in shell)]


def _joined(command: str, scripts: Sequence[Script]) -> str:
    return "\n".join(shell_text(command, scripts))


def _follow(scripts: list[Script], text: str) -> list[Script]:
    """The scripts that `text` names, those that they name, and so on."""
    by_name = defaultdict(list)
    for script in scripts:
        by_name[script.name].append(script)
    found, texts = [], [text]
    while texts:
        for word in re.findall(r"[\w.:/-]+", texts.pop()):
            for name in (word, f"pre{word}", f"post{word}"):
                named = by_name.pop(name, [])
                found += named
                texts += [script.body for script in named]
    return found


def manifest(text: str) -> dict[str, object]:
    """A package.json. A broken one has nothing in it, and fails the checks by itself."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _package_scripts(path: str, text: str) -> Iterator[Script]:
    if isinstance(scripts := manifest(text).get("scripts"), dict):
        yield from (Script(path, name, str(body)) for name, body in scripts.items())


def _rules(path: str, text: str) -> Iterator[Script]:
    """Each target or variable of a Makefile, with all that follows its name."""
    pattern = r"(?m)^(?:(-?include|export) |([\w./%$() -]{1,200}?) *[:?+]*[:=])(.*(?:\n\t.*)*)"
    for keyword, names, body in re.findall(pattern, text.replace("\\\n", " ")):
        yield from (Script(path, name, body) for name in (keyword.lstrip("-") or names).split())
