"""Repositories that Nightcrew has lost access to. Each worker then drops its copies of them."""

import time

from nightcrew.store.cache import Cache

PREFIX = "removed:"


class Removals:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    async def add(self, repository_id: str) -> None:
        await self._cache.put(PREFIX + repository_id, str(time.time()))

    async def recent(self) -> dict[str, float]:
        """When each repository was removed, by its id."""
        return {key: float(at) for key, at in (await self._cache.under(PREFIX)).items()}
