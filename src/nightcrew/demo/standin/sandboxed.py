"""A workflow that runs a real command on the pushed commit, in one of Nightcrew's sandboxes."""

from pathlib import Path

from nightcrew.demo.standin.state import Repository, Workflow
from nightcrew.domain.events import Event
from nightcrew.repo.config import load_config
from nightcrew.repo.detect import plan_environment
from nightcrew.repo.mirrors import Mirrors
from nightcrew.repo.remote import Remote
from nightcrew.sandbox.sandboxes import Access, Sandboxes
from nightcrew.sandbox.workspace import SetupFailed

TIMEOUT_SECONDS = 1800


async def _ignore(_: Event) -> None:
    pass


def add_workflow(
    home: Repository, name: str, command: str, sandboxes: Sandboxes, mirrors: Mirrors
) -> Workflow:
    """The environment is the default branch's, so a worker's `sandboxes` has it ready."""

    async def run(path: Path, sha: str) -> tuple[int, str]:
        mirror, trusted = await mirrors.get(str(home.id)), home.branches[home.default_branch]
        await mirror.fetch_commits(Remote(str(path)), [trusted, sha])
        environment = await plan_environment(mirror, trusted, await load_config(mirror, trusted))
        access = Access(origin=str(path))
        try:
            workshop = await sandboxes.workshop(
                mirror, trusted, environment, job_id=f"ci-{sha[:12]}", access=access, emit=_ignore
            )
            async with workshop.open(sha) as box:
                result = await box.run(command, timeout_seconds=TIMEOUT_SECONDS, env={"CI": "true"})
        except SetupFailed as failure:
            return 1, failure.output
        return result.exit_code, result.output

    home.workflows.append(workflow := Workflow(name, run, command=command))
    return workflow
