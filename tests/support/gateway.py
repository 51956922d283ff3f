"""A mock HTTPS server on loopback, and a gateway that finds every example.com name there.

origin.pages["/file"] = b"content"     # or (status, headers, body), or a function of the handler
Gateway(authority, Rules(hosts, LOOPBACK), upstream)
origin.seen                            # the requests that arrived
"""

import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network
from typing import NamedTuple

import pytest

LOOPBACK = (ip_network("127.0.0.1/32"),)


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes
    client: tuple


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(
            Seen(self.command, self.path, headers, self.body, self.client_address)
        )
        page = self.server.pages.get(self.path.partition("?")[0], self.server.otherwise)
        if callable(page) and (page := page(self)) is None:
            return
        status, headers, body = (200, {}, page) if isinstance(page, bytes) else page
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class Origin(ThreadingHTTPServer):
    """Speaks HTTPS as any example.com name if it has an authority, and plain HTTP if not."""

    request_queue_size = 128

    def __init__(self, authority=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.seen, self.otherwise = {}, [], (404, {}, b"")
        self.url = f"http://127.0.0.1:{self.server_port}"
        if authority:
            self.trust = ssl.create_default_context(cadata=authority.certificate_pem.decode())
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

            def choose(connection, name, _):
                known = name and name.endswith("example.com")
                connection.context = authority.context_for(name if known else "example.com")

            context.sni_callback = choose
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    async def resolve(self, host, port):
        if not host.endswith(("example.com", "example.org")):
            raise socket.gaierror(host)
        return [self.server_address]


@pytest.fixture
def authority(tmp_path):
    from nightcrew.sandbox.gateway.authority import Authority

    return Authority.load(tmp_path / "authority")


@pytest.fixture
def origin(tmp_path):
    from nightcrew.sandbox.gateway.authority import Authority

    with Origin(Authority.load(tmp_path / "origin-authority")) as server:
        yield server


@pytest.fixture
async def upstream(origin, monkeypatch):
    from nightcrew.sandbox.gateway.upstream import Upstream

    monkeypatch.setenv("no_proxy", "example.com,example.org")
    async with Upstream(origin.resolve, origin.trust) as connections:
        yield connections
