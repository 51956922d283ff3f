import asyncio
import json

import pytest

from nightcrew.demo.model import Reply, call, delayed, error, finish, say
from tests.support.world import FIXED, Gate, fix, write

PYTEST = "setup: []\nchecks:\n  tests: python -m pytest -q\n"
TEST = "from app import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n"
UNPARSABLE = write("app.py", "def add(:\n") + finish()


async def test_a_label_becomes_a_ready_pull_request_with_proof(make_world):
    reply = fix(write("test_app.py", TEST), title="Make add add", limitations="Only for numbers.")
    world = await make_world([reply], files={".github/agent.yml": PYTEST}, branch="master")

    record = (await world.labelled()).record()

    pull, bot = world.pull, world.github.registered.bot
    assert (record["state"], record["proof"], record["attempts"]) == (
        "awaiting_review",
        "proven",
        1,
    )
    assert record["pull_request"] == {"number": 2, "url": pull.html_url, "draft": False}
    assert (pull.head, pull.base, pull.draft) == ("agent/1-add-subtracts", "master", False)
    assert [user.login for user in pull.reviewers] == ["maintainer"]
    for part in ("add subtracts", "Fixed the bug.", "`app.py`", "test_add", "Only for numbers."):
        assert part in pull.body
    assert "$5.00" in pull.body
    assert "No CI ran." in pull.body
    assert "\nCloses #1\n" in pull.body
    assert await world.git("log", "-1", "--format=%ae%n%B", record["commit"]) == (
        f"{bot.email}\nMake add add\n\nFixed the bug.\n\n"
        f"Co-authored-by: maintainer <{world.maintainer.user.email}>"
    )
    (check,) = world.repository.check_runs
    assert (check.head_sha, check.conclusion) == (pull.head_sha, "success")
    assert "test_add" in check.summary
    assert [reaction.content for reaction in world.issue.reactions] == ["eyes"]
    assert len(world.issue.comments) == 1
    assert "Ready for review: #2" in world.status

    await world.maintainer.merge(pull)
    await world.github.until(lambda: "merged" in world.status)
    assert (await world.store.jobs.get(record["id"])).state == "completed"


async def test_a_sender_without_write_access_starts_nothing(make_world):
    world = await make_world([fix()])
    world.repository.roles["reader"] = "triage"
    issue = await world.github.person("reader").open_issue(world.repository, "Bug", "", ["agent"])
    await world.github.until(lambda: issue.comments)
    assert (await world.store.jobs.newest(), world.model.requests) == ([], [])


async def test_a_failure_goes_back_to_the_model_which_mends_it(make_world):
    world = await make_world([UNPARSABLE, fix()])
    job = await world.labelled()
    assert "SyntaxError" in world.model.requests[1].news
    assert (job.state, job.progress.attempts) == ("awaiting_review", 2)
    assert await world.file("app.py") == FIXED


async def test_a_failing_check_pushes_nothing_and_keeps_the_work(make_world):
    script = [UNPARSABLE, finish(), call("read_file", path="app.py"), fix()]
    world = await make_world(script, config="limits: {validation_attempts: 2}")

    job = await world.labelled()

    assert (job.state, job.reason, job.progress.attempts) == ("needs_human", "validation_failed", 2)
    assert (world.repository.pulls, list(world.repository.branches)) == ([], ["main"])
    for part in ("SyntaxError", "+def add(:", "**Next:**"):
        assert part in world.status
    assert b"+def add(:" in await world.store.jobs.patch(job.id)

    assert (await world.ask("/agent mind the syntax")).state == "awaiting_review"
    assert "def add(:" in world.model.requests[3].news


async def test_a_check_that_always_fails_never_yields_a_ready_pull_request(make_world):
    config = {".github/agent.yml": "setup: []\nchecks: {lint: exit 1}\n"}
    world = await make_world([fix(), say("That check is not about this.")], files=config)
    job = await world.labelled()
    assert job.record()["checks"][0]["result"] == "inherited"
    assert world.pull.draft
    assert "not verified" in world.pull.body
    assert world.repository.check_runs[0].conclusion == "neutral"


async def test_a_protected_path_blocks_publishing(make_world):
    script = [fix(write(".github/workflows/ci.yml", "on: push\n"))]
    world = await make_world(script, config="limits: {validation_attempts: 1}")
    job = await world.labelled()
    assert (job.reason, world.repository.pulls) == ("policy", [])
    assert ".github/workflows/ci.yml" in world.status


