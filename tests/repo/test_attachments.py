import asyncio
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightcrew.domain.errors import Halt, Temporary
from nightcrew.repo.addresses import web_address
from nightcrew.repo.attachments import gather
from nightcrew.repo.mirror import Remote
from tests.support.gateway import Origin

HOME = "https://git.example.com/acme"
APP = f"{HOME}/app.git"
CONTENT = b"the weights" * 1000
OID = hashlib.sha256(CONTENT).hexdigest()


class Grants(dict):
    """Remotes by address, and the addresses that were asked for."""

    def __init__(self, remotes=()):
        super().__init__(remotes)
        self.asked = []

    async def gather(self, repo, lfs=(), origin=APP):
        async def remote_for(url):
            self.asked.append(url)
            return self.get(url)

        mirror = await repo.mirror()
        return await gather(mirror, repo.head, lfs=lfs, origin=origin, remote_for=remote_for)


def link(repo, path, url, commit, more=""):
    with (repo.path / ".gitmodules").open("a") as file:
        file.write(f'[submodule "{path}.x"]\npath = {path}\nurl = {url}\n{more}\n')
    repo.git("add", ".gitmodules")
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    repo.git("commit", "--quiet", "--message", "Link")


def pointer(oid=OID, size=None):
    size = size or len(CONTENT)
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n"


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("../lib.git", f"{HOME}/lib"),
        ("../../other/lib/", "https://git.example.com/other/lib"),
        ("git@git.example.com:acme/lib.git", f"{HOME}/lib"),
        ("ssh://git@Git.Example.com:2222/acme/lib", f"{HOME}/lib"),
        ("http://me:password@git.example.com/acme/lib", f"{HOME}/lib"),
        ("git://example.org/lib.git", "https://example.org/lib"),
        ("https://git.example.com@example.org/lib", "https://example.org/lib"),
        *((url, None) for url in ("/srv/lib", "file:///srv/lib", "lib", "ext::sh -c x", "-u x")),
        *((f"{HOME}/{path}", None) for path in ("lib/../secret", "lib/%2e%2e/x", "lib?x", "a#b")),
    ],
)
def test_addresses(url, address):
    assert web_address(url, APP) == address


@given(st.lists(st.sampled_from(["../", "./", "/", "a", ":", "@", "[", "file://", "https://"])))
def test_no_url_becomes_a_local_path(pieces):
    for parent in (APP, "/home/maintainer/app"):
        address = web_address("".join(pieces), parent)
        assert address is None or (address.startswith("https://") and "/../" not in address)


async def test_submodules_come_recursively_and_only_by_grant(make_repo):
    app, lib, deep, secret = (make_repo({"name": name}) for name in ("app", "lib", "deep", "no"))
    link(lib, "deep", "git@git.example.com:acme/deep.git", pinned := deep.head)
    deep.commit({"name": "later"})
    link(app, "vendor/lib", "../lib.git", lib.head)
    link(app, "ungranted", "../secret", secret.head)
    link(app, "local", secret.path, secret.head)
    link(app, "gone", "../deep", "1" * 40)
    link(app, "optional", "../optional", secret.head, "update = none")
    grants = Grants({f"{HOME}/lib": lib.remote, f"{HOME}/deep": deep.remote})

    found = await grants.gather(app)

    assert [(s.path, s.commit) for s in found.submodules] == [
        ("vendor/lib", lib.head),
        ("vendor/lib/deep", pinned),
    ]
    assert await found.submodules[1].mirror.read(pinned, "name") == b"deep"
    assert [sentence.split()[2] for sentence in found.missing] == ["ungranted", "local", "gone"]
    assert set(grants.asked) == {f"{HOME}/{name}" for name in ("lib", "deep", "secret")}
    assert not await (await app.mirror()).has(lib.head)
    assert (await Grants().gather(app)).submodules == []


async def test_a_local_repository_gives_what_it_has_checked_out(make_repo):
    app, lib = make_repo({"model.bin": pointer()}), make_repo({"name": "lib"})
    app.git("-c", "protocol.file.allow=always", "submodule", "add", str(lib.path), "lib")
    app.commit({f".git/lfs/objects/{OID[:2]}/{OID[2:4]}/{OID}": CONTENT})

    found = await Grants().gather(app, ["*.bin"], origin=str(app.path))

    assert [(s.path, s.commit) for s in found.submodules] == [("lib", lib.head)]
    assert [f.file.read_bytes() for f in found.large_files] == [CONTENT]


@pytest.fixture
def lfs_server(monkeypatch):
    """The batch API on one server, and the content on another."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Origin() as api, Origin() as storage:

        def batch(handler):
            objects = json.loads(handler.body)["objects"]
            download = {"href": f"{storage.url}/{OID}", "header": {"X-Ticket": "1"}}
            for item in objects:
                known = item["oid"] == OID
                item |= {"actions": {"download": download}} if known else {"error": {"code": 404}}
            return json.dumps({"objects": objects}).encode()

        api.pages["/acme/app.git/info/lfs/objects/batch"] = batch
        storage.pages[f"/{OID}"] = CONTENT
        yield api, storage, Grants({f"{HOME}/app": Remote(f"{api.url}/acme/app", "token")})


async def test_lfs_content_is_downloaded_once_and_only_where_asked(make_repo, lfs_server):
    api, storage, grants = lfs_server
    files = {"data/a": pointer(), "data/b": pointer(), "data/plain": "x", "film": pointer("2" * 64)}
    app = make_repo(files)
    assert (await grants.gather(app)).large_files == []

    found, again = await asyncio.gather(*(grants.gather(app, ["data/"]) for _ in range(2)))

    assert found == again
    assert {f.path: f.file.read_bytes() for f in found.large_files} == {
        "data/a": CONTENT,
        "data/b": CONTENT,
    }
    ((asked,), (fetched,)) = api.seen, storage.seen
    assert asked.headers["authorization"].startswith("Basic ")
    assert (fetched.headers["x-ticket"], fetched.headers.get("authorization")) == ("1", None)
    assert "film" in (await grants.gather(app, ["*"])).missing[0]


@pytest.mark.parametrize("page", [CONTENT[::-1], CONTENT * 2, (503, {}, b"")], ids=range(3))
async def test_a_bad_download_is_not_kept(make_repo, lfs_server, page):
    _, storage, grants = lfs_server
    app, storage.pages[f"/{OID}"] = make_repo({"a": pointer()}), page
    with pytest.raises(Temporary):
        await grants.gather(app, ["a"])
    storage.pages[f"/{OID}"] = CONTENT
    assert (await grants.gather(app, ["a"])).large_files[0].file.read_bytes() == CONTENT


async def test_lfsconfig_cannot_name_an_ungranted_server(make_repo, lfs_server):
    api, _, grants = lfs_server
    app = make_repo({"a": pointer(), ".lfsconfig": f"[lfs]\nurl = {api.url}/acme/app.git/info/lfs"})
    assert len((await grants.gather(app, ["a"])).missing) == 1
    assert api.seen == []


async def test_too_much_lfs_content_is_refused_before_any_download(make_repo):
    with pytest.raises(Halt, match="over 10 GB"):
        await Grants().gather(make_repo({"a": pointer(size=1 << 40)}), ["a"])
