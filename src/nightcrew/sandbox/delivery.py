"""Sends code into a sandbox: history, later commits, submodules and LFS content."""

import tempfile
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason
from nightcrew.repo.mirror import Mirror
from nightcrew.sandbox.containers import Container
from nightcrew.sandbox.engine import Engine
from nightcrew.sandbox.pipe import Pipe
from nightcrew.sandbox.runner.git import PRIVATE
from nightcrew.sandbox.runner.layout import HISTORY
from nightcrew.sandbox.workspace import run_task

MAX_LISTING_BYTES = 32 * 1024 * 1024


async def send_history(
    container: Container, engine: Engine, mirror: Mirror, commit: str, certificate: bytes
) -> None:
    """Give a new sandbox `commit` and its ancestors, before any of the repository's code runs."""
    pipe, shallow = container.pipe, mirror.shallow_commits()
    await _send_pack(
        pipe, "seed", mirror, [commit], certificate=certificate.decode(), shallow=shallow
    )
    copy = f"mkdir -p {HISTORY} && cp -R {PRIVATE}/objects/pack {HISTORY}/"
    status, output = await engine.execute(container.name, ["/bin/sh", "-c", copy], user="0")
    if status:
        detail = "The repository could not be placed in its sandbox."
        raise Halt(Reason.SANDBOX_ERROR, detail, output=output)
    await run_task(pipe, "adopt_history")


async def send_commits(pipe: Pipe, mirror: Mirror, wants: Iterable[str], have: str) -> None:
    await _send_pack(pipe, "receive", mirror, wants, [have], shallow=mirror.shallow_commits())


async def check_out(pipe: Pipe, commit: str, tree: str, attachments: Any) -> None:
    submodules = {submodule.path: submodule.commit for submodule in attachments.submodules}
    lfs = {large.path: large.oid for large in attachments.large_files}
    listing = await run_task(
        pipe, "switch", at_most_bytes=MAX_LISTING_BYTES, tree=tree, submodules=submodules, lfs=lfs
    )
    try:
        needed = TypeAdapter(set[int]).validate_json(listing)
    except ValidationError:
        raise pipe.distrust("gave a malformed reply") from None
    for number, (path, pinned, mirror) in enumerate(attachments.submodules):
        if number in needed:
            shallow = mirror.shallow_commits()
            await _send_pack(
                pipe, "add_submodule", mirror, [pinned], path=path, commit=pinned, shallow=shallow
            )
    for number, large in enumerate(attachments.large_files, len(submodules)):
        if number in needed:
            with large.file.open("rb") as content:
                await run_task(pipe, "add_large_file", content, path=large.path)
    await run_task(pipe, "point", commit=commit, lfs=lfs)


async def _send_pack(
    pipe: Pipe,
    task: str,
    mirror: Mirror,
    wants: Iterable[str],
    haves: Iterable[str] = (),
    /,
    **arguments: object,
) -> None:
    async with mirror.scratch() as folder:
        with tempfile.TemporaryFile(dir=folder) as pack:
            await mirror.pack_into(pack, wants, haves)
            pack.seek(0)
            await run_task(pipe, task, pack, 0, **arguments)