async def test_a_weakened_test_heads_the_description_and_is_annotated(make_world):
    files = {"test_app.py": TEST, ".github/agent.yml": PYTEST}
    emptied = write("test_app.py", "def test_add():\n    pass\n") + finish()
    world = await make_world([emptied, say("It is fine.")], files=files)
    await world.labelled()
    assert world.pull.body.index("weakens tests") < world.pull.body.index("Objective")
    (check,) = world.repository.check_runs
    assert (check.conclusion, check.annotations[0]["path"]) == ("neutral", "test_app.py")


async def test_a_job_never_passes_its_budget_and_goes_on_with_a_new_one(make_world):
    def script(request):
        if "budget has been changed" in request.text:
            return fix()
        most = request.body.get("max_completion_tokens") or request.body["max_tokens"]
        step = write("notes.txt", f"step {request.turn}\n")
        return Reply(calls=step.calls, tokens=(len(request.raw) // 4, min(most, 4000)))

    world = await make_world(script, config="limits: {max_cost_usd: 0.25}")
    job = await world.labelled()
    assert (job.state, job.reason) == ("needs_human", "cost_limit")
    assert 0.15 < job.record()["usage"]["cost_usd"] <= 0.25
    assert "/agent budget" in world.status
    assert b"notes.txt" in await world.store.jobs.patch(job.id)

    assert (await world.ask("/agent budget 2")).state == "awaiting_review"


@pytest.mark.parametrize(
    ("options", "reason", "words"),
    [
        ({"config": "limts: {}"}, "config_error", "limits"),
        ({"config": "model: openai:dear"}, "config_error", "openai:dear"),
        ({"config": "resources: huge"}, "config_error", "default"),
        ({"files": {}}, "repository_error", "no commits"),
        ({"files": {".github/agent.yml": "setup: echo $((6 * 7)); false"}}, "setup_failed", "42"),
    ],
)
async def test_what_cannot_start_is_explained_before_any_spend(make_world, options, reason, words):
    world = await make_world([fix()], **options)
    job = await world.labelled()
    assert (job.state, job.reason, world.model.requests) == ("failed", reason, [])
    assert words in world.status
    assert "**Next:**" in world.status


async def test_no_secret_reaches_the_sandbox_the_logs_or_github(make_world, capsys):
    look = (
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline .git/config 2>/dev/null | tr '\\0' ' ';"
        "grep -rlsE 'ghs_|PRIVATE KE[Y]|scripted-model-ke[y]' /workspace /tmp /home /etc /run;"
        "echo end"
    )
    leak = error(401, "Incorrect API key provided: scripted-model-key")
    hold = Gate(leak)
    world = await make_world([call("run_command", command=look), hold])
    await world.label()
    await hold.wait()
    containers = json.dumps(await world.sandboxes())
    hold.opened.set()
    job = await world.rested()

    seen = world.model.requests[1].news
    assert "HOME=" in seen
    assert "[redacted]" not in seen
    assert seen.split()[-1] == "end"
    assert not any(line.startswith("/") and " " not in line for line in seen.splitlines())
    assert (job.reason, "Incorrect API key" in world.status) == ("provider_error", True)
    events = repr(await world.store.jobs.events(job.id))
    written = b"".join(request.body for request in world.github.requests).decode()
    everything = "".join([seen, containers, events, written, *capsys.readouterr()])
    app = world.github.registered
    for secret in ("scripted-model-key", "PRIVATE KEY-", app.webhook_secret, *world.github.tokens):
        assert secret not in everything


@pytest.mark.parametrize(
    "busy",
    [call("run_command", command="sleep 600"), delayed(600, finish())],
    ids=["in a command", "in a model call"],
)
async def test_a_stop_ends_the_work_and_its_container_and_keeps_the_patch(make_world, busy):
    world = await make_world([write("app.py", FIXED), busy, finish()])
    await world.label()
    await world.github.until(lambda: len(world.model.requests) == 2)
    await asyncio.sleep(1)

    await world.maintainer.comment(world.issue, "/agent stop")

    job = await world.rested()
    assert (job.state, job.reason) == ("cancelled", "stopped")
    async with asyncio.timeout(30):
        while await world.sandboxes() or not await world.store.jobs.patch(job.id):
            await asyncio.sleep(0.1)
    await world.github.until(lambda: "+    return a + b" in world.status)
    assert (await world.ask("/agent")).state == "awaiting_review"
    assert await world.file("app.py") == FIXED


async def test_advice_at_the_limit_does_not_strand_a_good_change(make_world):
    config = {".github/agent.yml": PYTEST + "limits: {max_iterations: 1}"}
    world = await make_world(
        [fix(write("test_app.py", "def test_it():\n    pass\n"))], files=config
    )
    record = (await world.labelled()).record()
    assert (record["state"], record["proof"]) == ("awaiting_review", "unproven")
