"""Words what verification found as things for the model to mend."""

from collections.abc import Collection, Iterator, Sequence

from nightcrew.domain.verification import CheckResult, Finding, FindingKind, Objection, Result
from nightcrew.github.render import code_block
from nightcrew.templating import templates
from nightcrew.verify.blame import NO_TESTS
from nightcrew.verify.junk import is_guess

_templates = templates("verify", fenced=code_block)


def _words(macro: str, *arguments: object) -> str:
    return str(
        getattr(_templates.get_template("objections.md.j2").module, macro)(*arguments)
    ).strip()


def to_policy(violations: Sequence[Finding]) -> Iterator[Objection]:
    for kind in dict.fromkeys(finding.kind for finding in violations):
        text = _words("policy", kind, [finding for finding in violations if finding.kind is kind])
        yield Objection(key=kind, text=text, blocks=True, policy=True)


def to_checks(checks: Sequence[CheckResult], findings: Sequence[Finding]) -> Iterator[Objection]:
    hints = [f for f in findings if f.kind in (FindingKind.JUNK, FindingKind.BLOCKED_HOST)]
    hints = [finding for finding in hints if "cache" not in finding.path][:10]  # none needs those
    for check in checks:
        if check.result is Result.FAILED:
            text, hints = _words("failed", check, hints), []
            yield Objection(key=f"failed:{check.name}", text=text, blocks=True)
        elif check.result is Result.INHERITED and check.detail != NO_TESTS:
            text = _words("inherited", check)
            yield Objection(key=f"inherited:{check.name}", text=text, blocks=False)


def to_findings(findings: Sequence[Finding], changed: Collection[str]) -> Iterator[Objection]:
    """The key names the paths, so that the model hears again when it does the like elsewhere."""
    worth_a_turn = {
        FindingKind.WEAKENED_TEST: lambda finding: True,
        FindingKind.REWRITTEN_FILE: lambda finding: True,
        FindingKind.FLAKY_TEST: lambda finding: finding.path in changed,
        FindingKind.JUNK: is_guess,
    }
    for kind, worth in worth_a_turn.items():
        if raised := [finding for finding in findings if finding.kind is kind and worth(finding)]:
            key = ":".join([kind, *sorted({finding.path for finding in raised})])
            yield Objection(key=key, text=_words("advice", kind, raised), blocks=False)


def to_unproven() -> Objection:
    return Objection(key="unproven", text=_words("unproven"), blocks=False)


def to_untested() -> Objection:
    return Objection(key="untested", text=_words("untested"), blocks=True)
