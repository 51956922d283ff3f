"""Git LFS content: downloaded once through the batch API, and kept under its checked hash."""

import asyncio
import hashlib
import re
import ssl
from collections.abc import AsyncIterator, Collection
from pathlib import Path
from typing import NamedTuple

import httpx
from pydantic import BaseModel, ValidationError

from nightcrew.domain.errors import Temporary
from nightcrew.repo.git import Git
from nightcrew.repo.mirror import Mirror, Remote

POINTER_BYTES = 1024
BATCH = 100
_MEDIA_TYPE = "application/vnd.git-lfs+json"
_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize ([0-9]{1,15})\r?\n?"
)


class Pointer(NamedTuple):
    oid: str
    size: int


class _Action(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Object(BaseModel):
    oid: str
    actions: dict[str, _Action] | None = None


class _Batch(BaseModel):
    objects: list[_Object]


def parse_pointer(content: bytes) -> Pointer | None:
    match = _POINTER.fullmatch(content)
    return Pointer(match[1].decode(), int(match[2])) if match else None


def stored(mirror: Mirror, pointer: Pointer) -> Path:
    return mirror.path / "lfs" / f"{pointer.oid}-{pointer.size}"


async def copy(mirror: Mirror, checkout: Path, pointers: Collection[Pointer]) -> None:
    """Take what a local clone has already downloaded."""

    async def chunks(file: Path) -> AsyncIterator[bytes]:
        with await asyncio.to_thread(file.open, "rb") as source:
            while chunk := await asyncio.to_thread(source.read, 1 << 20):
                yield chunk

    where = ("rev-parse", "--path-format=absolute", "--git-common-dir")
    found = await Git(checkout / ".git").attempt(*where)  # a worktree or submodule links to it
    store = Path(found.text or checkout, "lfs/objects")
    for pointer in pointers:
        if (file := store / pointer.oid[:2] / pointer.oid[2:4] / pointer.oid).is_file():
            await _keep(mirror, pointer, chunks(file))


async def download(mirror: Mirror, remote: Remote, pointers: Collection[Pointer]) -> None:
    """What the server lacks or refuses is left out."""
    trust, wanted = await asyncio.to_thread(ssl.create_default_context), list(pointers)
    try:
        async with httpx.AsyncClient(verify=trust, timeout=120) as client:
            for start in range(0, len(wanted), BATCH):
                batch = await _ask(client, remote, wanted[start : start + BATCH])
                work = [_download(client, mirror, remote, batch) for _ in range(6)]
                for outcome in await asyncio.gather(*work, return_exceptions=True):
                    if outcome:
                        raise outcome
    except (httpx.HTTPError, httpx.InvalidURL, ValidationError) as error:
        raise Temporary(f"LFS of {remote.url} failed: {type(error).__name__}.") from None


async def _ask(
    client: httpx.AsyncClient, remote: Remote, pointers: list[Pointer]
) -> list[tuple[Pointer, _Action]]:
    response = await client.post(
        f"{remote.url.removesuffix('.git')}.git/info/lfs/objects/batch",
        headers={"accept": _MEDIA_TYPE, "content-type": _MEDIA_TYPE, **_signed(remote)},
        json={
            "operation": "download",
            "transfers": ["basic"],
            "objects": [pointer._asdict() for pointer in pointers],
        },
    )
    if not _granted(response, remote):
        return []
    actions = {o.oid: o.actions or {} for o in _Batch.model_validate_json(response.content).objects}
    return [
        (p, actions[p.oid]["download"]) for p in pointers if "download" in actions.get(p.oid, ())
    ]


async def _download(
    client: httpx.AsyncClient, mirror: Mirror, remote: Remote, queue: list[tuple[Pointer, _Action]]
) -> None:
    home = httpx.URL(remote.url)
    while queue:
        pointer, action = queue.pop()
        url = httpx.URL(action.href)
        # The content usually lies with a storage service, which must not see the token.
        same_server = (url.scheme, url.netloc) == (home.scheme, home.netloc)
        headers = httpx.Headers(_signed(remote) if same_server else {})
        headers.update(action.header)
        async with client.stream("GET", url, headers=headers, follow_redirects=True) as response:
            if _granted(response, remote) and not await _keep(
                mirror, pointer, response.aiter_bytes()
            ):
                raise Temporary(f"The LFS object {pointer.oid} arrived with another hash or size.")


def _signed(remote: Remote) -> dict[str, str]:
    return {"authorization": remote.authorization} if remote.authorization else {}


def _granted(response: httpx.Response, remote: Remote) -> bool:
    status = response.status_code
    if status in (408, 429) or status >= 500 or (status == 401 and remote.token):
        raise Temporary(f"LFS of {remote.url} answered {status}.")
    return response.is_success


async def _keep(mirror: Mirror, pointer: Pointer, chunks: AsyncIterator[bytes]) -> bool:
    target, digest = stored(mirror, pointer), hashlib.sha256()
    target.parent.mkdir(exist_ok=True)
    async with mirror.scratch() as scratch:
        with (scratch / "object").open("wb") as file:
            async for chunk in chunks:
                digest.update(chunk)
                await asyncio.to_thread(file.write, chunk)
                if file.tell() > pointer.size:
                    return False
            if (digest.hexdigest(), file.tell()) != pointer:
                return False
        (scratch / "object").replace(target)
    return True
