"""Registering the App through GitHub's manifest flow."""

import ipaddress
import secrets
from functools import cache
from typing import Any, cast
from urllib.parse import quote, urlencode, urlsplit

from nightcrew.github.client import Client, parse
from nightcrew.github.models import Model
from nightcrew.github.quota import Quota
from nightcrew.github.transport import Transport
from nightcrew.repo.document import read_yaml
from nightcrew.shipped_files import shipped

LONGEST_NAME = 34
_LOCAL_ENDINGS = (".localhost", ".local", ".internal", ".lan", ".home.arpa")


class _Credentials(Model):
    id: int
    pem: str
    client_id: str
    client_secret: str
    webhook_secret: str = ""


@cache
def shipped_manifest() -> dict[str, Any]:
    written = cast(dict[str, Any], read_yaml(shipped("app.yml").read_bytes()).data)
    return written | {"public": written["public"] == "true"}


def manifest(public_url: str, organization: str, **addresses: object) -> dict[str, Any]:
    # Names are unique across GitHub. The person can still change this one there.
    name = f"{shipped_manifest()['name']} {organization or secrets.token_hex(2)}"
    return shipped_manifest() | {
        "name": name[:LONGEST_NAME],
        "url": public_url,
        "hook_attributes": {"url": f"{public_url}/webhook"},
        **addresses,
    }


def registration_url(web_url: str, organization: str, state: str) -> str:
    owner = f"/organizations/{quote(organization)}" if organization else ""
    return f"{web_url}{owner}/settings/apps/new?{urlencode({'state': state})}"


def is_hosted(web_url: str) -> bool:
    """Whether GitHub runs this site, as opposed to a company on its own network."""
    host = urlsplit(web_url).hostname or ""
    return host == "github.com" or host.endswith(".ghe.com")


def api_url_of(web_url: str) -> str:
    if is_hosted(web_url):
        return f"https://api.{urlsplit(web_url).hostname}"
    return f"{web_url}/api/v3"


def can_reach(web_url: str, public_url: str) -> bool:
    """Whether that GitHub could deliver webhooks there, as far as the address alone tells."""
    host = (urlsplit(public_url).hostname or "").rstrip(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        private = "." not in host or host.endswith(_LOCAL_ENDINGS)
        own_machine = f".{host}".endswith(".localhost")
    else:
        private, own_machine = not address.is_global, address.is_loopback or address.is_unspecified
    return not (own_machine or (private and is_hosted(web_url)))


async def convert(api_url: str, code: str) -> dict[str, str]:
    """Trade the code that GitHub sent back for the new App's credentials, named as settings."""

    async def nobody(_refused: str | None) -> None:
        return None

    transport = Transport(api_url)
    await transport.open()
    try:
        path = f"/app-manifests/{quote(code, safe='')}/conversions"
        app = parse(_Credentials, await Client(transport, nobody, Quota(0)).write("POST", path))
    finally:
        await transport.close()
    return {
        "github_app_id": str(app.id),
        "github_private_key": app.pem,
        "github_client_id": app.client_id,
        "github_client_secret": app.client_secret,
        "github_webhook_secret": app.webhook_secret,
    }
