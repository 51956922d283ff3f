"""How a job's record looks on GitHub: its status comment and its check run."""

from nightcrew.domain.job import Job
from nightcrew.domain.verification import FindingKind, Proof, Verification
from nightcrew.github.check_run import CheckReport, Note
from nightcrew.pipeline.on_github.pull_request import job_url
from nightcrew.pipeline.texts import render
from nightcrew.settings import Settings

SHOWN_PATCH_BYTES = 45_000


def status(job: Job, settings: Settings, *, ahead: int, patch: bytes) -> str:
    return render(
        "github/status",
        job=job,
        url=job_url(job, settings),
        ahead=ahead,
        patch=patch.decode() if len(patch) <= SHOWN_PATCH_BYTES else None,
    )


def check_run(job: Job, verification: Verification, settings: Settings) -> CheckReport:
    weakened = [f for f in verification.findings if f.kind is FindingKind.WEAKENED_TEST]
    if weakened:
        title = "Tests were weakened: look at those first"
    elif not verification.verified:
        title = "Not verified"
    elif verification.proof is Proof.PROVEN:
        title = "No new failure, and tests went from red to green"
    else:
        title = "No new failure, but no test shows the change"
    return CheckReport(
        external_id=job.id,
        title=title,
        summary=render("github/check_run", verification=verification),
        conclusion="success" if verification.verified and not weakened else "neutral",
        details_url=job_url(job, settings),
        notes=tuple(
            Note(path=f.path, line=f.line or 1, title="Weakened test", message=f.detail)
            for f in weakened
            if f.path
        ),
        retry=True,
    )
