"""Deliveries can be late and out of order, so a start or stop is checked against the other."""

from datetime import datetime
from typing import Literal

from nightcrew.store.cache import Cache

Move = Literal["start", "stop"]


class Order:
    def __init__(self, cache: Cache, repository_id: str, number: int) -> None:
        self._cache = cache
        self._prefix = f"latest:{repository_id}:{number}:"

    async def latest(self, move: Move) -> str:
        """Differs for each such move, and is empty before the first."""
        return await self._cache.get(self._prefix + move) or ""

    async def overtaken(self, move: Move, at: datetime) -> bool:
        """Whether the person has done the opposite since."""
        return await self._since("stop" if move == "start" else "start", at)

    async def record(self, move: Move, at: datetime, name: str) -> None:
        if not await self._since(move, at):
            await self._cache.put(self._prefix + move, f"{at.timestamp()} {name}")

    async def _since(self, move: Move, at: datetime) -> bool:
        return float((await self.latest(move)).partition(" ")[0] or 0) > at.timestamp()
