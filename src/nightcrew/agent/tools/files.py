"""The tools that read and change files. The sandbox refuses paths outside its two folders."""

import asyncio
import posixpath
from shlex import quote
from typing import ClassVar

from pydantic import Field

from nightcrew.agent.tools import patches
from nightcrew.agent.tools.result import Mistake, Result
from nightcrew.agent.tools.text import Document, edit
from nightcrew.agent.tools.tool import QUICK_SECONDS, Tool
from nightcrew.redact import redact
from nightcrew.sandbox.workspace import FileRefused, Workspace

LARGEST_FILE_BYTES = 8_000_000
PAGE_LINES = 400
PAGE_CHARACTERS = 30_000
LINE_CHARACTERS = 2000


class ReadFile(Tool):
    """Read a text file, 400 lines at a time unless you give a limit."""

    name: ClassVar = "read_file"
    path: str
    offset: int = Field(1, ge=0, description="First line, from 1")
    limit: int = Field(PAGE_LINES, gt=0)

    async def run(self, box: Workspace) -> Result:
        data = await box.read(self.path, LARGEST_FILE_BYTES)
        if b"\0" in data[:8000]:
            raise Mistake(f"{self.path} is binary ({len(data):,} bytes). Use run_command.")
        return Result(await asyncio.to_thread(self._page, data), mentions=self.path)

    def _page(self, data: bytes) -> str:
        if not data:
            return "[The file is empty.]"
        lines = redact(Document(data).shown).removesuffix("\n").split("\n")
        first = max(1, self.offset)
        if first > len(lines):
            raise Mistake(f"{self.path} has only {len(lines)} lines.")
        page, room = [], PAGE_CHARACTERS
        for line in lines[first - 1 : first - 1 + self.limit]:
            shown = line if len(line) <= LINE_CHARACTERS else f"{line[:LINE_CHARACTERS]} [cut]"
            if (room := room - len(shown) - 1) < 0:
                break
            page.append(shown)
        if len(page) < len(lines):
            page.append(f"[Lines {first}-{first + len(page) - 1} of {len(lines)}.]")
        return "\n".join(page) or "\n"


class WriteFile(Tool):
    """Create a file, or replace all of it."""

    name: ClassVar = "write_file"
    changes: ClassVar = True
    path: str
    content: str

    async def run(self, box: Workspace) -> Result:
        data = self.content.encode()
        if before := await _read_if_there(box, self.path):
            document = Document(before)
            data = await asyncio.to_thread(lambda: document.encode(document.take(self.content)))
        await box.write(self.path, data)
        return Result(f"Wrote {self.path}.", mentions=self.path)


class EditFile(Tool):
    """Replace `old`, which must occur once in the file, with `new`."""

    name: ClassVar = "edit_file"
    changes: ClassVar = True
    path: str
    old: str
    new: str

    async def run(self, box: Workspace) -> Result:
        data = await box.read(self.path, LARGEST_FILE_BYTES)
        await box.write(self.path, await asyncio.to_thread(self._edited, data))
        return Result(f"Edited {self.path}.", mentions=self.path)

    def _edited(self, data: bytes) -> bytes:
        document = Document(data)
        return document.encode(edit(document.text, *map(document.take, (self.old, self.new))))


class ApplyPatch(Tool):
    """Apply a unified diff or a `*** Begin Patch` text to one or more files, all or nothing."""

    name: ClassVar = "apply_patch"
    changes: ClassVar = True
    patch: str

    async def run(self, box: Workspace) -> Result:
        files = patches.parse(self.patch)
        before: dict[str, bytes | None] = {}
        for file in files:
            file.source, file.target = (p and _relative(p) for p in (file.source, file.target))
            for path in filter(None, (file.source, file.target)):
                before[path] = await _read_if_there(box, path)
        after = await asyncio.to_thread(_patched, files, before)
        modes = [command for file in files if (command := _mode_change(file))]
        # Removals come last, so that a moved file can pass on its mode.
        await _write_all(box, {p: data for p, data in after.items() if data is not None}, before)
        if modes:
            await box.run("; ".join(modes), timeout_seconds=QUICK_SECONDS)
        for path in after:
            if after[path] is None and before[path] is not None:
                await box.remove(path)
        return Result(f"Patched {', '.join(after)}.", mentions=" ".join(after))


def _relative(path: str) -> str:
    return posixpath.normpath(path).removeprefix("/workspace/")


async def _read_if_there(box: Workspace, path: str) -> bytes | None:
    try:
        return await box.read(path, LARGEST_FILE_BYTES)
    except FileRefused as refusal:
        if str(refusal).endswith("does not exist."):
            return None
        raise


def _patched(
    files: list[patches.FilePatch], before: dict[str, bytes | None]
) -> dict[str, bytes | None]:
    after = dict(before)
    for file in files:
        data = after[file.source] if file.source else b""
        try:
            if data is None:
                raise Mistake("It does not exist.")
            if file.target and file.target != file.source and after[file.target] is not None:
                raise Mistake(f"{file.target} exists already.")
            if file.source:
                after[file.source] = None
            if file.target:
                document = Document(data)
                after[file.target] = document.encode(patches.apply(document, file.hunks))
        except Mistake as mistake:
            raise Mistake(f"Nothing was changed. {file.source or file.target}: {mistake}") from None
    return after


def _mode_change(file: patches.FilePatch) -> str | None:
    if file.target is None:
        return None
    if file.executable is not None:
        return f"chmod {'+' if file.executable else '-'}x -- {quote(file.target)}"
    if file.source and file.source != file.target:
        return f"[ -x {quote(file.source)} ] && chmod +x -- {quote(file.target)}"
    return None


async def _write_all(box: Workspace, new: dict[str, bytes], old: dict[str, bytes | None]) -> None:
    written: list[str] = []
    try:
        for path, data in new.items():
            await box.write(path, data)
            written.append(path)
    except FileRefused as refusal:
        for path in written:
            await (box.remove(path) if (was := old[path]) is None else box.write(path, was))
        raise Mistake(f"Nothing was changed. {refusal}") from None
