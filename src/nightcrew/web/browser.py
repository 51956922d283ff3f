"""What keeps other sites out of a browser's session: headers, cookies and form tokens."""

import hmac
from dataclasses import dataclass

from starlette.datastructures import FormData, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def with_safe_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if scope["path"].startswith("/static/") and message["status"] < 400:
                    headers["Cache-Control"] = "max-age=31536000"  # each address holds a version
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_guarded)

    return guarded


@dataclass(frozen=True)
class Cookie:
    name: str
    seconds: int
    secure: bool

    @property
    def _key(self) -> str:
        # The prefix stops a neighbour under the same domain from planting one.
        return f"{'__Host-' * self.secure}nightcrew-{self.name}"

    def read(self, request: Request) -> str:
        return request.cookies.get(self._key, "")

    def write(self, response: Response, value: str) -> None:
        response.set_cookie(self._key, value, self.seconds, secure=self.secure, httponly=True)

    def clear(self, response: Response) -> None:
        response.delete_cookie(self._key, secure=self.secure, httponly=True)


def same_secret(given: str, expected: str) -> bool:
    return bool(expected) and hmac.compare_digest(given.encode(), expected.encode())


def form_token(cookie: str) -> str:
    return hmac.digest(cookie.encode(), b"form", "sha256").hex()


async def checked_form(request: Request, cookie: str) -> FormData:
    """The form of a request that changes something, once it is known to come from our own page."""
    if request.method != "POST":
        return FormData()
    form = await request.form(max_files=0)
    if not same_secret(str(form.get("csrf", "")), form_token(cookie)):
        raise HTTPException(403, "This form is out of date. Go back, reload it and try again.")
    return form


def typed(form: FormData) -> dict[str, str]:
    """Each field as the person meant it. Browsers send line ends as CRLF."""
    return {name: str(value).replace("\r\n", "\n").strip() for name, value in form.items()}
