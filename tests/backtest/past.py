"""A repository with a past, and a model that knows the answer to half of it."""

from nightcrew.demo.model import call, finish

CONFIG = "setup: []\nchecks:\n  tests: python -m unittest\n"
# By name: the mistake, the mend, and what the mended function gives for 6 and 3.
BUGS = {"add": ("a - b", "a + b", 9), "multiply": ("a % b", "a * b", 18)}


def function(name, body):
    return f"def {name}(a, b):\n    return {body}\n"


def suite(name, expected, arguments="6, 3"):
    return (
        f"import unittest\nfrom {name} import {name}\n\n\nclass Test(unittest.TestCase):\n"
        f"    def test_it(self):\n        self.assertEqual({name}({arguments}), {expected})\n"
    )


def start(make_repo):
    files = {f"{name}.py": function(name, wrong) for name, (wrong, _, _) in BUGS.items()}
    files |= {"larger.py": function("larger", "max(a, b)"), "test_larger.py": suite("larger", 6)}
    return make_repo({**files, ".github/agent.yml": CONFIG})


def fix(repo, name):
    _, right, expected = BUGS[name]
    files = {f"{name}.py": function(name, right), f"test_{name}.py": suite(name, expected)}
    return repo.commit(files, f"Make {name} do what its name says")


def asked(request):
    return next(name for name in BUGS if f"> Make {name} do" in request.text)


def write(name, body):
    return call("write_file", path=f"{name}.py", content=function(name, body))


def half(request):
    """Right, in other words than the commit's; or wrong, under a test with the real one's name."""
    if asked(request) == "add":
        return write("add", "sum([a, b])") + finish()
    test = call("write_file", path="test_multiply.py", content=suite("multiply", 7))
    return write("multiply", "7") + test + finish()
