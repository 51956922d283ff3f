import json
from dataclasses import replace

import pytest

from nightcrew.demo.model import Reply, call, delayed, error, finish, say
from nightcrew.domain.outcome import Outcome
from nightcrew.domain.request import Image
from nightcrew.domain.states import Reason
from tests.support.model import FILES, PIXEL, extends, halt_of, run, stop_when

TOKEN = "ghs_" + "a1B2" * 10
SCREENSHOT = (Image(media_type="image/png", data=PIXEL),)


async def test_a_turn_ends_with_its_outcome_events_and_tree(make_job):
    job = await make_job(
        [
            say("Looking.") + call("read_file", path="app.py") + call("list_directory"),
            call("edit_file", path="app.py", old="a - b", new="a + b"),
            run("python -Bc 'import app; print(app.add(2, 3))'"),
            finish("Add properly", "It subtracted.", limitations="No test.", replies={"7": "Done"}),
        ]
    )
    assert await job.work() == Outcome(
        title="Add properly",
        summary="It subtracted.",
        limitations="No test.",
        replies={"7": "Done"},
    )
    assert await job.file("app.py") == b"def add(a, b):\n    return a + b\n"
    assert job.model.requests[3].news == "5"
    events = [e for e in await job.events() if e.kind in ("say", "tool_call", "tool_result")]
    assert [e.kind for e in events] == ["say", *["tool_call", "tool_result"] * 5]
    assert events[1].text == "read_file app.py"
    assert events[1].data["id"] == events[2].data["id"]
    assert await job.journal.unread() == []


async def test_a_plain_reply_ends_the_turn_and_is_not_paid_for_twice(make_job):
    job = await make_job([say("It subtracts.")])
    assert await job.work() == await job.work() == Outcome(summary="It subtracts.")
    assert len(job.model.requests) == 1
    assert await job.file("README.md") == b"A sample.\n"


async def test_instructions_and_tools_stay_small(make_job):
    job = await make_job([say("Hello.")])
    await job.work()
    body = job.model.requests[0].body
    assert len(body["tools"]) == 8
    assert len(json.dumps([body["messages"][0], body["tools"]])) < 6000


async def test_a_letter_is_read_before_the_next_call_even_after_finish(make_job):
    async def script(request):
        if request.turn < 2:
            await job.tell(f"Letter {request.turn}.")
        return [call("nothing"), finish(), say("Both read.")][request.turn]

    job = await make_job(script)
    assert await job.work() == Outcome(summary="Both read.")
    assert job.model.requests[1].news.endswith("Letter 0.")
    assert job.model.requests[2].news.endswith("Letter 1.")


async def test_each_request_extends_the_last_across_turns(make_job):
    script = [run("echo é"), say("Half.") + run("echo 2"), finish(), run("echo 3"), say("Done.")]
    job = await make_job(script)
    await job.work()
    await job.tell("The tests fail.")
    await job.work()
    assert extends(job.model.requests)
    assert "new sandbox" in job.model.requests[3].news
    assert "new sandbox" not in job.model.requests[2].text


async def test_bad_replies_come_back_as_something_to_act_on(make_job):
    job = await make_job(
        [
            Reply(calls=(("read_file", '{"path": "a'), ("read_file", "[]"))),
            call("delete_everything") + call("read_file", file="app.py") + finish(),
            call("finish", title="No summary"),
            say(""),
            replace(say("First I"), cut_off=True),
            replace(call("write_file", path="half", content="def f("), cut_off=True),
            finish(limitations=None),
        ]
    )
    assert (await job.work()).title == "Fix the bug"
    _, broken, wrong, partial, empty, *cut_off = (request.news for request in job.model.requests)
    assert broken.count("not a complete JSON object") == 2
    assert "no such tool. Use one of: run_command" in wrong
    assert "path: Field required" in wrong
    assert "Not finished" in wrong
    assert "summary: Field required" in partial
    assert "empty" in empty
    assert all("cut off" in news for news in cut_off)
    assert await job.file("half") is None


async def test_malformed_replies_without_usage_are_counted_and_capped(make_job):
    def script(request):
        return Reply(calls=(("run_command", "{" * (request.turn + 1)),), reports_usage=False)

    job = await make_job(script, budget=1)
    assert (await halt_of(job.work())).reason is Reason.COST_LIMIT
    usage = (await job.record()).usage
    assert usage.model_calls == len(job.model.requests) > 1
    assert 900_000 < usage.spent_micros <= 1_000_000


