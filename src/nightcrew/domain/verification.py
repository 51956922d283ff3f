"""What Nightcrew itself found out about a tree."""

from enum import StrEnum

from pydantic import field_validator

from nightcrew.domain.value import Value


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INHERITED = "inherited"


class Proof(StrEnum):
    PROVEN = "proven"
    UNPROVEN = "unproven"
    NO_TESTS = "no_tests"


class FindingKind(StrEnum):
    WEAKENED_TEST = "weakened_test"
    PROTECTED_PATH = "protected_path"
    SECRET = "secret"
    TOO_LARGE = "too_large"
    CONFLICT_MARKER = "conflict_marker"
    DANGLING_POINTER = "dangling_pointer"
    JUNK = "junk"
    BLOCKED_HOST = "blocked_host"
    REWRITTEN_FILE = "rewritten_file"
    FLAKY_TEST = "flaky_test"


class Finding(Value):
    kind: FindingKind
    path: str  # empty when no one file is to blame
    detail: str
    line: int | None = None  # in the verified tree

    @field_validator("path", "detail", mode="before")
    @classmethod
    def _storable(cls, text: str) -> str:
        """Git allows names that are not UTF-8, and JSON does not."""
        return text.encode(errors="replace").decode()


class CheckResult(Value):
    name: str
    command: str
    result: Result
    verified: bool = True  # false when the result could hide a new failure; `detail` says why
    detail: str = ""  # a few words, such as "212 passed" or "passed when run again"
    output: str = ""  # the telling part of a failure
    seconds: float = 0


class Evidence(Value):
    """The tests that went from red to green."""

    tests: tuple[str, ...]  # the first few
    more: int = 0  # how many others
    failure_before: str
    only_load_error: bool = False  # they failed to import or compile, and never ran


class Objection(Value):
    """Something for the model to mend. One that does not block is raised once for its key."""

    key: str
    text: str
    blocks: bool
    policy: bool = False


class Verification(Value):
    tree: str  # what was checked and may be published: the agent's tree without its junk
    checks: tuple[CheckResult, ...] = ()
    left_to_ci: tuple[str, ...] = ()
    proof: Proof = Proof.NO_TESTS
    evidence: Evidence | None = None
    findings: tuple[Finding, ...] = ()
    objections: tuple[Objection, ...] = ()

    @property
    def publishable(self) -> bool:
        return not any(objection.blocks for objection in self.objections)

    @property
    def verified(self) -> bool:
        """Whether checks ran and each of them vouches for the tree."""
        return bool(self.checks) and all(
            check.verified and check.result is not Result.FAILED for check in self.checks
        )
