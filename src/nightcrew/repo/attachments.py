"""What a tree needs beyond its own objects: submodules and LFS content, fetched by the worker.

An address that a repository names is only ever handed to `remote_for`, which holds the operator's
grants. It is asked every time, so a grant that is withdrawn also closes what was fetched under it.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason
from nightcrew.repo import lfs
from nightcrew.repo.addresses import web_address
from nightcrew.repo.answers import Answers
from nightcrew.repo.locks import locked
from nightcrew.repo.mirror import Mirror, Remote
from nightcrew.repo.mirrors import Mirrors
from nightcrew.repo.objects import SUBMODULE
from nightcrew.repo.remote import UnknownCommit

MOST_SUBMODULES = 300
MOST_LFS_BYTES = 10 << 30

RemoteFor = Callable[[str], Awaitable[Remote | None]]

_pointers: Answers[dict[str, lfs.Pointer]] = Answers(100_000)


class Submodule(NamedTuple):
    path: str
    commit: str
    mirror: Mirror


class LargeFile(NamedTuple):
    path: str
    oid: str  # SHA-256 of the content
    size: int
    file: Path


@dataclass
class Attachments:
    """Paths start at the top of the work tree, and a submodule comes before those inside it."""

    submodules: list[Submodule] = field(default_factory=list)
    large_files: list[LargeFile] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # a sentence for each that could not be had


async def gather(
    mirror: Mirror, treeish: str, *, lfs: Sequence[str], origin: str, remote_for: RemoteFor
) -> Attachments:
    """`origin` is the repository's own URL or local path; `lfs` holds gitignore patterns."""
    gathering = _Gathering(Mirrors(mirror.path / "modules"), tuple(lfs), remote_for)
    await gathering.visit(_Source(mirror, treeish, Remote(origin), ""))
    return gathering.found


class _Source(NamedTuple):
    mirror: Mirror
    treeish: str
    origin: Remote
    prefix: str


@dataclass
class _Gathering:
    mirrors: Mirrors
    patterns: tuple[str, ...]
    remote_for: RemoteFor
    found: Attachments = field(default_factory=Attachments)
    seen: int = 0

    async def visit(self, source: _Source) -> None:
        if self.patterns:
            await self._add_large_files(source)
        config = await source.mirror.read_config(source.treeish, ".gitmodules")
        files = await source.mirror.files(source.treeish)
        for key, path in config.items():
            name, _, setting = key.rpartition(".")
            if setting != "path" or config.get(f"{name}.update") == "none":
                continue
            if (entry := files.get(path := path.rstrip("/"))) and entry.mode == SUBMODULE:
                await self._add_submodule(source, path, entry.oid, config.get(f"{name}.url", ""))

    async def _add_submodule(self, parent: _Source, name: str, commit: str, url: str) -> None:
        path = parent.prefix + name
        self.seen += 1
        if self.seen > MOST_SUBMODULES:
            raise Halt(Reason.RESOURCE_LIMIT, f"There are over {MOST_SUBMODULES} submodules.")
        remote = _checked_out(parent.origin, name) or await self._granted(url, parent.origin)
        if not remote:
            self._miss(f"The submodule {path} is not at an address that the operator has granted.")
            return
        mirror = await self.mirrors.get(hashlib.sha256(remote.url.encode()).hexdigest()[:32])
        try:
            await mirror.fetch_commits(remote, [commit])
        except (Halt, UnknownCommit):
            self._miss(f"The submodule {path} needs {commit}, which {remote.url} does not give.")
            return
        self.found.submodules.append(Submodule(path, commit, mirror))
        await self.visit(_Source(mirror, commit, remote, f"{path}/"))

    async def _add_large_files(self, source: _Source) -> None:
        mirror = source.mirror
        key = (mirror.path, source.treeish, source.prefix, self.patterns)
        pointers = await _pointers.get(key, lambda: _find_pointers(source, self.patterns))
        earlier = sum(file.size for file in self.found.large_files)
        if earlier + sum(pointer.size for pointer in pointers.values()) > MOST_LFS_BYTES:
            detail = f"The files that `lfs` names hold over {MOST_LFS_BYTES >> 30} GB."
            raise Halt(Reason.RESOURCE_LIMIT, detail)

        def absent() -> set[lfs.Pointer]:
            return {p for p in pointers.values() if not lfs.stored(mirror, p).exists()}

        if lacking := await asyncio.to_thread(absent):
            async with locked(mirror.path / "downloading"):
                await self._obtain(source, await asyncio.to_thread(absent))
            lacking = await asyncio.to_thread(absent)
        for path, pointer in pointers.items():
            if pointer in lacking:
                self._miss(f"The LFS content of {path} could not be had.")
            else:
                file = LargeFile(path, pointer.oid, pointer.size, lfs.stored(mirror, pointer))
                self.found.large_files.append(file)

    async def _obtain(self, source: _Source, pointers: set[lfs.Pointer]) -> None:
        if source.origin.local:
            await lfs.copy(source.mirror, Path(source.origin.location), pointers)
        elif pointers:
            config = await source.mirror.read_config(source.treeish, ".lfsconfig")
            url = config.get("lfs.url", source.origin.url).rstrip("/").removesuffix("/info/lfs")
            if remote := await self._granted(url, source.origin):
                await lfs.download(source.mirror, remote, pointers)

    async def _granted(self, url: str, parent: Remote) -> Remote | None:
        address = web_address(url, parent.url)
        return await self.remote_for(address) if address else None

    def _miss(self, sentence: str) -> None:
        if len(self.found.missing) < 20:
            self.found.missing.append(sentence)


def _checked_out(origin: Remote, path: str) -> Remote | None:
    """A local repository's submodule, where its owner has checked it out."""
    if not origin.local:
        return None
    top = Path(origin.location).resolve()
    folder = (top / path).resolve()
    return Remote(str(folder)) if top in folder.parents and (folder / ".git").exists() else None


async def _find_pointers(source: _Source, patterns: Sequence[str]) -> dict[str, lfs.Pointer]:
    mirror, spec = source.mirror, GitIgnoreSpec.from_lines(patterns)
    files = await mirror.files(source.treeish)
    named = await asyncio.to_thread(
        lambda: {path: files[path].oid for path in files if spec.match_file(source.prefix + path)}
    )
    sizes = await mirror.sizes(named.values())
    small = [path for path, oid in named.items() if 0 < sizes.get(oid, 0) < lfs.POINTER_BYTES]
    contents = await mirror.read_many(source.treeish, small)
    parsed = {source.prefix + path: lfs.parse_pointer(data) for path, data in contents.items()}
    return {path: pointer for path, pointer in parsed.items() if pointer}
