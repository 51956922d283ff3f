"""The whole command, with real git and sandboxes and a scripted model."""

import asyncio
import json
import os
import re
import signal
import sys
from dataclasses import replace
from subprocess import PIPE

import pytest

from nightcrew.demo.model import call, error, say
from tests.backtest import past

MODELS = [f"--model=openai:{name}" for name in ("scripted", "other", "third")]
# Every object that git can find from the checkout, or in a pack or a repository anywhere else.
EVERY_OBJECT = r"""
git cat-file --batch-all-objects --batch-check='%(objectname)'
find / \( -path /proc -o -path /sys -o -path /usr -o -path /opt/venv \) -prune -o -type f \
  \( -name '*.idx' -exec sh -c 'git show-index < {} | cut -d" " -f2' \; \
  -o -path '*/objects/??/*' -print \) 2>/dev/null | sed -E 's,.*/objects/(..)/,\1,' | sort -u
"""


@pytest.fixture
async def launch(sandbox_home, tmp_path, scripted):
    processes = []

    async def start(script, *words):
        model = await scripted(script)
        variables = {
            **{name: os.environ[name] for name in ("PATH", "DOCKER_HOST") if name in os.environ},
            **model.variables,
            "NIGHTCREW_HOME": str(sandbox_home),
            "NIGHTCREW_GITHUB_API_URL": model.url,
            "NIGHTCREW_GITHUB_WEB_URL": model.url,
            "NIGHTCREW_MODEL_PRICES": '{"openai:other": [3, 15], "openai:third": [3, 15]}',
            "NIGHTCREW_FALLBACK_MODEL": "openai:third",
        }
        command = [sys.executable, "-m", "nightcrew", "backtest", *map(str, words)]
        process = await asyncio.create_subprocess_exec(
            *command, env=variables, cwd=tmp_path, stdout=PIPE, stderr=PIPE
        )
        processes.append(process)
        return process, model

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
            await process.communicate()


async def ended(process):
    out, errors = await process.communicate()
    assert out, errors.decode()
    return json.loads(out), errors.decode()


def verdicts(report):
    return [[attempt["verdict"] for attempt in task["attempts"]] for task in report["tasks"]]


def contents(path):
    return {file: file.is_file() and file.read_bytes() for file in path.rglob("*")}


async def test_a_model_that_knows_half_scores_half_and_sees_nothing_later(make_repo, launch):
    repo, seen = past.start(make_repo), {}
    commits = {name: past.fix(repo, name) for name in past.BUGS}
    # With this in the first two, `add` comes last, when a snapshot with its answer exists.
    tidied = {"larger.py": past.function("larger", "max(b, a)")}
    repo.commit(tidied | {"test_larger.py": past.suite("larger", 6, "3, 6")}, "Tidy larger up")
    repo.commit({"README.md": "Sums.\n"}, "Say what this is")
    repo.write({"notes.txt": "not committed\n"})
    before = contents(repo.path)

    def script(request):
        if not request.turn:
            return call("run_command", command=EVERY_OBJECT)
        seen.setdefault(past.asked(request), set(re.findall(r"\b[0-9a-f]{40}\b", request.news)))
        return past.half(request)

    process, model = await launch(script, repo.path, "--json", "--tasks", 2)
    report, shown = await ended(process)

    assert process.returncode == 0
    by_commit = {task["commit"]: task["attempts"][0] for task in report["tasks"]}
    attempts = {name: by_commit[commit] for name, commit in commits.items()}
    assert {name: (a["verdict"], a["published"]) for name, a in attempts.items()} == {
        "add": ("solved", True),
        "multiply": ("unsolved", True),
    }
    assert attempts["multiply"]["failures"] == ["test_multiply.Test::test_it"]
    (score,) = report["models"]
    assert (score["solve_rate"], score["judged"], score["published_unsolved"]) == (0.5, 2, 1)
    assert score["cost_usd"] == pytest.approx(sum(a["cost_usd"] for a in attempts.values()))
    assert 0 < score["cost_usd"] == report["cost_usd"]
    assert [(s["title"], s["reason"]) for s in report["skipped"]] == [
        ("Say what this is", "no_tests"),
        ("Tidy larger up", "not_red_to_green"),
    ]
    assert "1 of 2 (50%)" in shown

    assert contents(repo.path) == before
    for name, commit in commits.items():
        earlier = repo.git("rev-list", "--objects", "--no-object-names", f"{commit}^")
        assert seen[name] == set(earlier.split())
        told = "".join(r.text for r in model.requests if past.asked(r) == name)
        assert commit[:7] not in told
        assert f"return {past.BUGS[name][1]}" not in told


async def test_the_budget_is_a_ceiling_and_what_it_cut_off_is_no_failure(make_repo, launch):
    repo = past.start(make_repo)
    past.fix(repo, "add")

    def script(request):
        """One model gives up. The next never does, and uses all the output that it is allowed."""
        if request.body["model"] == "scripted":
            return say("I found nothing to change.")
        most = request.body.get("max_tokens") or request.body["max_completion_tokens"]
        return replace(call("run_command", command=f"echo {request.turn}"), tokens=(1000, most))

    process, _ = await launch(script, repo.path, "--json", "--budget", 0.3, *MODELS)
    report, shown = await ended(process)

    assert process.returncode == 0
    assert report["stopped"] == "budget"
    assert 0.2 < report["cost_usd"] <= 0.3
    assert verdicts(report) == [["unsolved", "not_judged", "not_tried"]]
    assert [score["solve_rate"] for score in report["models"]] == [0, None, None]
    assert "The budget of $0.30 has no room" in shown


async def test_a_fault_or_an_interrupt_is_no_failure_and_leaves_a_report(make_repo, launch):
    repo, calling = past.start(make_repo), asyncio.Event()
    past.fix(repo, "add")

    async def script(request):
        if request.body["model"] == "scripted":
            return error(401, "Wrong key")
        calling.set()
        return await asyncio.Future()

    process, model = await launch(script, repo.path, "--json", *MODELS)
    ending = asyncio.create_task(ended(process))
    called = asyncio.create_task(calling.wait())
    await asyncio.wait([ending, called], return_when=asyncio.FIRST_COMPLETED)
    process.send_signal(signal.SIGINT)
    report, _ = await ending

    assert (process.returncode, report["stopped"]) == (130, "interrupted")
    refused, cut, _ = report["tasks"][0]["attempts"]
    assert verdicts(report) == [["not_judged", "not_judged", "not_tried"]]
    assert (refused["reason"], cut["reason"]) == ("provider_error", "stopped")
    assert cut["cost_usd"] > 0  # nobody knows what the call in flight cost, so it counts in full
    assert {score["solve_rate"] for score in report["models"]} == {None}
    assert [request.body["model"] for request in model.requests] == ["scripted", "other"]
