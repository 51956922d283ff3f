"""One request to the dashboard, from a person who has signed in."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from nightcrew.github.sign_in import SignedIn
from nightcrew.settings import Settings
from nightcrew.web.browser import Cookie, checked_form, form_token
from nightcrew.web.rendering import link, render
from nightcrew.web.site import Call, site_of

SESSION_SECONDS = 8 * 60 * 60  # as long as GitHub's token lasts


@dataclass(frozen=True)
class Visit(Call):
    account: SignedIn
    form: FormData
    cookie: str

    def render(self, template: str, status: int = 200, /, **values: object) -> Response:
        values |= self.request.state.frame
        return render(template, status, github=self.settings.github_web_url, **values)

    def require_operator(self) -> None:
        if not self.viewer.operator:
            raise HTTPException(403, "This is for the people named in NIGHTCREW_OPERATORS.")


def page(path: str, show: Callable[[Visit], Awaitable[Response]], method: str = "GET") -> Route:
    """A route that needs a session and, for a POST, the token of that session's forms."""

    async def endpoint(request: Request) -> Response:
        site = site_of(request)
        settings = await site.store.settings.current()
        cookie = session_cookie(request, settings).read(request)
        person = await site.access.of_session(cookie, settings) if cookie else None
        if person is None:
            return _ask_to_sign_in(request, settings)
        # An error page needs this too: a "not found" may only mean the wrong account.
        request.state.frame = {"viewer": person[0], "csrf": form_token(cookie)}
        form = await checked_form(request, cookie)
        return await show(Visit(request, site, settings, *person, form, cookie))

    return Route(path, endpoint, methods=[method])


def see(url: str) -> Response:
    return RedirectResponse(url, 303)


def home_url(request: Request, settings: Settings) -> str:
    """Where the dashboard lives: GitHub sends people back to this one address."""
    return settings.public_url or str(request.base_url).rstrip("/")


def session_cookie(request: Request, settings: Settings) -> Cookie:
    return Cookie("session", SESSION_SECONDS, home_url(request, settings).startswith("https"))


def _ask_to_sign_in(request: Request, settings: Settings) -> Response:
    here = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    login = link(f"{home_url(request, settings)}/login", next=request.method == "GET" and here)
    return render("sign_in.html", 401, login=login, registered=bool(settings.github_app_id))
