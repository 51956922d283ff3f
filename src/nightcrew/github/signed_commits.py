"""Commits that GitHub writes, and therefore signs, for branches that demand signatures."""

import base64
from collections.abc import Sequence
from urllib.parse import quote

from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason
from nightcrew.github.client import Client
from nightcrew.github.errors import GitHubError
from nightcrew.repo.mirror import Change, Mirror, PushRejected
from nightcrew.repo.objects import SUBMODULE
from nightcrew.repo.remote import Rejection

INLINE_BYTES = 2**20  # text that travels inside the tree's request saves a paced write a file
MAX_UPLOADS = 100

Entry = dict[str, str | None]


class SignedCommits:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def create(self, mirror: Mirror, tree: str, parents: Sequence[str], message: str) -> str:
        """Rebuild `tree` on GitHub and commit it. The parents must be there already."""
        rebuilt = await mirror.tree_of(parents[0])
        if entries := await self._entries(mirror, tree, parents):
            fields = {"base_tree": rebuilt, "tree": entries}
            rebuilt = (await self._client.write("POST", "git/trees", fields))["sha"]
        if rebuilt != tree:
            raise _refused("GitHub built a tree that differs from the verified one")
        # GitHub signs only when no author or committer is named.
        commit = {"message": message, "tree": tree, "parents": list(parents)}
        return str((await self._client.write("POST", "git/commits", commit))["sha"])

    async def push(self, commit: str, branch: str) -> None:
        """Fast-forward the branch, or create it. Raises `PushRejected`, as a git push does."""
        try:
            await self._move(commit, branch)
        except GitHubError as error:
            moved = error.says("fast forward") or error.says("already exists")
            kind: Rejection = "moved" if moved else "denied" if error.status == 403 else "rules"
            raise PushRejected(kind, error.message) from None

    async def _move(self, commit: str, branch: str) -> None:
        try:
            await self._client.write("PATCH", f"git/refs/heads/{quote(branch)}", {"sha": commit})
        except GitHubError as error:
            if not (error.missing or error.says("does not exist")):
                raise
            ref = {"ref": f"refs/heads/{branch}", "sha": commit}
            await self._client.write("POST", "git/refs", ref)

    async def _entries(self, mirror: Mirror, tree: str, parents: Sequence[str]) -> list[Entry]:
        changes = await mirror.diff(parents[0], tree)
        if any("\udc80" <= c <= "\udcff" for x in changes for c in x.path + (x.old_path or "")):
            raise _refused("GitHub's API cannot name a file whose name is not UTF-8")
        kept = {change.path: change for change in changes if change.status != "deleted"}
        gone = {c.old_path or c.path for c in changes if c.status in ("deleted", "renamed")}
        entries: list[Entry] = [
            {"path": path, "mode": "100644", "type": "blob", "sha": None}
            for path in sorted(gone - kept.keys())
        ]
        # What a merge takes unchanged from its other parent, GitHub has already.
        known = {c.oid for other in parents[1:] for c in await mirror.diff(parents[0], other)}
        new = [c for c in kept.values() if c.oid not in known and c.mode != SUBMODULE]
        inline = await self._send_contents(mirror, tree, new)
        for path, change in kept.items():
            kind = "commit" if change.mode == SUBMODULE else "blob"
            source = {"content": inline[path]} if path in inline else {"sha": change.oid}
            entries.append({"path": path, "mode": change.mode, "type": kind, **source})
        return entries

    async def _send_contents(self, mirror: Mirror, tree: str, new: list[Change]) -> dict[str, str]:
        """Upload what cannot go inline, and return the rest by path."""
        inline, uploads, room = {}, [], INLINE_BYTES
        for path, data in (await mirror.read_many(tree, [change.path for change in new])).items():
            text = data.decode(errors="replace")
            if 0 < len(data) <= room and b"\0" not in data and text.encode() == data:
                inline[path], room = text, room - len(data)
            else:
                uploads.append(data)
        if len(uploads) > MAX_UPLOADS:
            raise _refused(
                f"it would take more than {MAX_UPLOADS} uploads of large or binary files"
            )
        for data in uploads:
            blob = {"content": base64.b64encode(data).decode(), "encoding": "base64"}
            await self._client.write("POST", "git/blobs", blob)
        return inline


def _refused(why: str) -> Halt:
    return Halt(Reason.PUSH_REFUSED, f"The signed commit was not made: {why}.")
