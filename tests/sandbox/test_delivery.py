"""Submodules and LFS content are in the working tree, and are no part of a change."""

import hashlib

from tests.support.sandbox import sh


def store_large(repo, content):
    oid = hashlib.sha256(content).hexdigest()
    repo.write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": content})
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


async def test_attachments_follow_the_tree(make_repo, make_workshop):
    library, repo = make_repo({"lib.py": "one\n"}), make_repo(repository_id="attachments")
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.path), "lib")
    pointers = {f"{name}.bin": store_large(repo, f"{name} 1\n".encode()) for name in "abc"}
    start = repo.commit({".gitattributes": "*.bin filter=lfs\n", **pointers})
    shop = await make_workshop(
        repo, lfs=("*.bin",), setup=("test -s lib/lib.py",), refresh=("true",)
    )
    show = "cat lib/lib.py *.bin; git status --short"

    async with shop.open(start) as box:
        assert await sh(box, f"touch a.bin; {show}") == "one\na 1\nb 1\nc 1\n"
        assert (await box.capture()).tree == repo.tree()
        await sh(box, "echo mine > b.bin; rm -r c.bin lib")
        edited = (await box.capture()).tree
    changes = {change.path: change.status for change in await shop.mirror.diff(start, edited)}
    assert changes == {"b.bin": "modified", "c.bin": "deleted", "lib": "deleted"}
    async with shop.open(start, edited) as box:
        assert await sh(box, "cat *.bin; ls") == "a 1\nmine\na.bin\nb.bin\n"
        assert (await box.capture()).tree == edited

    library.commit({"lib.py": "two\n"})
    repo.git("-C", "lib", "pull", "-q")
    later = repo.commit({"a.bin": store_large(repo, b"a 2\n")})
    await repo.mirror()
    async with shop.open(later) as box:
        assert await sh(box, show) == "two\na 2\nb 1\nc 1\n"
        assert (await box.capture()).tree == repo.tree()
