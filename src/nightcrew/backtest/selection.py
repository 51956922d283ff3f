"""Finds the tasks: past fixes whose tests really go from red to green. No model is called."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from nightcrew.backtest.exam import Exam, Unfit, set_exam
from nightcrew.backtest.fixes import Fix, past_fixes
from nightcrew.backtest.replay import Replay, patiently
from nightcrew.backtest.report import Skip, Skipped
from nightcrew.domain.errors import Halt
from nightcrew.domain.events import Emit, note
from nightcrew.redact import redact

SPARE_TRIALS = 10  # beyond two for each task, so that a repository that cannot run ends the search


async def select(
    replay: Replay, head: str, count: int, emit: Emit
) -> AsyncIterator[Exam | Skipped]:
    """Up to `count` exams from the newest commits, and each commit that was passed over."""
    trials_left = 2 * count + SPARE_TRIALS
    async with aclosing(past_fixes(replay.mirror, head)) as history:
        while wanted := min(count, trials_left):
            batch: list[Fix] = []
            while len(batch) < wanted and (read := await anext(history, None)):
                if isinstance(read, Fix):
                    batch.append(read)
                else:
                    yield read
            if not batch:
                return
            trials_left -= len(batch)
            # Oldest first, since a snapshot can serve later commits and never earlier ones.
            for fix in reversed(batch):
                found = await _try(replay, fix, emit)
                count -= isinstance(found, Exam)
                yield found


@patiently
async def _try(replay: Replay, fix: Fix, emit: Emit) -> Exam | Skipped:
    await emit(note(f"Trying the tests of {fix.commit[:10]} {fix.title}"))
    try:
        return await set_exam(await replay.workshop(fix, emit), fix, replay.store.cache)
    except Unfit as unfit:
        reason, detail = unfit.reason, unfit.detail
    except Halt as halt:
        reason, detail = Skip.SETUP_FAILED, f"{halt.detail}\n{halt.output[-1000:]}".strip()
    await emit(note(f"Skipped: {reason}."))
    return Skipped(fix.commit, fix.title, reason, redact(detail))
