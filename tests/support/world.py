"""The whole service against the stand-in: receiver, Redis, worker, git and Docker.

    world = await make_world([FIX, finish()], files={"more.py": "..."}, CI_POLL_SECONDS="5")
    job = await world.labelled()     # opens an issue, labels it and waits for the job to rest
    world.issue, world.pull, world.status, await world.file("app.py"), world.model.requests

Every world's repository starts from the same commit under the same id, so they share a snapshot.
"""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

CONFIG = "setup: []\nchecks:\n  lint: python -m py_compile app.py\n"
BROKEN, FIXED = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
FILES = {"app.py": BROKEN, "README.md": "A sample.\n", ".gitignore": "__pycache__/\n"}
REPOSITORY_ID = 1234
PATIENCE_SECONDS = 120


def write(path, content):
    from nightcrew.demo.model import call

    return call("write_file", path=path, content=content)


def fix(*more, **words):
    """One reply that mends the bug, does whatever else is given, and finishes."""
    from nightcrew.demo.model import finish

    return sum([*more, finish(**words)], start=write("app.py", FIXED))


class Gate:
    """A reply that the model holds back until the test has done something."""

    def __init__(self, reply):
        self.reply, self.reached, self.opened = reply, asyncio.Event(), asyncio.Event()

    async def wait(self):
        await asyncio.wait_for(self.reached.wait(), PATIENCE_SECONDS)


def gated(replies):
    remaining = iter(replies)

    async def script(_request):
        from nightcrew.demo.model import error

        reply = next(remaining, error(400, "The test has no more replies."))
        if isinstance(reply, Gate):
            reply.reached.set()
            await reply.opened.wait()
            return reply.reply
        return reply

    return script


class World:
    def __init__(self, github, repository, model, variables):
        self.github, self.repository, self.model = github, repository, model
        self.maintainer, self.variables = github.maintainer, variables
        self.issue = None
        self.running = AsyncExitStack()

    async def start(self):
        from nightcrew.cli.rehearsal import rehearsal

        self.service = await self.running.enter_async_context(
            rehearsal(self.github, self.variables)
        )
        self.store = self.service.store

    async def stop(self):
        await self.running.aclose()

    async def label(self, title="add subtracts", body="add(1, 2) gives -1."):
        self.issue = await self.maintainer.open_issue(self.repository, title, body)
        await self.maintainer.label(self.issue, "agent")

    async def labelled(self, **issue):
        await self.label(**issue)
        return await self.rested()

    async def job(self, until=bool):
        from nightcrew.demo.story import job_on

        return await asyncio.wait_for(job_on(self.store, self.issue, until), PATIENCE_SECONDS)

    async def rested(self, in_round=1):
        from nightcrew.demo.story import at_rest

        resting = at_rest(self.store, self.issue, in_round=in_round)
        return await asyncio.wait_for(resting, PATIENCE_SECONDS)

    async def ask(self, words, on=None):
        """Comment, and wait for the round that this starts to end."""
        job = await self.store.jobs.on(str(self.repository.id), self.issue.number)
        await self.maintainer.comment(on or self.issue, words)
        return await self.rested(job.round + 1 if job else 1)

    async def open_pull(self, files, branch="feature", *, fork=None, **options):
        """A person's pull request, which becomes the subject of the test."""
        author = self.github.person("contributor")
        await author.push(fork or self.repository, branch, files)
        self.issue = await author.open_pull(
            self.repository, branch, "A feature", "My own words.", fork=fork, **options
        )
        return self.issue

    def workflow(self, judge, name="ci", **options):
        """`judge(read)` gives an exit code and a log. `await read(path)` is a file's text."""
        from nightcrew.demo.standin.state import Workflow

        async def run(_path, sha):
            return await judge(lambda path: self.file(path, sha))

        self.repository.workflows.append(Workflow(name, run, **options))

    @property
    def ours(self):
        """The repository as Nightcrew knows it."""
        from nightcrew.domain.request import Repository

        home = self.repository
        return Repository(
            id=str(home.id), name=home.full_name, installation_id=home.installation.id
        )

    @property
    def pull(self):
        (pull,) = self.repository.pulls
        return pull

    @property
    def status(self):
        (comment,) = [c for c in self.issue.comments if c.body.endswith(":status -->")]
        return comment.body

    def said(self, issue=None):
        """The bot's other comments."""
        ours = [c.body for c in (issue or self.issue).comments if c.user.type == "Bot"]
        return [body for body in ours if not body.endswith(":status -->")]

    async def git(self, *arguments):
        from nightcrew.demo.standin import git

        return await git.run(self.repository.path, *arguments)

    async def file(self, path, commit=None):
        commit = commit or self.pull.head_sha
        listed = await self.git("ls-tree", commit, "--", path)
        return (await self.github.read(self.repository, commit, path)).decode() if listed else None

    async def sandboxes(self):
        import docker

        from tests.support.sandbox import installation_label

        ours = installation_label(self.variables["NIGHTCREW_HOME"])
        with docker.from_env().api as api:
            return await asyncio.to_thread(api.containers, filters=ours)


@asynccontextmanager
async def open_world(directory, base, script, *, files=None, config="", branch="main", **settings):
    from nightcrew.demo.model import ScriptedModel
    from nightcrew.demo.standin.server import StandIn

    async with (
        StandIn(directory / "github") as github,
        ScriptedModel(script if callable(script) else gated(script)) as model,
    ):
        source = None if files == {} else FILES | {".github/agent.yml": CONFIG + config}
        repository = await github.create_repository(
            "acme/widgets", source and source | (files or {}), default_branch=branch, install=False
        )
        github.repositories[REPOSITORY_ID] = github.repositories.pop(repository.id)
        repository.id = REPOSITORY_ID
        github.install(repository)
        brisk = {"BACKOFF_SECONDS": "0.05", "SWEEP_SECONDS": "0.5", "POOL_SIZE": "0"}
        brisk |= {"CI_GRACE_SECONDS": "0.2", "CI_SETTLE_SECONDS": "0"}
        variables = {
            "DATABASE_URL": f"sqlite:///{directory}/nightcrew.db",
            **base,
            **model.variables,
            **{f"NIGHTCREW_{name}": value for name, value in (brisk | settings).items()},
        }
        world = World(github, repository, model, variables)
        try:
            yield world
        finally:
            await world.stop()


@pytest.fixture
async def make_world(tmp_path, sandbox_home, redis_url):
    base = {"NIGHTCREW_HOME": str(sandbox_home), "REDIS_URL": redis_url}
    async with AsyncExitStack() as stack:

        async def make(script, *, start=True, **options):
            world = await stack.enter_async_context(open_world(tmp_path, base, script, **options))
            if start:
                await world.start()
            return world

        yield make
