"""A small project with a bug, and the lines of a model that mends it."""

import re

from nightcrew.demo.model import Reply, Request, by_turn, call, finish, say

TITLE = 'parse("1h30m") gives 3600 seconds'
BODY = "Everything after the first unit is dropped: `1h30m` should be 5400 seconds."
CI_COMMAND = "python -m pytest -q && sh script/check-changelog"
REVIEW = ("durations.py", 9, "/agent `1h 30m`, with a space, should work too.")

_OLD = """\
    match = re.match(r"(\\d+)([hms])", text)
    if not match:
        raise ValueError(f"not a duration: {text!r}")
    return int(match[1]) * SECONDS[match[2]]
"""
_NEW = """\
    if not re.fullmatch(r"(\\d+[hms])+", text):
        raise ValueError(f"not a duration: {text!r}")
    return sum(int(n) * SECONDS[unit] for n, unit in re.findall(r"(\\d+)([hms])", text))
"""
_TEST = """\
def test_one_unit():
    assert parse("90s") == 90
"""
FILES = {
    "durations.py": f'''\
"""Read durations such as 90s."""

import re

SECONDS = {{"h": 3600, "m": 60, "s": 1}}


def parse(text):
{_OLD}''',
    "test_durations.py": f"from durations import parse\n\n\n{_TEST}",
    "CHANGELOG.md": "# Changelog\n\n## 1.0\n\n- First release.\n",
    "script/check-changelog": """\
grep -q '^## Unreleased' CHANGELOG.md && exit 0
echo 'error: CHANGELOG.md has no "## Unreleased" section for this change'
exit 1
""",
    ".github/agent.yml": "setup: []\nchecks:\n  tests: python -m pytest -q\n",
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
}


def _add_test(name: str, text: str) -> Reply:
    test = f'{_TEST}\n\ndef test_{name}():\n    assert parse("{text}") == 5400\n'
    return call("edit_file", path="test_durations.py", old=_TEST, new=test)


_RUN_TESTS = call("run_command", command="python -m pytest -q")
_LINES = [
    call("read_file", path="durations.py"),
    say("First a test that shows the bug.") + _add_test("several_units", "1h30m") + _RUN_TESTS,
    call("edit_file", path="durations.py", old=_OLD, new=_NEW) + _RUN_TESTS,
    finish(
        "Add up every unit of a duration",
        "`parse` read only the first number and unit. It now sums all of them.",
        limitations="Text after a duration, as in `1h later`, was ignored and is now an error.",
    ),
    # CI is red, for a rule that only CI enforces.
    call(
        "edit_file",
        path="CHANGELOG.md",
        old="## 1.0",
        new="## Unreleased\n\n- `parse` adds up every unit.\n\n## 1.0",
    ),
    finish("Note the fix in the changelog", "CI wants an Unreleased entry, so I added one."),
    # A reviewer asks for more.
    _add_test("spaces", "1h 30m")
    + call("edit_file", path="durations.py", old="[hms])+", new="[hms] *)+")
    + _RUN_TESTS,
]


def script(request: Request) -> Reply:
    if request.turn != len(_LINES):
        return by_turn(_LINES)(request)
    threads = re.findall(r"Review thread (\d+)", request.text)
    replies = dict.fromkeys(threads, "Spaces between units work now, and a test covers them.")
    return finish("Allow spaces between units", "`1h 30m` is 5400 seconds.", replies=replies)


STRANGER = by_turn(
    [
        call("list_directory"),
        say("This model has no script for your repository. Set NIGHTCREW_MODEL to a real one."),
    ]
)
