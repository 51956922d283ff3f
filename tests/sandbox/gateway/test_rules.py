"""The rules as plain functions: nothing here opens a socket."""

import gzip
import posixpath
from ipaddress import ip_network
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightcrew.sandbox.gateway.messages import Refusal, Request
from nightcrew.sandbox.gateway.rules import Credential, Rules, check_fetch, split_authority

HOST = "git.example.com"
ANY = Rules(None)


def credential(prefix):
    async def authorization():
        return prefix

    return Credential(prefix, authorization)


def get(target, host=HOST, port=443):
    return Request("GET", host, port, target)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "0.0.0.0", "169.254.169.254", "224.0.0.1", "100.100.100.200"),
        *("::1", "::", "fe80::1", "fe80::1%eth0", "fd00:ec2::254", "::127.0.0.1"),
        *("::ffff:127.0.0.1", "::ffff:169.254.169.254", "64:ff9b::7f00:1"),
    ],
)
def test_the_workers_own_addresses_are_refused(address):
    assert not ANY.allows_address(address)


@pytest.mark.parametrize("address", ["10.1.2.3", "192.168.0.9", "203.0.113.7", "fd12::1"])
def test_private_and_public_addresses_pass(address):
    assert ANY.allows_address(address)


def test_the_operator_can_list_addresses():
    rules = Rules(None, [ip_network("127.0.0.1/32")])
    rules.check_destination("127.0.0.1", 443)
    assert rules.allows_address("::ffff:127.0.0.1")
    assert not rules.allows_address("127.0.0.2")


@pytest.mark.parametrize(
    "target",
    [
        *("10.0.0.1:443", "[2001:db8::1]:443", "2130706433:443", "0x7f.1:443", "127.1:443"),
        *("example.com:22", "example.com:80", "a..b:443", "me@example.com:443", ":443"),
    ],
)
def test_only_names_on_port_443_are_destinations(target):
    with pytest.raises(Refusal):
        ANY.check_destination(*split_authority(target, 443))


def test_a_registry_of_the_operators_may_have_another_port():
    rules = Rules(None, credentials=[credential(f"https://{HOST}:8443/npm")])
    rules.check_destination(HOST, 8443)
    with pytest.raises(Refusal):
        rules.check_destination("other.example.com", 8443)


def test_wildcards_match_subdomains_only():
    rules = Rules(frozenset({"*.example.com", "Files.Example.org"}))
    hosts = ["a.example.com", "a.b.example.com", "example.com", "badexample.com"]
    assert [rules.allows_host(host) for host in hosts] == [True, True, False, False]
    assert rules.allows_host(split_authority("FILES.example.org.:443", 443)[0])


@pytest.mark.parametrize(
    "path", ["", "/", ".git/info/refs?service=x", "?go-get=1", "/@scope%2fname", "/a..b/c%2Bd"]
)
def test_a_credential_covers_its_path(path):
    assert credential(f"https://{HOST}/acme/repo").covers(get(f"/acme/repo{path}"))


@pytest.mark.parametrize(
    "path",
    [
        *("-secret/x", ".gitx/y", "/../secret", "/%2e%2E/secret", "/..%2fsecret", "/%252e%252e/x"),
        *("/..;/secret", "/..\\secret", "/%5c..", "/..", "/%c0%ae%c0%ae/x", "/..%00/x", "%2fx"),
    ],
)
def test_a_credential_covers_nothing_beside_its_path(path):
    assert not credential(f"https://{HOST}/acme/repo").covers(get(f"/acme/repo{path}"))


def test_the_closest_credential_of_that_very_server_is_chosen():
    wide, narrow = credential(f"https://{HOST}"), credential(f"https://{HOST}/team/")
    rules = Rules(None, credentials=[wide, narrow])
    assert rules.credential_for(get("/team/x")) is narrow
    assert rules.credential_for(get("/other")) is wide
    assert rules.credential_for(get("/", host=f"{HOST}.example.org")) is None
    assert rules.credential_for(get("/", port=8443)) is None


@given(st.lists(st.sampled_from(["/", ".", "..", "%2e", "%2f", "%25", "2e", "a", ";"]), max_size=8))
def test_a_covered_path_stays_inside_however_it_is_decoded(pieces):
    path = "/repo/" + "".join(pieces)
    inside = f"{posixpath.normpath(unquote(unquote(path)))}/".startswith("/repo/")
    assert inside or not credential(f"https://{HOST}/repo").covers(get(path))


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b"the source code", []),
        (b"0032want " + b"x" * 5000, []),
        (b"ffffwant " + b"x" * 65526, []),
        (gzip.compress(b"0000") + b"the source code", [("content-encoding", "gzip")]),
        (gzip.compress(b"0009want " + b"0000" * (3 << 20)), [("content-encoding", "gzip")]),
    ],
    ids=["text", "unframed", "long line", "after gzip", "bomb"],
)
def test_an_upload_cannot_pose_as_a_fetch(body, headers):
    with pytest.raises(Refusal, match="only read"):
        check_fetch(Request("POST", HOST, 443, "/r/git-upload-pack", headers, body))
