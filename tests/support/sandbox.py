"""Real sandboxes for small repositories.

    shop = await make_workshop({"app.py": "x = 1\\n"}, setup=("make deps",))  # Environment's fields
    async with shop.open(shop.repo.head) as box:
        result = await box.run("python app.py", timeout_seconds=30)
    tree = shop.repo.tree(shop.repo.commit({"app.py": "x = 2\\n"})); await shop.repo.mirror()

`shop.repo` is the `Repo` of tests/support/git.py and `shop.events` what was emitted. Pass a `Repo`
in place of the files to use its HEAD. A snapshot costs a second or two, and is shared by every test
of a process that starts from the same files and environment: so start from the same files, and
commit what differs. `make_sandboxes(**settings)` gives other settings; `sandbox_home` is the
NIGHTCREW_HOME whose snapshots are removed at the end. For any other home, call `clear_home(home)`.
"""

from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from nightcrew.domain.environment import Environment
from nightcrew.settings import Settings


def installation_label(home):
    """Docker's filter for what the installation at this NIGHTCREW_HOME made."""
    from nightcrew.sandbox.gateway.authority import Authority

    installation = Authority.load(Path(home) / "authority").fingerprint[:32]
    return {"label": f"nightcrew.installation={installation}"}


def clear_home(home):
    """Remove the containers and snapshots of the installation at this NIGHTCREW_HOME."""
    import docker

    if not (home / "authority").exists():
        return
    ours = installation_label(home)
    with docker.from_env().api as api:
        for container in api.containers(all=True, filters=ours):
            try:
                api.remove_container(container, force=True, v=True)
            except docker.errors.APIError:
                continue  # the engine is removing it already
        for image in api.images(filters=ours):
            api.remove_image(image, force=True, noprune=True)


@pytest.fixture(scope="session")
def sandbox_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("sandbox-home")
    yield home
    clear_home(home)


@pytest.fixture
async def make_sandboxes(sandbox_home):
    from nightcrew.sandbox.sandboxes import Sandboxes

    async with AsyncExitStack() as stack:

        async def make(upstream=None, **settings):
            defaults = {"home": sandbox_home, "pool_size": 0}
            sandboxes = Sandboxes(Settings(**defaults | settings), upstream)
            return await stack.enter_async_context(sandboxes)

        yield make


@pytest.fixture
async def sandboxes(make_sandboxes):
    return await make_sandboxes()


@pytest.fixture
def make_workshop(make_repo, sandboxes):
    from nightcrew.sandbox.sandboxes import Access

    async def make(files=None, environment=None, *, using=sandboxes, access=None, **fields):
        repo = files or {"README.md": "A sample.\n"}
        repo = make_repo(repo) if isinstance(repo, dict) else repo
        events = []

        async def emit(event):
            events.append(event)

        workshop = await using.workshop(
            await repo.mirror(),
            repo.head,
            environment or Environment(**fields),
            job_id="job",
            access=access or Access(origin=str(repo.path)),
            emit=emit,
        )
        workshop.repo, workshop.events = repo, events
        return workshop

    return make


@pytest.fixture
async def box(make_workshop):
    """An open sandbox on a repository with one file."""
    workshop = await make_workshop()
    async with workshop.open(workshop.repo.head) as opened:
        yield opened


async def sh(box, command):
    """The output of a command that must succeed."""
    result = await box.run(command, timeout_seconds=120)
    assert result.exit_code == 0, result
    return result.output


async def until(box, condition):
    await sh(box, f"until {condition}; do sleep 0.02; done")
