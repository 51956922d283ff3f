"""Notices when the sandbox runs out of memory, processes or disk.

The engine's own `OOMKilled` stays false when a child is killed, so this reads the cgroup.
"""

from __future__ import annotations

import contextlib
import os

FREE_FLOOR_BYTES = 1024**3
FILLING_BYTES = 16 * 1024**2  # between two looks


def memory_kills() -> int:
    return _counter(b"oom_kill", "memory.events", "memory/memory.oom_control")


def refused_forks() -> int:
    return _counter(b"max", "pids.events", "pids/pids.events")


def free_bytes() -> int:
    disk = os.statvfs("/")
    return disk.f_bavail * disk.f_frsize


def filling_up(free_before: int, free_now: int) -> bool:
    return free_now < min(FREE_FLOOR_BYTES, free_before - FILLING_BYTES)


def _counter(name: bytes, *files: str) -> int:
    """Read one count, from where cgroup v2 or else v1 keeps it."""
    for file in files:
        with contextlib.suppress(OSError), open(f"/sys/fs/cgroup/{file}", "rb", 0) as lines:
            words = lines.read().split()
            return int(dict(zip(words[::2], words[1::2])).get(name, 0))
    return 0
