"""What a sandbox may ask for. Plain decisions, with no I/O."""

import re
import zlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_address, ip_network
from urllib.parse import unquote, urlsplit

from nightcrew.sandbox.gateway.messages import Refusal, Request

HTTPS = 443
FETCH_BYTES = 8 << 20  # what git may say about the commits that it wants and has

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]{1,253}?)\.?)(?::([0-9]{1,5}))?")
# The last label starts with a letter, since resolvers read 2130706433 and 0x7f.1 as addresses.
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}")
_FORBIDDEN = [
    ip_network(network)
    for network in (
        *("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3"),
        *("::/96", "fe80::/10", "ff00::/8"),
        # Cloud metadata services that lie outside the link-local ranges.
        *("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::/32", "fd20:ce::254"),
    )
]
_CARRYING_IPV4 = [ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96")]


@dataclass(frozen=True)
class Credential:
    url_prefix: str
    authorization: Callable[[], Awaitable[str]]  # the whole header value, or "" for none

    def serves(self, host: str, port: int) -> bool:
        url = urlsplit(self.url_prefix)
        return (url.scheme, url.hostname, url.port or HTTPS) == ("https", host, port)

    def covers(self, request: Request) -> bool:
        """Whole segments must match. To git, `repo` and `repo.git` are one name."""
        prefix = urlsplit(self.url_prefix).path.rstrip("/").removesuffix(".git")
        return (
            self.serves(request.host, request.port)
            and f"{request.path}/".startswith((f"{prefix}/", f"{prefix}.git/"))
            and _is_plain(request.path)
        )


@dataclass(frozen=True)
class Rules:
    hosts: frozenset[str] | None  # None allows any named host; `*.example.com` its subdomains
    addresses: Sequence[IPv4Network | IPv6Network] = ()
    credentials: Sequence[Credential] = ()

    def allows_host(self, host: str) -> bool:
        return self.hosts is None or any(
            host.endswith(listed[1:]) if listed.startswith("*.") else host == listed
            for listed in map(str.lower, self.hosts)
        )

    def allows_address(self, address: str) -> bool:
        """Private ranges pass, because companies keep their registries there."""
        ip = ip_address(address)
        if any(ip in network for network in _CARRYING_IPV4):
            ip = IPv4Address(ip.packed[-4:])
        listed = any(ip in network for network in self.addresses)
        return listed or not any(ip in network for network in _FORBIDDEN)

    def check_destination(self, host: str, port: int) -> None:
        if port != HTTPS and not any(c.serves(host, port) for c in self.credentials):
            raise Refusal(f"only HTTPS on port {HTTPS} leaves the sandbox.")
        if _NAME.fullmatch(host):
            return
        try:
            ip = ip_address(host)
        except ValueError:
            raise Refusal(f"{host} is not a host name.") from None
        if not any(ip in network for network in self.addresses):
            raise unlisted_address(host)

    def credential_for(self, request: Request) -> Credential | None:
        covering = [credential for credential in self.credentials if credential.covers(request)]
        return max(covering, key=lambda credential: len(credential.url_prefix), default=None)


def unlisted_address(host: str) -> Refusal:
    return Refusal(f"the address of {host} is not in the operator's NIGHTCREW_GATEWAY_ADDRESSES.")


def unlisted_host(host: str) -> Refusal:
    line = f'network: {{allow: ["{host}"]}}'
    return Refusal(f"{host} is blocked. A maintainer can allow it in .github/agent.yml: {line}")


def upload() -> Refusal:
    return Refusal("the sandbox can only read: GET and HEAD without a body, and git's fetch.")


def split_authority(text: str, default_port: int) -> tuple[str, int]:
    if not (match := _AUTHORITY.fullmatch(text.lower())):
        raise Refusal("the request names no valid host.", 400)
    return match[1] or match[2], int(match[3] or default_port)


def is_audit(request: Request) -> bool:
    """npm posts one with every install and does without the answer, so it is nobody's fault."""
    return request.method == "POST" and "/-/npm/v1/security/" in request.path


def body_allowance(request: Request) -> int:
    """The bytes that this request may carry, if it is a read at all."""
    if request.method in ("GET", "HEAD"):
        return 0
    if (
        request.method == "POST"
        and re.fullmatch(r"[^?;]*/git-upload-pack", request.target)
        and request.header("content-type") == "application/x-git-upload-pack-request"
    ):
        return FETCH_BYTES
    raise upload()


def check_fetch(request: Request) -> None:
    """A body must be short lines in git's framing, or the path alone would let uploads out."""
    body, position = request.body, 0
    try:
        if request.header("content-encoding") == "gzip":
            stream = zlib.decompressobj(wbits=31)
            body = stream.decompress(body, FETCH_BYTES)
            if not stream.eof or stream.unused_data:
                raise upload()
        if not re.fullmatch(rb"0000|[0-9a-f]{4}(command=|want )[\n -~\x80-\xff]*+", body):
            raise upload()
        while position < len(body):
            length = max(int(body[position : position + 4], 16), 4)
            position += length
            if length > 1024 or position > len(body):
                raise upload()
    except (ValueError, zlib.error):
        raise upload() from None


def _is_plain(path: str) -> bool:
    """Whether no server could read the path as leaving its folder. npm needs `%2f` to pass."""
    once = unquote(path)
    return not re.search(r"[%\\\x00-\x1f\x7f-\U0010ffff]|/\.\.?(?=[/;?# ]|$)", once)
