"""The runner's own repository, which shares nothing but the working tree with the agent's.

Hooks, settings, excludes and index flags in `/workspace/.git` therefore change no result.
"""

from __future__ import annotations

import json
import os
import subprocess
from typing import Any, Iterable

from .layout import STATE, WORKSPACE, Refused

PRIVATE = f"{STATE}/git"
INDEX = f"{PRIVATE}/index"  # always the tree that this sandbox was opened with


def git(
    *arguments: str,
    feed: bytes | None = b"",
    repository: str = PRIVATE,
    folder: str = WORKSPACE,
    index: str | None = None,
    stdout: int | None = subprocess.PIPE,
) -> bytes:
    """Run git. With `feed` or `stdout` as None, it reads or writes the call's stream."""
    env = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": PRIVATE,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_DIR": repository,
        "GIT_WORK_TREE": folder,
        "GIT_INDEX_FILE": index or f"{repository}/index",
    }
    done = subprocess.run(
        ["git", *arguments], input=feed, stdout=stdout, stderr=subprocess.PIPE, cwd=folder, env=env
    )
    if done.returncode:
        raise Refused(f"git {arguments[0]}: {done.stderr.decode(errors='replace')[-1000:]}")
    return done.stdout


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\0" for item in items))


def save(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write(text)


def recall(name: str) -> dict[str, Any]:
    """A record by path, which lasts from a snapshot into its sandboxes."""
    try:
        with open(f"{STATE}/{name}.json") as file:
            return dict(json.load(file))
    except FileNotFoundError:
        return {}


def record(name: str, values: dict[str, Any]) -> None:
    save(f"{STATE}/{name}.json", json.dumps(values))
