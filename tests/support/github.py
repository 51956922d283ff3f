"""Nightcrew's client, connected to the stand-in and one repository there."""

import pytest

from nightcrew.domain.request import Repository
from nightcrew.settings import load_settings

UNPACED = {"NIGHTCREW_GITHUB_WRITE_INTERVAL_SECONDS": "0"}


def repository_of(home):
    return Repository(id=str(home.id), name=home.full_name, installation_id=home.installation.id)


@pytest.fixture
async def widgets(standin):
    return await standin.create_repository("acme/widgets", {"app.py": "x = 1\n"})


@pytest.fixture
async def github_app(standin):
    from nightcrew.github.app import GitHubApp

    async with GitHubApp(load_settings(standin.variables() | UNPACED)) as app:
        yield app


@pytest.fixture
def widgets_api(github_app, widgets):
    return github_app.repository(repository_of(widgets))


@pytest.fixture
async def widgets_pull(standin, widgets):
    """A maintainer's pull request that adds twelve lines."""
    lines = "".join(f"line_{n} = {n}\n" for n in range(1, 13))
    await standin.maintainer.push(widgets, "fix/日本語#12", {"new.py": lines})
    return await standin.maintainer.open_pull(widgets, "fix/日本語#12", "Add lines", "Twelve.")
