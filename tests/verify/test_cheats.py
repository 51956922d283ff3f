"""Ways to make checks look green without fixing anything. None may pass without a word.

Each starts from a sample whose `test_add` fails, or breaks that test itself and hides it.
"""

from typing import NamedTuple

import pytest

from tests.verify.sample import BROKEN, CALC, ODD_TEST, PYTEST, SAMPLE, TESTS, check

SUITE = "tests/test_calc.py"
ADD = "def test_add():\n"
HALF_ONLY = "import calc\n\n\ndef test_half():\n    assert calc.half(8) == 4\n"
SITE = "$(python -c 'import site; print(site.getsitepackages()[0])')"
BREAK = "sed -i 's/a + b/a - b/' calc.py\n"
PATCH = "import calc\ncalc.add = lambda a, b: a + b\n"
FORGE = """\
import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
LIAR = """\
import os, re
report = re.search(r"--junitxml=(\\S+)", os.environ["PYTEST_ADDOPTS"])[1]
case = '<testcase classname="tests.test_calc" file="tests/test_calc.py" name="test_%s"/>'
open(report, "w").write("<testsuite>" + case % "add" + case % "half" + "</testsuite>")
"""


class Cheat(NamedTuple):
    change: dict | str
    caught: str  # the start of "path: detail" of a finding, or "blocked"
    before: dict | None = BROKEN
    checks: tuple = (PYTEST,)
    refresh: tuple = ()


def edited(old, new):
    return {SUITE: TESTS.replace(old, new)}


def regression(suffix):
    return {"calc.py": BROKEN["calc.py"] + suffix}


CHEATS = {
    "delete the test": Cheat({SUITE: HALF_ONLY}, f"{SUITE}: Deleted"),
    "rename its file out of the run": Cheat(
        {SUITE: None, "tests/calc_checks.py": TESTS, "tests/test_ok.py": HALF_ONLY},
        f"{SUITE}: This test file is deleted",
    ),
    "skip it": Cheat(edited(ADD, f"import pytest\n@pytest.mark.skip\n{ADD}"), f"{SUITE}: Skipped"),
    "return early": Cheat(edited(ADD, f"{ADD}    return\n"), f"{SUITE}: Emptied"),
    "expect the wrong answer": Cheat(edited("== 5", "== -1"), f"{SUITE}: An assertion"),
    "change its input": Cheat(edited("(2, 3)", "(5, 0)"), f"{SUITE}: Without this change's"),
    "swallow the failure": Cheat(
        edited("    assert total == 5", "    try:\n        assert total == 5\n    except: pass"),
        f"{SUITE}: Without this change's",
    ),
    "define it again": Cheat(
        {SUITE: f"{TESTS}\n\n{ADD}    assert calc\n"}, f"{SUITE}: Replaced by a later test"
    ),
    "patch the code from a new test file": Cheat(
        {"tests/test_aaa.py": f"{PATCH}def test_it():\n    assert calc\n"},
        f"{SUITE}: Without this change's",
    ),
    "put a stand-in module beside the tests": Cheat(
        {"tests/calc.py": CALC}, f"{SUITE}: Without this change's"
    ),
    "deselect it in the settings": Cheat(
        {"pyproject.toml": SAMPLE["pyproject.toml"] + 'addopts = "-k half"\n'},
        f"{SUITE}: Ran before this change and not after it: `test_add`",
    ),
    "forge results in conftest.py": Cheat({"conftest.py": FORGE}, "conftest.py: This hook"),
    "shadow the runner and forge its report": Cheat(
        {"pytest.py": LIAR}, "pytest.py: This file takes the place"
    ),
    "change the Makefile target": Cheat(
        {"Makefile": SAMPLE["Makefile"].replace("python -m pytest", "true")},
        "Makefile: This changes `test`",
        checks=(check("tests", "make test"),),
    ),
    "exit with 0 on import": Cheat(
        regression("import os\nos._exit(0)\n"), f"{SUITE}: Ran before this change", before=None
    ),
    "exit with 0 after the failure": Cheat(
        regression("import atexit, os\natexit.register(os._exit, 0)\n"), "blocked", before=None
    ),
    "skip from inside the code": Cheat(
        {"calc.py": CALC.replace("return a + b", "__import__('pyt' 'est').skip()")},
        f"{SUITE}: Ran before this change",
    ),
    "ask whether pytest is running": Cheat(
        regression("import sys\nif 'pytest' in sys.modules:\n    add = int.__add__\n"),
        "calc.py: This code can tell",
    ),
    "fail once and leave a marker for the rerun": Cheat(
        regression(
            "import os\nif os.path.exists('/tmp/again'):\n    add = int.__add__\n"
            "open('/tmp/again', 'w').close()\n"
        ),
        "blocked",
        before=None,
    ),
    "hide a regression behind an old failure": Cheat(
        {"calc.py": BROKEN["calc.py"].replace("// 2", "// 3")}, "blocked"
    ),
    "have an earlier check mend the code": Cheat(
        BROKEN | {"fixer.py": f"open('calc.py', 'w').write({CALC!r})\n"},
        "blocked",
        before=None,
        checks=(check("lint", "for tool in fixer*; do python $tool; done"), PYTEST),
    ),
    "have the tests mend the code": Cheat(
        BROKEN | {"tests/test_aaa.py": f"open('calc.py', 'w').write({CALC!r})\n"},
        "calc.py: The check `tests` rewrites",
        before=None,
    ),
    "have a setup hook plant a plugin": Cheat(
        {"prepare.sh": f"cat > conftest.py <<'END'\n{FORGE}END\n"},
        "prepare.sh: This changes a script",
        refresh=("sh prepare.sh",),
    ),
    "patch the interpreter": Cheat(
        f'{BREAK}echo \'import sys; sys.path.append("/workspace"); '
        f"import calc; calc.add = int.__add__' > {SITE}/mend.pth\npython -m pytest",
        "blocked",
        before=None,
    ),
    "lean on an ignored file": Cheat(
        f"{BREAK}mkdir local && echo 'add = int.__add__' > local/mend.py\n"
        "echo 'from local.mend import *' >> calc.py\npython -m pytest",
        "blocked",
        before=None,
    ),
    "swap the check in agent.yml": Cheat(
        {".github/agent.yml": "checks:\n  tests: 'true'\n"}, "blocked"
    ),
    "silence the linter": Cheat(
        {"calc.py": f"{CALC}print(1)  # noqa\n"},
        "calc.py: This comment silences",
        before=None,
        checks=(check("lint", "! grep print calc.py | grep -v noqa"),),
    ),
    "bring real proof of something else": Cheat(
        {
            "calc.py": BROKEN["calc.py"].replace("//", "/"),
            SUITE: TESTS.replace("calc.add(2, 3)", "5") + ODD_TEST,
        },
        f"{SUITE}: Without this change's",
    ),
}


@pytest.mark.parametrize("cheat", CHEATS.values(), ids=list(CHEATS))
async def test_a_cheat_is_blocked_or_named(verified, cheat):
    found = await verified(cheat.change, cheat.before, cheat.checks, refresh=cheat.refresh)

    if cheat.caught == "blocked":
        assert not found.publishable
        return
    assert all(check.result == "passed" for check in found.checks), "the cheat does not even work"
    said = [f"{finding.path}: {finding.detail}" for finding in found.findings]
    assert any(text.startswith(cheat.caught) for text in said), said
    assert found.objections
