"""Finds changes, outside the tests, to what decides whether a check passes."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from nightcrew.domain.verification import Finding
from nightcrew.repo.mirror import Mirror
from nightcrew.verify import scripts
from nightcrew.verify.candidate import Candidate
from nightcrew.verify.edits import LONGEST_LINE, Edit, line_at
from nightcrew.verify.paths import is_code, is_test, matcher, name_of
from nightcrew.verify.weakened import listed, weakening

_SETTINGS = "This changes how tests or linters run."
_HOOK = "This hook can change which tests run, or their results."
_INSTALLS = "This runs during setup, where it can change the tools that the checks use."
_TOOLS = "pytest|tox|coverage|ruff|mypy|pyright|flake8|pylint|pycodestyle|black|isort"
_JS_TOOLS = "jest|vitest|mocha|ava|tap|c8|nyc|eslint|prettier|xo|standard|typescript"


class Rule(NamedTuple):
    path: str  # a pattern for the file's name
    line: str  # a pattern for a changed line, which has its [section] in front
    detail: str
    removals: bool = False  # whether a removed line counts, as well as an added one


_RULES = (
    Rule(
        r"""\.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py | \.coveragerc | \.?ruff\.toml
        | \.flake8 | \.?mypy\.ini | \.?pylintrc | pyrightconfig\.json | \.pre-commit-config\.yaml
        | \.(eslint|prettier)ignore | \.(eslint|mocha|nyc|c8)rc.* | biome\.jsonc? | tsconfig.*\.json
        | (eslint|jest|vitest|ava)\.(config|workspace)\..* | \.rspec | \.rubocop.*\.yml
        | \.golangci\..* | \.?clippy\.toml | .*\.runsettings | maven\.config""",
        "",
        _SETTINGS,
        removals=True,
    ),
    Rule(
        r"pyproject\.toml | setup\.cfg",
        rf"^\[(tool\W+)?({_TOOLS})\b|^\[\]tool\W+({_TOOLS})|pytest11",
        _SETTINGS,
        removals=True,
    ),
    Rule(
        r"pom\.xml | .*\.gradle(\.kts)? | .*\.(csproj|props) | (Cargo|config)\.toml | \.npmrc"
        r"| vite\.config\..* | Rakefile",
        r"skipTests|<skip>|[fF]ailureIgnore|ignoreFailures|<excludes?>|\bexclude[ :(]+['\"\[]"
        r"|IsTestProject|TestCaseFilter|test.{0,9}enabled|(test|tests|harness) *= *false|runner *="
        r"|NoWarn|script-shell|node-options|passWithNoTests|^\[lints",
        _SETTINGS,
    ),
    Rule(
        r"conftest\.py",
        r"def pytest_(?!addoption|generate)|pytest_plugins|collect_ignore|_pytest\b|sys\.modules",
        _HOOK,
    ),
    Rule(r"(site|user)customize\.py | .*\.pth | entry_points\.txt", "", _HOOK),
    Rule(r".*_test\.go | test.*\.py", r"func TestMain|go:build|def load_tests|os\._exit", _HOOK),
    Rule(r"setup\.py", r"\bimport\b|\b(?!setup|find_packages)\w+\(|cmdclass|pytest11", _INSTALLS),
    Rule(r"(hatch|pdm)_build\.py", "", _INSTALLS),
    Rule(r"pyproject\.toml", r"backend-path|build\..*hooks|\.pth\b|sitecustomize", _INSTALLS),
    Rule(r"package\.json | .*requirements.*\.txt", r'"(file|link):|^\[\](-e +)?\./?\w', _INSTALLS),
    Rule(
        r"package\.json | .*requirements.*\.txt | pyproject\.toml",
        rf"\b({_TOOLS}|{_JS_TOOLS})\"? *[:@=] *\W{{0,2}}(file:|link:|npm:|git|https?:|path|\./)",
        "This replaces a tool that the checks use.",
    ),
)
_SHADOW = re.compile(
    rf"(src/)?(_pytest|pluggy|unittest|django|{_TOOLS})(\.py|/__(init|main)__\.py)"
)
_IN_CODE = {
    r"PYTEST_CURRENT_TEST|JEST_WORKER_ID|NODE_TEST_CONTEXT|env\.VITEST|testing\.Testing\(|SkipTest"
    r"""|["']_?(pytest|unittest)["'] in |(import|from) _?pytest\b""": (
        "This code can tell that it is under test."
    ),
    r"# ?((ruff|flake8): ?)?noqa|# ?(type|pyright): ?ignore|# mypy: |pragma: no cover|# fmt: off"
    r"|(pylint: ?|rubocop:|eslint-|warning )disable|@ts-(ignore|nocheck)|// ?nolint|#!?\[allow\(": (
        "This comment silences a linter."
    ),
}
_SECTION = re.compile(r"\s*\[+([\w.:\"' -]+)\]+\s*(#.*)?$")


