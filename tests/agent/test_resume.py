"""A killed worker is played by putting back an older checkpoint, which is all that it leaves."""

import asyncio

from nightcrew.demo.model import by_turn, call, delayed, finish, say
from nightcrew.domain.outcome import Outcome
from tests.support.model import extends, run, stop_when


async def lose_checkpoints(job):
    await job.journal.checkpoint(job.commit, job.workshop.repo.tree(), b"", 0)


def calls_made(job, count):
    async def ready():
        made = len(await job.events("tool_call"))
        await asyncio.sleep(0.05)  # a call is announced just before it starts
        return made >= count

    return ready


def saved(job, path):
    return lambda: job.file(path)


async def test_unsaved_calls_are_redone_silently(make_job):
    steps = [run("echo 1 >> log; false"), call("read_file", path="log") + run("echo 2 >> log")]
    job = await make_job(by_turn([*steps, finish()]))
    outcome = await job.work()
    events = await job.events()
    await lose_checkpoints(job)
    assert await job.work() == outcome
    assert await job.file("log") == b"1\n2\n"
    assert await job.events() == events
    assert len(job.model.requests) == 3


async def test_the_tree_is_saved_while_the_model_thinks_and_nothing_saved_is_redone(make_job):
    script = [run("echo 1 >> log"), delayed(600, say("Late."))]
    job = await make_job(by_turn(script))
    await stop_when(job.work(), saved(job, "log"))
    script[1:] = [run("echo 2 >> log"), say("Done.")]
    await job.work()
    assert await job.file("log") == b"1\n2\n"
    assert extends(job.model.requests)


async def test_five_seconds_of_work_are_saved_before_more_is_done(make_job):
    job = await make_job([run("sleep 5; echo 1 >> log") + run("echo 2 >> log; sleep 600")])
    await stop_when(job.work(), saved(job, "log"))
    assert await job.file("log") == b"1\n"


async def test_an_unanswered_call_is_run_again_on_the_tree_that_it_began_with(make_job):
    first = "echo 1 >> log; touch /tmp/scratch/here"
    second = "echo 2 >> log; [ ! -e /tmp/scratch/here ] || sleep 600"

    async def script(request):
        while request.turn == 1 and not await job.file("log"):
            await asyncio.sleep(0.02)
        return [run(first), run(second) + run("echo 3 >> log"), say("Done.")][request.turn]

    job = await make_job(script)
    await stop_when(job.work(), calls_made(job, 2))
    assert await job.work() == Outcome(summary="Done.")
    assert await job.file("log") == b"1\n2\n3\n"
    assert "new sandbox" in job.model.requests[2].news


async def test_with_a_letter_waiting_an_unanswered_call_is_answered_as_interrupted(make_job):
    job = await make_job([run("sleep 600") + run("touch never"), say("Understood.")])
    await stop_when(job.work(), calls_made(job, 1))
    await job.tell("Do not wait for that.")
    await job.work()
    news = job.model.requests[1].news
    assert news.count("This call was interrupted") == 2
    assert news.endswith("Do not wait for that.")
    assert await job.file("never") is None


async def test_a_stop_in_mid_command_keeps_the_work_so_far(make_job):
    job = await make_job([run("echo 1 >> log") + run("sleep 600"), say("Understood.")])
    await stop_when(job.work(), calls_made(job, 2))
    await job.tell("Go on.")  # the parting save has little time, so this may have to redo the call
    await job.work()
    assert await job.file("log") == b"1\n"


async def test_a_call_that_is_stored_masked_is_never_redone(make_job):
    url = "postgres://app:hunter2@localhost"
    job = await make_job([call("write_file", path="url", content=url), finish()])
    await job.work()
    assert await job.file("url") == url.encode()
    await lose_checkpoints(job)
    await job.work()
    assert await job.file("url") is None


async def test_a_tree_that_the_pipeline_put_in_place_is_taken_up(make_job):
    job = await make_job([run("touch mine"), finish(), run("ls"), finish()])
    await job.work()
    merged = job.workshop.repo.commit({"theirs": ""})
    await job.workshop.repo.mirror()
    position = await job.journal.write()
    await job.journal.checkpoint(merged, job.workshop.repo.tree(), b"", position)
    await job.tell("Merged.")
    await job.work()
    assert job.model.requests[3].news.split() == ["README.md", "app.py", "lib", "theirs"]
    assert (await job.journal.latest_checkpoint()).start == merged


async def test_a_stop_while_calls_are_redone_doubles_nothing(make_job):
    steps = [run("echo 1 >> log"), run("echo 2 >> log; sleep 0.5"), finish()]
    job = await make_job(by_turn(steps))
    await job.work()
    await lose_checkpoints(job)
    used = job.workshop.seconds

    async def midway():
        return job.workshop.seconds > used + 0.3

    await stop_when(job.work(), midway)
    await job.work()
    assert await job.file("log") == b"1\n2\n"
