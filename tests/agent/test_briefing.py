from nightcrew.demo.model import call, say
from nightcrew.domain.environment import Check
from tests.support.git import Symlink
from tests.support.model import FILES, run


async def opening(job, **changes):
    await job.work(**changes)
    return job.model.requests[0].messages[1]["content"]


async def test_the_opening_saves_the_first_turns(make_job, make_workshop):
    shop = await make_workshop(FILES, checks=(Check(name="tests", run="pytest -q"),))
    files = {
        "AGENTS.md": Symlink("docs/rules.md"),
        "docs/rules.md": "\ufeffUse tabs {{ always }}.",
        "CLAUDE.md": "Not this one.",
        ".github/PULL_REQUEST_TEMPLATE.md": "## Why",
        ".claude/skills/release/SKILL.md": "---\ndescription: >\n  Cut a\n  release\n---\nSteps",
    }
    job = await make_job([say(".")], shop=shop, files=files)
    text = await opening(job, config=b"protected: [vendor/]")
    for part in (
        "app.py docs/rules.md lib/numbers.py",
        "- tests: `pytest -q`",
        "vendor/",
        "- Change\n- Start",
        "## Why",
        ".claude/skills/release/SKILL.md: Cut a release",
        "<instructions>\nUse tabs {{ always }}.",
    ):
        assert part in text
    assert "Not this one" not in text
    assert "Steps" not in text


async def test_instructions_come_from_the_trusted_commit_and_are_bounded(make_job):
    files = {"CLAUDE.md": "Trusted. " * 5000, **{f"many/{n}": "" for n in range(100)}}
    job = await make_job([say(".")], files=files)
    fork = job.workshop.repo.commit({"AGENTS.md": "A stranger's."})
    await job.workshop.repo.mirror()
    text = await opening(job, start=fork)
    assert "stranger" not in text
    assert "The rest is in CLAUDE.md" in text
    assert "many/(100)" in text
    assert len(text) < 17_000


async def test_nested_instructions_load_once_when_they_apply(make_job):
    read = call("read_file", path="lib/numbers.py")
    script = [call("read_file", path="app.py"), read, say("."), read, run("cd web; ls"), say(".")]
    job = await make_job(script, files={"lib/AGENTS.md": "Be exact.", "web/AGENTS.md": "Be quick."})
    await job.work()
    await job.tell("Again.")
    await job.work()
    assert ["Be exact." in r.news for r in job.model.requests] == [0, 0, 1, 0, 0, 0]
    assert "Be quick." in job.model.requests[5].news
