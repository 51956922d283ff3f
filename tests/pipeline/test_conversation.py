"""Talking to a job: questions, plans, messages at any stage, and reviews."""

import re

from nightcrew.demo.model import call, finish, say
from nightcrew.demo.standin import faults
from tests.support.standin import check_schemas
from tests.support.world import BROKEN, FIXED, Gate, fix, write


async def test_a_question_gets_an_answer_and_no_pull_request(make_world):
    world = await make_world([say("It subtracts because of a typo.")])
    world.issue = await world.maintainer.open_issue(world.repository, "Odd")
    job = await world.ask("/agent why is that?")
    assert (job.state, job.reason, world.repository.pulls) == ("completed", "no_change", [])
    assert world.said()[0].startswith("It subtracts because of a typo.")


async def test_an_unclear_task_waits_for_an_answer(make_world):
    world = await make_world([finish(question="Which function?"), fix()])
    job = await world.labelled()
    assert (job.state, job.reason) == ("needs_human", "question")
    assert "Which function?" in world.said()[0]
    assert (await world.ask("/agent the one in app.py")).state == "awaiting_review"
    assert "the one in app.py" in world.model.requests[1].news


async def test_a_plan_changes_nothing_and_the_next_command_carries_it_out(make_world):
    planning = write("stray.py", "") + finish(summary="Swap the sign.")
    world = await make_world([planning, fix()])
    world.issue = await world.maintainer.open_issue(world.repository, "add subtracts")
    job = await world.ask("/agent plan")
    assert (job.reason, world.repository.pulls) == ("plan", [])
    assert "Swap the sign." in world.said()[0]
    await world.ask("/agent")
    assert (await world.file("app.py"), await world.file("stray.py")) == (FIXED, None)


async def test_a_message_reaches_the_running_agent_before_its_next_call(make_world):
    hold = Gate(call("list_directory"))
    world = await make_world([hold, fix()])
    await world.label()
    await hold.wait()
    comment = await world.maintainer.comment(world.issue, "/agent keep the name")
    await world.github.until(lambda: comment.reactions)
    hold.opened.set()
    assert (await world.rested()).round == 1
    assert "keep the name" in world.model.requests[1].news


async def test_a_message_that_comes_while_publishing_is_not_dropped(make_world):
    world = await make_world([fix(), write("NOTES.md", "More.\n") + finish("Add notes")])
    world.github.faults.add("POST .*/pulls$", hold := faults.Hold())
    await world.label()
    await hold.reached.wait()
    comment = await world.maintainer.comment(world.issue, "/agent add notes too")
    await world.github.until(lambda: comment.reactions)
    hold.released.set()
    job = await world.rested(in_round=2)
    assert (job.state, await world.file("NOTES.md")) == ("awaiting_review", "More.\n")


async def test_requested_changes_start_a_follow_up_that_answers_each_thread(make_world):
    def script(request):
        if request.turn == 0:
            return fix(write("notes.txt", "line\n" * 10), summary="The earlier work.")
        threads = re.findall(r"Review thread (\d+)", request.news)
        replies = {thread: f"Reply to {thread}." for thread in threads[:-1]}
        return write("notes.txt", "Short.\n") + finish("Shorten", "Cut it down.", replies=replies)

    world = await make_world(script, config="reviewers: [expert]\nlabels: [bot]")
    world.repository.roles["expert"] = "write"
    world.github.person("expert")
    await world.labelled()
    pull = world.pull
    assert ([u.login for u in pull.reviewers], [x.name for x in pull.labels]) == (
        ["expert"],
        ["bot"],
    )
    pull.body = f"A maintainer's note.\n{pull.body}"

    remarks = [("notes.txt", line, f"Drop line {line}.") for line in range(1, 11)]
    await world.maintainer.review(pull, "changes_requested", "Too long.", remarks)
    job = await world.rested(in_round=2)

    assert (job.state, job.round, pull.commits, len(world.model.requests)) == (
        "awaiting_review",
        2,
        2,
        2,
    )
    assert "The earlier work." in world.model.requests[1].raw.decode()
    replies = [c for c in pull.review_comments if c.reply_to]
    assert len({reply.reply_to.id for reply in replies}) == len(replies) == 10
    assert all(f"Reply to {reply.reply_to.id}." in reply.body for reply in replies[:-1])
    assert "Cut it down." in replies[-1].body
    assert pull.body.startswith("A maintainer's note.")
    assert "Shorten" in pull.body
    check_schemas(world.github)