async def test_the_model_is_warned_and_then_stopped_at_the_last_step(make_job):
    job = await make_job(lambda r: call("write_file", path="n", content=str(r.turn)))
    assert (await halt_of(job.work(calls_left=9))).reason is Reason.ITERATION_LIMIT
    assert len(job.model.requests) == 9
    assert job.model.requests[-1].text.count("Your steps will run out") == 1
    assert await job.file("n") == b"8"


async def test_the_model_is_warned_before_the_money_runs_out(make_job):
    job = await make_job(lambda r: replace(call(f"t{r.turn}"), tokens=(2000, 1000)), budget=0.3)
    assert (await halt_of(job.work())).reason is Reason.COST_LIMIT
    assert "Your budget will run out" in job.model.requests[-2].text
    assert "Your budget will run out" not in job.model.requests[2].text


async def test_time_runs_out_in_mid_call(make_job):
    job = await make_job([delayed(600, say("Late."))])
    assert (await halt_of(job.work(seconds_left=0.3))).reason is Reason.TIME_LIMIT
    await job.tell("The tests fail.")
    assert (await halt_of(job.work(seconds_left=0))).reason is Reason.TIME_LIMIT
    assert await job.journal.unread() == []


@pytest.mark.parametrize("cycle", [["a"], ["a", "b"]])
async def test_a_loop_is_corrected_once_and_then_stopped(make_job, cycle):
    job = await make_job(lambda request: call(cycle[request.turn % len(cycle)]))
    assert (await halt_of(job.work())).reason is Reason.LOOP
    assert len(job.model.requests) == 8 * len(cycle)
    assert job.model.requests[-1].text.count("same calls") == 1


async def test_polling_is_no_loop_while_the_output_changes_but_a_new_log_is_no_change(make_job):
    poll, flood = run("echo . >> /tmp/scratch/n; wc -l < /tmp/scratch/n"), run("seq 50000")
    job = await make_job([*[poll] * 9, *[flood] * 4, say("Done.")])
    await job.work()
    assert "same calls" not in job.model.requests[-2].text
    assert "same calls" in job.model.requests[-1].news


async def test_a_stop_ends_a_call_which_stays_charged_in_full(make_job):
    job = await make_job([delayed(600, say("Late."))])

    async def called():
        return job.model.requests

    await stop_when(job.work(), called)
    assert (await job.record()).usage.spent_micros > 16_384 * 15


async def test_secrets_are_neither_stored_nor_sent(make_job):
    write = call("write_file", path="key", content=TOKEN)
    script = [say(TOKEN) + write, run("cat key; echo; wc -c < key"), finish(summary=TOKEN)]
    job = await make_job(script, letter=f"Use {TOKEN}.")
    outcome = await job.work()
    assert job.model.requests[2].news == "[redacted]\n44"
    stored = [
        outcome,
        await job.journal.transcript(),
        await job.events(),
        job.model.requests[2].raw,
    ]
    assert TOKEN not in repr(stored)


async def test_text_that_utf8_cannot_hold_is_stored_anyway(make_job):
    message = b'{"role": "assistant", "content": "half \\ud83d, nul \\u0000."}'
    choice = b'{"index": 0, "finish_reason": "stop", "message": %s}' % message
    body = b'{"id": "1", "object": "chat.completion", "model": "m", "choices": [%s]}' % choice
    job = await make_job([Reply(body=body)])
    assert (await job.work()).summary.startswith("half ")


async def test_a_screenshot_reaches_the_model(make_job):
    job = await make_job([say("A red dot.")], images=SCREENSHOT)
    await job.work()
    assert b"data:image/png;base64," in job.model.requests[0].raw
    assert "skipped" not in await job.notes()


@pytest.mark.parametrize("refusal", [error(400), error(500, "image input is not supported")])
async def test_a_screenshot_that_the_model_refuses_is_skipped(make_job, refusal):
    job = await make_job([refusal, call("nothing"), say("No image.")], images=SCREENSHOT)
    assert await job.work() == Outcome(summary="No image.")
    assert b"base64" not in job.model.requests[2].raw
    assert "An image was left out" in job.model.requests[2].text
    assert "Images were skipped" in await job.notes()


async def test_a_failed_setup_is_handed_to_the_model(make_job, make_workshop):
    shop = await make_workshop(FILES, refresh=("echo no such module; false",))
    job = await make_job([run("true"), say("Seen.")], shop=shop, files={"new.py": ""})
    await job.work()
    assert job.model.requests[1].text.count("Setting up this sandbox failed") == 1