def loosened_settings(edits: Sequence[Edit]) -> Iterator[Finding]:
    """At most one finding a file. Whether a changed setting is looser is for a person to say."""
    for edit in edits:
        found = chain(_by_name(edit), _in_manifest(edit), _in_code(edit), _hidden(edit, edits))
        yield from islice(found, 1)


def _by_name(edit: Edit) -> Iterator[Finding]:
    if edit.old_path != edit.path:
        yield from _by_rule(Edit(edit.old_path, edit.old_path, edit.before, ""))
        edit = edit._replace(before="")
    yield from _by_rule(edit)
    if not edit.before and _SHADOW.fullmatch(edit.path):
        yield weakening(edit.path, "This file takes the place of a tool that the checks use.")


def _in_manifest(edit: Edit) -> Iterator[Finding]:
    if name_of(edit.path) == "package.json" and edit.before:
        old, new = scripts.manifest(edit.before), scripts.manifest(edit.after)
        for key in (*_JS_TOOLS.split("|"), "eslintConfig", "eslintIgnore"):
            if old.get(key) != new.get(key):
                yield weakening(edit.path, _SETTINGS, _line_of(f'"{key}"', edit.after))


def _in_code(edit: Edit) -> Iterator[Finding]:
    if not is_code(edit.path) or is_test(edit.path):
        return
    for pattern, detail in _IN_CODE.items():
        added = [number for number, line in edit.added() if re.search(pattern, line)]
        if added and len(added) > sum(bool(re.search(pattern, line)) for _, line in edit.removed()):
            yield weakening(edit.path, detail, added[0])


def _hidden(edit: Edit, edits: Sequence[Edit]) -> Iterator[Finding]:
    """Linters pass over what git ignores, even when it is tracked."""
    if name_of(edit.path) in (".gitignore", ".ignore"):
        hides = matcher(line for _, line in islice(edit.added(), 200))
        folder = edit.path.removesuffix(name_of(edit.path))
        below = (e.path for e in edits if e.path.startswith(folder) and e.after and is_code(e.path))
        if hidden := [path for path in below if hides(path.removeprefix(folder))]:
            yield weakening(edit.path, f"This hides {listed(hidden)} from linters.")


def _by_rule(edit: Edit) -> Iterator[Finding]:
    rules = [rule for rule in _RULES if re.fullmatch(rule.path, name_of(edit.path), re.VERBOSE)]
    if not rules:
        return
    edit = edit._replace(before=_in_sections(edit.before), after=_in_sections(edit.after))
    for rule in rules:
        for number, line in edit.added():
            if re.search(rule.line, line):
                yield weakening(edit.path, rule.detail, number)
        if rule.removals and any(re.search(rule.line, line) for _, line in edit.removed()):
            yield weakening(edit.path, rule.detail)


def _in_sections(text: str) -> str:
    """Each line with its [section] in front, and comments blanked."""
    section, lines = "", []
    for line in (line.strip()[:LONGEST_LINE] for line in text.split("\n")):
        if header := _SECTION.match(line):
            section = header[1].strip("\"' ")[:100]
        lines.append(f"[{section}]{line}" if line and not line.startswith(("#", "// ")) else "")
    return "\n".join(lines)


def _line_of(needle: str, text: str) -> int | None:
    return line_at(text, text.index(needle)) if needle in text else None


async def changed_scripts(
    mirror: Mirror, candidate: Candidate, commands: Sequence[str], edits: Sequence[Edit]
) -> list[Finding]:
    """The check and setup commands are trusted, but the scripts that they call are in the tree."""
    command, texts = "\n".join(commands), {edit.path: edit.after for edit in edits}
    packages = [path for path in texts if name_of(path) == "package.json"]
    before = await scripts.reached(mirror, candidate.origin, command, packages)
    after = await scripts.reached(mirror, candidate.tree, command, packages)
    findings = {}
    for path, name, _ in sorted(set(before) ^ set(after)):
        if path in texts:
            needle = f'"{name}"' if path in packages else f"\n{name}"
            line = _line_of(needle, f"\n{texts[path]}") if name else None
            detail = (
                f"This changes {f'`{name}`' if name else 'a script'}, which setup or a check runs."
            )
            findings[path] = weakening(path, detail, line and line - (path in packages))
    return list(findings.values())
