"""What a file is for, as far as its name tells."""

import re
from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec

JAVASCRIPT = r"[cm]?[jt]sx?"

_TEST_FOLDER = re.compile(
    r"(^|/)([Tt]ests?|spec|testdata|__(tests|mocks|snapshots)__|[^/]*\.\w*Tests?)/"
)
_HELPER_FOLDER = re.compile(r"(^|/)(_*(fixtures?|mocks)_*|testdata|src/main)/")
_SUITE_NAME = re.compile(
    rf"""(^|/)(
        test_[^/]*\.(py|rb|sh) | [^/]*_test\.(py|go|rb|sh) | tests?\.(py|sh) | [^/]*_spec\.rb
        | ([^/]*[._-])?(test|spec)\.{JAVASCRIPT} | [^/]*(Tests?|TestCase|IT)\.(java|kt|cs)
        | Test[A-Z][^/]*\.(java|kt) | tests/[^/]*\.rs
    )$""",
    re.VERBOSE,
)
# Mocha, Jest and node:test take any script in a test folder, whatever its name.
_SUITE_BY_PLACE = re.compile(
    rf"(^|/)(tests?|__tests__)/(?!.*(helper|util|setup|support|common|\.d\.ts)).*\.{JAVASCRIPT}$"
)
_CODE = re.compile(
    rf"\.(py|{JAVASCRIPT}|vue|svelte|go|rb|java|kt|scala|[cf]s|rs|c|cc|cpp|h|php|sh)$"
)


def is_suite(path: str) -> bool:
    """Whether a runner can be given this file to run."""
    named = _SUITE_NAME.search(path) or _SUITE_BY_PLACE.search(path)
    return bool(named) and not _HELPER_FOLDER.search(path)


def is_test(path: str) -> bool:
    """Whether this file is a suite, or a helper, fixture or snapshot of one."""
    return is_suite(path) or bool(_TEST_FOLDER.search(path)) or name_of(path) == "conftest.py"


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def is_prose(path: str) -> bool:
    return path.endswith((".md", ".rst", ".adoc")) and not is_test(path)


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Tell whether a path matches these gitignore patterns. Like git, pass over a broken one."""
    return GitIgnoreSpec.from_lines(filter(_valid, patterns)).match_file


def _valid(pattern: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([pattern])
    except (ValueError, re.error):
        return False
    return True
