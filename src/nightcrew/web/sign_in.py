"""Signing in with GitHub, and out again."""

import secrets
from urllib.parse import parse_qsl, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nightcrew.github.sign_in import SignedIn, authorize_url, exchange
from nightcrew.settings import Settings
from nightcrew.store.sessions import Session
from nightcrew.web.browser import Cookie, same_secret
from nightcrew.web.site import site_of
from nightcrew.web.visit import SESSION_SECONDS, Visit, home_url, page, see, session_cookie

CALLBACK = "/login/callback"
ATTEMPT_SECONDS = 600
LONGEST_NEXT = 1000  # so that the cookie fits


async def begin(request: Request) -> Response:
    settings = await site_of(request).store.settings.current()
    settings.require("github_client_id", "github_client_secret")
    state, verifier = secrets.token_urlsafe(), secrets.token_urlsafe()
    wanted = request.query_params.get("next", "")
    then = wanted if wanted.startswith("/") and len(wanted) <= LONGEST_NEXT else "/"
    response = see(authorize_url(settings, home_url(request, settings) + CALLBACK, state, verifier))
    attempt = urlencode({"state": state, "verifier": verifier, "next": then})
    _attempt_cookie(request, settings).write(response, attempt)
    return response


async def finish(request: Request) -> Response:
    site, query = site_of(request), request.query_params
    settings = await site.store.settings.current()
    settings.require("github_client_id", "github_client_secret")
    cookie, home = _attempt_cookie(request, settings), home_url(request, settings)
    attempt = dict(parse_qsl(cookie.read(request)))
    if not same_secret(query.get("state", ""), attempt.get("state", "")):
        raise HTTPException(400, "This sign-in has expired, or began in another browser.")
    if "code" not in query:
        raise HTTPException(403, "The sign-in was cancelled or refused on GitHub.")
    app, verifier = await site.github(), attempt.get("verifier", "")
    token = await exchange(app, settings, home + CALLBACK, query["code"], verifier)
    session = Session(await SignedIn(app, token).actor(), token)
    secret = await site.store.sessions.begin(session, SESSION_SECONDS)
    response = see(home + attempt.get("next", "/"))  # behind our own host, any path stays ours
    session_cookie(request, settings).write(response, secret)
    cookie.clear(response)
    return response


async def sign_out(visit: Visit) -> Response:
    await visit.site.store.sessions.end(visit.cookie)
    response = see("/")
    session_cookie(visit.request, visit.settings).clear(response)
    return response


def _attempt_cookie(request: Request, settings: Settings) -> Cookie:
    return Cookie("sign-in", ATTEMPT_SECONDS, session_cookie(request, settings).secure)


routes = [Route("/login", begin), Route(CALLBACK, finish), page("/logout", sign_out, "POST")]
