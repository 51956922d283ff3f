"""A small project with a passing suite, and changes to it."""

from nightcrew.domain.environment import Check

CALC = """\
def add(a, b):
    return a + b


def half(n):
    return n // 2
"""
TESTS = """\
import calc


def test_add():
    total = calc.add(2, 3)
    assert total == 5


def test_half():
    assert calc.half(8) == 4
"""
SAMPLE = {
    "calc.py": CALC,
    "tests/test_calc.py": TESTS,
    "pyproject.toml": '[tool.pytest.ini_options]\ntestpaths = ["tests"]\n',
    "Makefile": "test:\n\tpython -m pytest\n\ndocs:\n\techo docs\n",
    "prepare.sh": "true\n",
    ".gitignore": "__pycache__/\nlocal/\n",
}

BROKEN = {"calc.py": CALC.replace("a + b", "a - b")}
ODD_TEST = "\n\ndef test_half_of_odd():\n    assert calc.half(3) == 1.5\n"
FIX = {"calc.py": CALC.replace("//", "/")}
FIX_WITH_TEST = FIX | {"tests/test_calc.py": TESTS + ODD_TEST}

PYTEST = Check(name="tests", run="python -m pytest", focused="python -m pytest {files}")


def check(name, run, **fields):
    return Check(name=name, run=run, **fields)
