"""Adds a credential to a request, and keeps the answer from carrying it into the sandbox."""

import re
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import quote

from nightcrew.redact import SHORTEST_SECRET
from nightcrew.sandbox.gateway.messages import Refusal, Request, Response, without


class Secret:
    def __init__(self, authorization: str) -> None:
        self._authorization = authorization
        scheme, _, token = authorization.rpartition(" ")
        forms = {authorization, token}
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = b64decode(token).decode().partition(":")
                forms.add(user if password in ("", "x-oauth-basic") else password)
        forms |= {quote(form, safe="") for form in forms}
        long = sorted((f.encode() for f in forms if len(f) >= SHORTEST_SECRET), key=len)
        self._forms = long[::-1] or [authorization.encode()]

    def add_to(self, request: Request) -> Request:
        """Ask for the whole answer, unpacked: a slice of an echo could not be recognised."""
        kept = without(request.headers, "authorization", "accept-encoding", "range", "if-range")
        added = [("authorization", self._authorization), ("accept-encoding", "identity")]
        return replace(request, headers=[*kept, *added])

    def hide_in(self, response: Response) -> Response:
        if any(k == "content-encoding" and v != "identity" for k, v in response.headers):
            raise Refusal("the server compressed an answer that must be checked for secrets.", 502)
        headers = [
            (name, self._mask(value.encode("latin-1")).decode("latin-1"))
            # A session cookie or a renewed token is as good as the credential.
            for name, value in response.headers
            if not re.search(r"cookie|token|authorization|authentication-info", name)
        ]
        body = response.body
        masked = self._mask(body) if isinstance(body, bytes) else self._mask_stream(body)
        return Response(response.status, headers, masked)

    def _mask(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form, b"*" * len(form))  # the stated length stays true
        return data

    async def _mask_stream(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        held, reach = b"", len(self._forms[0])
        async for chunk in chunks:
            data = self._mask(held + chunk)
            held = data[-reach:]  # may be the start of the secret
            yield data[:-reach]
        yield held
