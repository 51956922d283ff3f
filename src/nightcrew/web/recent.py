"""Answers that are worth keeping in memory for a short while."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Callers that arrive together share one answer. A failure is not kept."""

    def __init__(self) -> None:
        self._answers: dict[str, tuple[float, asyncio.Task[T]]] = {}  # oldest first

    async def get(self, key: str, seconds: float, ask: Callable[[], Coroutine[Any, Any, T]]) -> T:
        now = time.monotonic()
        while (oldest := next(iter(self._answers), None)) is not None:
            if now - self._answers[oldest][0] < seconds:
                break
            del self._answers[oldest]
        if key not in self._answers:
            task = asyncio.create_task(ask())
            task.add_done_callback(lambda done: self._drop_failure(key, done))
            self._answers[key] = now, task
        return await asyncio.shield(self._answers[key][1])

    def _drop_failure(self, key: str, task: asyncio.Task[T]) -> None:
        if task.cancelled() or task.exception():
            self._answers.pop(key, None)
