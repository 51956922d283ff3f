"""Remembers answers that can never change, such as the files of a tree."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Sized
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T", bound=Sized)

OVERHEAD = 100  # what keeping any answer costs, so that small ones cannot pile up


class Answers(Generic[T]):
    """Keeps the most recently used, up to a total length."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._kept: OrderedDict[Hashable, T] = OrderedDict()
        self._asking: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def get(self, key: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        async with self._asking.setdefault(key, asyncio.Lock()):  # jobs arrive together
            if key not in self._kept:
                answer = await find()
                self._room -= len(answer) + OVERHEAD
                while self._room < 0 and self._kept:
                    self._room += len(self._kept.popitem(last=False)[1]) + OVERHEAD
                self._kept[key] = answer
        self._kept.move_to_end(key)
        return self._kept[key]
