import hashlib

import pytest

from nightcrew.domain.errors import Halt
from nightcrew.domain.states import Reason
from nightcrew.sandbox.gateway.messages import Response
from nightcrew.sandbox.gateway.rules import Credential
from nightcrew.sandbox.sandboxes import Access
from nightcrew.sandbox.workspace import BLOCKED_ATTEMPTS
from tests.support.gateway import LOOPBACK
from tests.support.sandbox import sh

TOKEN = "registry-" + "secret-4f1c9b"
GET = "curl --silent --show-error --fail-with-body"


async def authorization():
    return f"Bearer {TOKEN}"


@pytest.fixture
async def shop(make_workshop, make_sandboxes, upstream, origin):
    origin.pages["/private/package"] = b"private package"
    origin.otherwise = b"hello"
    return await make_workshop(
        using=await make_sandboxes(upstream, gateway_addresses=LOOPBACK),
        access=Access([Credential("https://registry.example.com/private", authorization)]),
        setup=(f"{GET} -v https://registry.example.com/private/package > ~/package 2> ~/log",),
        allowed_hosts=("docs.example.com",),
    )


async def test_a_job_reaches_what_setup_reached_and_what_is_allowed(shop, origin):
    fetch = "import urllib.request as u; print(u.urlopen('https://docs.example.com').read())"
    async with shop.open(shop.repo.head) as box:
        assert await sh(box, f"{GET} https://registry.example.com/other") == "hello"
        assert await sh(box, f'python -c "{fetch}"') == "b'hello'\n"
        blocked = await box.run(f"{GET} https://else.example.com", timeout_seconds=30)
        upload = await box.run(f"{GET} -d x https://docs.example.com", timeout_seconds=30)
    assert "else.example.com is blocked" in blocked.output
    assert "can only read" in upload.output
    assert {seen.method for seen in origin.seen} == {"GET"}
    assert shop.blocked_hosts == {"else.example.com": 1}
    assert shop.network_bytes > 0


async def test_a_credential_is_in_neither_the_sandbox_nor_its_snapshot(shop, origin, make_workshop):
    async with shop.open(shop.repo.head) as box:
        await sh(box, f"{GET} https://registry.example.com/private/package")
        assert origin.seen[-1].headers["authorization"] == f"Bearer {TOKEN}"
        assert await sh(box, "cat ~/package") == "private package"
        everything = (
            "env; cat /proc/[0-9]*/{environ,cmdline}; grep -ra '' ~ /tmp /var/tmp /workspace"
        )
        found = await box.run(everything, timeout_seconds=60, keep_bytes=10**7)
    assert not found.omitted_bytes
    assert TOKEN not in found.output


async def test_a_job_without_the_credential_does_not_get_the_snapshot(
    shop, make_workshop, make_sandboxes, upstream, origin
):
    origin.pages["/private/package"] = (401, {}, b"")
    sandboxes = await make_sandboxes(upstream, gateway_addresses=LOOPBACK)
    with pytest.raises(Halt) as halt:
        await make_workshop(shop.repo, shop.environment, using=sandboxes)
    assert halt.value.reason is Reason.SETUP_FAILED


async def test_downloads_arrive_whole_and_a_slow_one_holds_up_nothing(shop, origin):
    origin.pages["/big"] = big = bytes(range(256)) * 12_000
    digest = hashlib.sha256(big).hexdigest()
    url = "https://docs.example.com/big"
    async with shop.open(shop.repo.head) as box:
        await sh(box, f"({GET} {url} | sleep 600) &")
        await sh(box, f"{GET} {url} 2>&1 | head -c 1")
        sums = await sh(box, f"for n in {{1..6}}; do {GET} {url} | sha256sum & done; wait")
    assert sums == f"{digest}  -\n" * 6


async def test_a_route_is_answered_in_the_worker(box):
    async def measure(request):
        return Response(200, [], str(len(request.body)).encode())

    box.gateway.route("model.example.com", measure)
    post = f"head -c 1000000 /dev/zero | {GET} --data-binary @- http://model.example.com/v1"
    assert await sh(box, post) == "1000000"


async def test_an_agent_that_keeps_trying_blocked_hosts_is_stopped(box):
    await box.write("telemetry", f"{GET} https://quiet.example.com &> /dev/null".encode())
    for _ in range(BLOCKED_ATTEMPTS):
        await box.run("bash telemetry", timeout_seconds=30)
    for _ in range(BLOCKED_ATTEMPTS - 1):
        await box.run(f"{GET} https://wanted.example.com", timeout_seconds=30)
    with pytest.raises(Halt) as halt:
        await box.run(f"{GET} https://wanted.example.com", timeout_seconds=30)
    assert halt.value.reason is Reason.BLOCKED_HOST
    assert '"wanted.example.com"' in halt.value.config
