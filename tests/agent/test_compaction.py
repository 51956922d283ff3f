from nightcrew.demo.model import call, error, say
from nightcrew.domain.states import Reason
from tests.support.model import halt_of, run

OVERFLOW = error(400, "This model's maximum context length is 8192 tokens. Reduce the length.")
LLAMA_CPP_OVERFLOW = error(400, "request (20030 tokens) exceeds the available context size (4096)")


def noisy(step):
    return run(f"echo {step} >> log; seq {step}00000 {step}00900")


async def test_a_long_history_is_replaced_by_the_task_and_the_models_notes(make_job):
    def script(request):
        if "Write the notes" in request.news:
            return say("I chose addition.")
        return say("Done.") if "I chose" in request.text else noisy(request.turn + 1)

    job = await make_job(script, NIGHTCREW_MODEL_CONTEXT_TOKENS="16000")
    assert (await job.work()).summary == "Done."
    *_, full, fresh = job.model.requests
    assert len(full.raw) // 4 < 16_000
    assert fresh.messages[:3] == full.messages[:3]
    assert "Files changed so far: log." in fresh.news
    assert len(fresh.raw) < len(full.raw) / 4
    assert (await job.record()).usage.model_calls == len(job.model.requests)
    assert (await job.file("log")).count(b"\n") == full.turn

    await job.tell("And now?")
    await job.work()
    assert job.model.requests[-1].messages[: len(fresh.messages)] == fresh.messages


async def test_an_overflow_is_recovered_from_without_losing_a_letter(make_job):
    async def script(request):
        if request.turn == 0 and "shortened" not in request.text:
            await job.tell("Also this.")
            return call("read_file", path="app.py")
        return OVERFLOW if request.turn else say("Done.")

    job = await make_job(script)
    assert (await job.work()).summary == "Done."
    text = job.model.requests[-1].text
    assert all(part in text for part in ("Fix add.", "Also this.", "- read_file app.py"))


async def test_a_history_that_cannot_shrink_is_a_clear_stop(make_job):
    job = await make_job([call("nothing"), OVERFLOW, LLAMA_CPP_OVERFLOW])
    halt = await halt_of(job.work())
    assert halt.reason is Reason.CONTEXT_LIMIT
    assert "context window of openai:scripted" in halt.detail
