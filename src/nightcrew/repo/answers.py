"""Remembers answers that can never change, such as the files of a tree."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable, Sized
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T", bound=Sized)

MOST_ANSWERS = 2000  # a small answer costs far more than its length


class Answers(Generic[T]):
    """Keeps the most recently used, up to a total length and a number."""

    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._kept: OrderedDict[Hashable, T] = OrderedDict()
        self._asking: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def get(self, key: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        async with self._asking.setdefault(key, asyncio.Lock()):  # jobs arrive together
            if key not in self._kept:
                answer = await find()
                self._room -= len(answer) + 1
                while self._kept and (self._room < 0 or len(self._kept) >= MOST_ANSWERS):
                    self._room += len(self._kept.popitem(last=False)[1]) + 1
                self._kept[key] = answer
        self._kept.move_to_end(key)
        return self._kept[key]
