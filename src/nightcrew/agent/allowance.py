"""Counts a turn's model calls and working time, and warns before they or the money run out."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from nightcrew.agent.wording import word
from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason

CALLS_TO_WRAP_UP = 6
SECONDS_TO_WRAP_UP = 180


class Allowance:
    def __init__(self, calls: int, seconds: float) -> None:
        self._calls_left = calls
        self._seconds = seconds
        self._clock = asyncio.timeout(seconds if seconds > 0 else None)  # else `check` halts
        self._calls_affordable: float | None = None
        self._warned = False

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        try:
            async with self._clock:
                yield
        except TimeoutError:
            if not self._clock.expired():
                raise
            raise _out_of_time() from None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Setting up a sandbox is not the agent's work."""
        left = self._seconds_left()
        self._clock.reschedule(None)
        try:
            yield
        finally:
            self._clock.reschedule(asyncio.get_running_loop().time() + left)

    def check(self) -> None:
        """Halt unless there is room for another model call."""
        if self._calls_left <= 0:
            detail = "The agent used all the model calls that `max_iterations` allows."
            raise Halt(Reason.ITERATION_LIMIT, detail)
        if self._seconds_left() <= 0:
            raise _out_of_time()

    def count(self, calls_affordable: float) -> None:
        self._calls_left -= 1
        self._calls_affordable = calls_affordable

    def warnings(self) -> list[str]:
        """The warning, once, when a limit is near."""
        if self._warned or self._calls_affordable is None:
            return []
        near = {
            "Your budget": self._calls_affordable < CALLS_TO_WRAP_UP,
            "Your steps": self._calls_left <= CALLS_TO_WRAP_UP,
            "Your time": self._seconds_left() < min(SECONDS_TO_WRAP_UP, self._seconds / 4),
        }
        found = [word("wrap_up", what=what) for what in near if near[what]][:1]
        self._warned = bool(found)
        return found

    def _seconds_left(self) -> float:
        deadline = self._clock.when()
        return self._seconds if deadline is None else deadline - asyncio.get_running_loop().time()


def _out_of_time() -> Halt:
    return Halt(Reason.TIME_LIMIT, "The agent used all the time that `timeout_minutes` allows.")
