"""The gateway and attachments as a real sandbox meets them."""

import hashlib
import secrets

from nightcrew.sandbox.gateway.rules import Credential
from nightcrew.sandbox.sandboxes import Access
from tests.support.gateway import LOOPBACK

GET = "python3 -c 'import sys, urllib.request as r; print(r.urlopen(*sys.argv[1:]).read())'"


async def test_setup_teaches_the_hosts_and_leaves_no_credential(
    make_sandboxes, make_workshop, origin, upstream
):
    token = secrets.token_hex(16)

    async def authorization():
        return f"Bearer {token}"

    origin.otherwise = lambda handler: f"you sent {handler.headers['authorization']}".encode()
    shop = await make_workshop(
        setup=(f"{GET} https://registry.example.com/private/a > ~/answer",),
        using=await make_sandboxes(upstream, gateway_addresses=LOOPBACK),
        access=Access([Credential("https://registry.example.com/private", authorization)]),
    )
    async with shop.open(shop.repo.head) as box:

        async def run(command):
            return (await box.run(command, timeout_seconds=60)).output

        # The brackets keep the pattern from finding itself among the processes.
        search = f"grep -rlsa '[{token[0]}]{token[1:]}' ~ /tmp /workspace /proc/*/environ"
        assert not await run(search)
        assert "you sent ******" in await run("cat ~/answer")
        assert "you sent None" in await run(f"{GET} https://registry.example.com/public")
        assert "agent.yml" in await run(f"{GET} https://other.example.com/")

    assert [seen.headers.get("authorization") for seen in origin.seen] == [f"Bearer {token}", None]
    assert shop.blocked_hosts == {"other.example.com": 1}


async def test_submodules_and_lfs_content_arrive_and_are_no_change(make_repo, make_workshop):
    oid = hashlib.sha256(b"weights").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 7\n"
    app, lib = make_repo({"model.bin": pointer}), make_repo({"name": "lib"})
    app.git("-c", "protocol.file.allow=always", "submodule", "add", str(lib.path), "lib")
    app.commit({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": "weights"})

    shop = await make_workshop(app, lfs=("*.bin",))
    async with shop.open(app.head) as box:
        assert [await box.read(path) for path in ("lib/name", "model.bin")] == [b"lib", b"weights"]
        assert (await box.capture()).tree == app.tree()