async def test_retry_on_the_check_run_starts_another_round(make_world):
    world = await make_world([fix(), say("Nothing more to do.")])
    await world.labelled()
    await world.maintainer.click(world.repository.check_runs[0], "retry")
    job = await world.rested(in_round=2)
    assert (job.state, world.pull.commits) == ("awaiting_review", 1)


async def test_a_persons_pull_request_gains_commits_and_keeps_the_rest(make_world):
    async def ci(read):
        return (0, "fine") if await read("app.py") == FIXED else (1, "add is wrong")

    world = await make_world([fix()])
    world.workflow(ci)
    pull = await world.open_pull({"feature.py": "new = 1\n"}, draft=True)
    await world.github.settled()

    job = await world.ask("/agent fix this")

    for part in ("+new = 1", "add is wrong"):
        assert part in world.model.requests[0].text
    assert (job.state, pull.commits, await world.file("app.py")) == ("awaiting_review", 2, FIXED)
    assert (pull.body, pull.draft, pull.labels, pull.reviewers) == ("My own words.", True, [], [])
    assert pull.head_sha in world.said()[0]


async def test_a_conflict_with_the_base_is_resolved_in_a_merge_commit(make_world):
    world = await make_world([finish(), fix()])
    pull = await world.open_pull({"app.py": BROKEN.replace("-", "*")})
    theirs = pull.head_sha
    changes = {"app.py": BROKEN.replace("-", "/"), ".github/workflows/x.yml": "on: push\n"}
    main = await world.maintainer.push(world.repository, "main", changes)

    job = await world.ask("/agent fix this")

    assert "conflicts with main" in world.model.requests[0].text
    assert "conflict" in world.model.requests[1].news
    assert job.state == "awaiting_review"
    assert await world.git("log", "-1", "--format=%P", pull.head_sha) == f"{theirs} {main}"
    assert await world.file("app.py") == FIXED


async def test_a_question_about_unfinished_work_publishes_nothing(make_world):
    script = [write("app.py", FIXED), say("I was swapping the sign.")]
    world = await make_world(script, config="limits: {max_iterations: 1}")
    assert (await world.labelled()).reason == "iteration_limit"
    job = await world.ask("/agent what were you doing?")
    assert (job.state, world.repository.pulls) == ("needs_human", [])
    assert world.said()[0].startswith("I was swapping the sign.")


async def test_a_question_in_mid_work_is_answered_and_a_plan_is_refused(make_world):
    hold = Gate(write("app.py", FIXED))
    world = await make_world([hold, say("Halfway."), write("more.py", "") + finish()])
    await world.label()
    await hold.wait()
    await world.maintainer.comment(world.issue, "/agent plan")
    comment = await world.maintainer.comment(world.issue, "/agent how far are you?")
    await world.github.until(lambda: comment.reactions and world.said())
    hold.opened.set()
    await world.rested()
    refusal, answer = world.said()
    assert ("stop it first" in refusal, answer.startswith("Halfway.")) == (True, True)
    assert (world.pull.commits, len(world.pull.files)) == (1, 2)


async def test_a_job_goes_on_after_its_transcript_has_expired(make_world):
    world = await make_world([say("Later."), fix()])
    await world.labelled()
    await world.store.retention.expire(1e-9)
    assert (await world.ask("/agent now")).state == "awaiting_review"
    assert "add(1, 2) gives -1." in world.model.requests[1].text
