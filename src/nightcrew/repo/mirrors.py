"""The mirrors on this host: made on first use, and removed by age and under a disk budget."""

import asyncio
import os
import shutil
import tempfile
import time
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from nightcrew.repo.locks import try_lock, wait_for_lock
from nightcrew.repo.mirror import Mirror
from nightcrew.repo.transfer import MARKS

ABANDONED_SECONDS = 24 * 3600

_FOLDERS = ("objects/pack", "objects/info", MARKS, "info", "scratch")
_FILES = {
    "HEAD": "ref: refs/heads/none\n",
    "info/all-binary": "* -diff\n",
    # A pack arrives whole or not at all, unlike loose objects. A redirect would carry the token.
    "config": """\
[core]
    repositoryFormatVersion = 0
    bare = true
    quotePath = false
    hooksPath = /dev/null
[gc]
    auto = 0
[fetch]
    unpackLimit = 1
    recurseSubmodules = false
[repack]
    writeBitmaps = false
[http]
    followRedirects = false
    lowSpeedLimit = 1
    lowSpeedTime = 120
""",
}


class Mirrors:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    async def get(self, repository_id: str) -> Mirror:
        """The mirror, which no process will expire while the returned object is alive."""
        path = self._path(repository_id)
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        mirror = Mirror(repository_id, path)
        lock = await wait_for_lock(path.with_suffix(".lock"), shared=True)
        weakref.finalize(mirror, os.close, lock)
        os.utime(lock)
        if not (path / "HEAD").exists():
            await asyncio.to_thread(self._create, path)
        return mirror

    async def remove(self, repository_id: str) -> None:
        """Delete a mirror even if it is in use, as when the App is uninstalled."""
        await asyncio.to_thread(self._discard, self._path(repository_id))

    async def expire(self, max_age_seconds: float, budget_bytes: float) -> None:
        """Delete idle mirrors that are too old, then the least recently used until the rest fit."""
        await asyncio.to_thread(self._expire, max_age_seconds, budget_bytes)

    def _path(self, repository_id: str) -> Path:
        return self._root / f"{quote(repository_id, safe='')}.git"

    def _create(self, path: Path) -> None:
        if path.exists() and not (path / "HEAD").exists():
            self._discard(path)  # a job wrote into it after it was removed
        draft = Path(tempfile.mkdtemp(suffix=".tmp", dir=self._root))
        for folder in _FOLDERS:
            (draft / folder).mkdir(parents=True)
        for name, content in _FILES.items():
            (draft / name).write_text(content)
        try:
            draft.rename(path)
        except OSError:
            shutil.rmtree(draft)
            if not path.exists():  # otherwise another job was quicker
                raise

    def _discard(self, path: Path) -> None:
        """Rename first, so that a kill cannot leave half of a mirror in its place."""
        with suppress(FileNotFoundError):
            shutil.rmtree(path.rename(self._root / f"{uuid.uuid4()}.tmp"), ignore_errors=True)

    def _expire(self, max_age_seconds: float, budget_bytes: float) -> None:
        now = time.time()
        for pattern in ("*.tmp", "*.git/scratch/*", "*.git/objects/pack/*tmp[-_]*"):
            for leftover in list(self._root.glob(pattern)):
                with suppress(FileNotFoundError):
                    if now - leftover.stat().st_mtime > ABANDONED_SECONDS:
                        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        sizes = {path: _size(path) for path in self._root.glob("*.git")}
        total = sum(sizes.values())
        for used, path in sorted((_last_used(path), path) for path in sizes):
            if now - used <= max_age_seconds and total <= budget_bytes:
                return
            if (lock := try_lock(path.with_suffix(".lock"))) is not None:
                try:
                    self._discard(path)
                finally:
                    os.close(lock)
                total -= sizes[path]


def _last_used(path: Path) -> float:
    lock = path.with_suffix(".lock")
    return lock.stat().st_mtime if lock.exists() else 0


def _size(path: Path) -> int:
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total
