"""Keeps one installation inside GitHub's rate limits."""

import asyncio
import math
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable

from nightcrew.github.transport import RateLimited

HOUR = 3600
WRITES_PER_HOUR = 500
# Dispensable writes stop at these shares, so that the rest is there for the ones that matter.
SPARE_OF_HOUR = 0.6
SPARE_OF_TWO_MINUTES = 0.025
RESERVE_OF_READS = 0.2
CALM_BACKLOG = 3


class Quota:
    """Writes go one interval apart, and at most 500 an hour at an interval of one second.

    The hourly allowance scales with the interval, and an interval of 0 lifts both. Processes
    that share an installation each stretch the interval by their number, which `sharers` gives.
    """

    def __init__(self, interval_seconds: float, sharers: Callable[[], int] = lambda: 1) -> None:
        self.share_left = 1.0
        self._interval_alone = interval_seconds
        self._sharers = sharers
        self._writes: deque[float] = deque()
        self._turn = asyncio.Lock()
        self._waiting = 0
        self._reads_resume = self._writes_resume = 0.0

    @property
    def _interval(self) -> float:
        return self._interval_alone * self._sharers()

    @property
    def _allowance(self) -> float:
        return WRITES_PER_HOUR / self._interval if self._interval else math.inf

    @property
    def calm(self) -> bool:
        """Whether a courtesy, such as a reaction, would go out soon and crowd nothing out."""
        return (
            self._waiting <= CALM_BACKLOG
            and time.monotonic() >= self._writes_resume
            and self._written_within(HOUR) < self._allowance * SPARE_OF_HOUR
        )

    @property
    def spare(self) -> bool:
        """Whether a write that could be left out, such as a progress edit, is affordable now."""
        return (
            self.calm
            and not self._waiting
            and self.share_left > RESERVE_OF_READS
            and self._written_within(120) < self._allowance * SPARE_OF_TWO_MINUTES
        )

    async def admit(self, *, write: bool) -> None:
        if not write:
            _refuse_until(self._reads_resume)
        elif not self._interval:
            _refuse_until(self._writes_resume)
        else:
            self._waiting += 1
            try:
                await self._take_turn()
            finally:
                self._waiting -= 1

    async def _take_turn(self) -> None:
        async with self._turn:
            while self._writes and self._writes[0] < time.monotonic() - HOUR:
                self._writes.popleft()
            if len(self._writes) >= self._allowance:
                _refuse_until(self._writes[0] + HOUR)
            if self._writes:
                await asyncio.sleep(self._writes[-1] + self._interval - time.monotonic())
            _refuse_until(self._writes_resume)
            self._writes.append(time.monotonic())

    def back_off(self, seconds: float, *, write: bool) -> None:
        """GitHub may ban an App that keeps asking. A limit on writes leaves reads alone."""
        self._writes_resume = max(self._writes_resume, time.monotonic() + seconds)
        if not write:
            self._reads_resume = time.monotonic() + seconds

    def _written_within(self, seconds: float) -> int:
        return len(self._writes) - bisect_left(self._writes, time.monotonic() - seconds)


def _refuse_until(moment: float) -> None:
    if (seconds := moment - time.monotonic()) > 0:
        raise RateLimited(seconds)
