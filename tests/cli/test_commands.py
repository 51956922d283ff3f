"""The other commands, as processes."""

import asyncio
import json
import subprocess

import httpx
import pytest

from nightcrew.demo.model import call
from tests.support.fleet import COMMAND, clean_environment
from tests.support.world import fix

MODEL = {"NIGHTCREW_MODEL": "openai:unheard-of", "NIGHTCREW_MODEL_BASE_URL": "http://127.0.0.1:1"}


@pytest.fixture
def cli(tmp_path):
    def run(*arguments, **variables):
        env = clean_environment({"NIGHTCREW_HOME": str(tmp_path / "home")} | variables)
        command = [*COMMAND, *arguments]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("arguments", "variables", "named"),
    [
        (["worker"], {}, "REDIS_URL"),
        (["web"], {"REDIS_URL": "redis://127.0.0.1:1"}, "REDIS_URL"),
        (["serve"], {"NIGHTCREW_GITHUB_APP_ID": "1"}, "NIGHTCREW_GITHUB_PRIVATE_KEY"),
        (["jobs"], {"NIGHTCREW_CONCURRENCY": "many"}, "NIGHTCREW_CONCURRENCY"),
        (["jobs"], {"NIGHTCREW_HOME": "/dev/null/home"}, "NIGHTCREW_HOME"),
        (["jobs"], {"DATABASE_URL": "postgresql://127.0.0.1:1/x"}, "DATABASE_URL"),
        (["run", "repo", "task"], {}, "NIGHTCREW_MODEL"),
        (["run", "repo", "task"], MODEL, "NIGHTCREW_MODEL_PRICE"),
    ],
)
def test_a_wrong_setting_gets_one_line_that_names_it(cli, tmp_path, arguments, variables, named):
    (tmp_path / "repo/.git").mkdir(parents=True)
    done = cli(*arguments, **variables)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, named in line) == (2, "", True)


def test_the_demo_tells_the_whole_story(cli):
    done = cli("demo", "--json", REDIS_URL="redis://127.0.0.1:1")
    record = json.loads(done.stdout)
    assert (done.returncode, record["state"], record["proof"]) == (0, "awaiting_review", "proven")
    assert (record["ci_retries"], record["pull_request"]["draft"]) == (1, False)
    story = ["scripted", "a draft", ": failure", "CI fix 1 of 3", "is ready for", "Spaces between"]
    places = [done.stderr.index(words) for words in story]
    assert places == sorted(places)
    assert "Traceback" not in done.stderr


async def test_serve_brings_its_own_redis_and_ends_cleanly(make_fleet):
    world, fleet = await make_fleet([fix()], LOG_FORMAT="json")
    del fleet.variables["REDIS_URL"]
    serve = await fleet.web("serve")
    job = await world.labelled()
    async with httpx.AsyncClient() as client:
        health = await client.get(f"http://127.0.0.1:{fleet.port}/healthz")
    serve.signal("SIGTERM")

    assert await asyncio.to_thread(serve.popen.wait) == 0
    assert (job.state, health.status_code) == ("awaiting_review", 200)
    lines = [json.loads(x) for x in serve.log.read_text().splitlines() if x.startswith("{")]
    assert any(line.get("job") == job.id and line.get("stage") == "verify" for line in lines)


async def test_web_and_worker_notice_that_they_have_different_databases(make_fleet, tmp_path):
    _, fleet = await make_fleet([])
    await fleet.web()
    worker = fleet.worker(DATABASE_URL=f"sqlite:///{tmp_path}/other.db")
    assert await asyncio.to_thread(worker.popen.wait) == 2
    assert worker.said("DATABASE_URL")


async def test_doctor_names_what_is_wrong_and_how_to_mend_it(make_world, cli):
    world = await make_world([call("ready"), call("ready")], start=False)
    variables = world.variables | world.github.variables()
    healthy = await asyncio.to_thread(cli, "doctor", **variables)
    assert "✗" not in healthy.stdout.replace("✗ Disk", "")

    del world.repository.installation.permissions["checks"]
    ill = await asyncio.to_thread(cli, "doctor", **variables | {"DOCKER_HOST": "unix:///none"})
    assert ill.returncode == 1
    for words in ("✗ Docker", "lacks checks: write", "Accept the new permissions", "✓ Model"):
        assert words in ill.stdout
