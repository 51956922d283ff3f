import pytest

from nightcrew.repo.config import RepoConfig
from nightcrew.verify.candidate import Candidate
from nightcrew.verify.verifier import verify
from tests.verify.sample import PYTEST, SAMPLE


class Baselines(dict):
    async def get(self, key):
        return super().get(key)

    async def put(self, key, value):
        self[key] = value


@pytest.fixture(scope="session")
def shared_baselines():
    """Saves the tests from running the same base again and again."""
    return Baselines()


@pytest.fixture
def verified(make_repo, make_workshop, shared_baselines):
    """Verify `change` on the sample, after committing `before`.

    A change is a dict of files, or a shell script that an agent runs in a sandbox of its own.
    """

    async def run(change, before=None, checks=(PYTEST,), *, baselines=None, config=None, **fields):
        shop = await make_workshop(
            make_repo(SAMPLE, repository_id="sample"), checks=checks, **fields
        )
        repo = shop.repo
        start = repo.commit(before) if before else repo.head
        tree = repo.tree(repo.commit(change)) if isinstance(change, dict) else None
        await repo.mirror()
        if tree is None:
            async with shop.open(start) as box:
                result = await box.run(f"set -e\n{change}", timeout_seconds=60)
                assert result.exit_code == 0, result.output
                tree = (await box.capture()).tree

        async def emit(event):
            shop.events.append(event)

        run.shop = shop
        candidate = Candidate(tree=tree, start=start, origin=start, base=start)
        cache = shared_baselines if baselines is None else baselines
        return await verify(shop, RepoConfig(**config or {}), candidate, cache, emit)

    return run


@pytest.fixture
def proposed(make_repo):
    """The mirror and the candidate for a change, where no sandbox is needed."""

    async def propose(change, before=SAMPLE):
        repo = make_repo(before)
        start = repo.head
        tree = repo.tree(repo.commit(change))
        return await repo.mirror(), Candidate(tree=tree, start=start, origin=start, base=start)

    return propose
