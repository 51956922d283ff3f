"""Making and revoking API tokens."""

from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.responses import Response

from nightcrew.domain.value import Value
from nightcrew.intake.refusal import Refusal
from nightcrew.store.api_tokens import ApiToken
from nightcrew.store.cache import DAY_SECONDS
from nightcrew.web.browser import typed
from nightcrew.web.errors import Denied, explain, parse, status_of
from nightcrew.web.visit import Visit, home_url, page, see

MOST_REPOSITORIES = 25  # each costs requests to GitHub whenever the maker's access is checked
MOST_TOKENS = 50


class _Wish(Value):
    name: str = Field(min_length=1, max_length=60)
    days: int = Field(ge=1, le=366)


async def show(visit: Visit) -> Response:
    return await _page(visit)


async def make(visit: Visit) -> Response:
    viewer, tokens = visit.viewer, visit.site.store.api_tokens
    try:
        wish, repositories = parse(_Wish, typed(visit.form)), _chosen(visit)
        if len(await tokens.made_by(viewer.actor)) >= MOST_TOKENS:
            raise Refusal("name", f"You have {MOST_TOKENS} tokens. Revoke one first.")
    except Refusal as refusal:
        return await _page(visit, error=refusal)
    secret = await tokens.make(viewer.actor, wish.name, repositories, wish.days * DAY_SECONDS)
    return await _page(visit, secret=secret)


async def revoke(visit: Visit) -> Response:
    token_id = visit.request.path_params["id"]
    if all(token.id != token_id for token in await _visible(visit)):
        raise HTTPException(404, "You have no such token.")
    await visit.site.store.api_tokens.revoke(token_id)
    return see("/tokens")


def _chosen(visit: Visit) -> dict[str, str]:
    allowed = {reach.repository.id: reach.repository.name for reach in visit.viewer.workplaces}
    ids = set(map(str, visit.form.getlist("repositories")))
    if not 0 < len(ids) <= MOST_REPOSITORIES:
        raise Refusal("repositories", f"Choose 1 to {MOST_REPOSITORIES} repositories.")
    if not ids <= allowed.keys():
        raise Denied("repositories", "A token covers only repositories where you can start work.")
    return {key: name for key, name in allowed.items() if key in ids}


async def _visible(visit: Visit) -> list[ApiToken]:
    """An operator can revoke anyone's."""
    viewer = visit.viewer
    return await visit.site.store.api_tokens.made_by(None if viewer.operator else viewer.actor)


async def _page(visit: Visit, secret: str = "", error: Refusal | None = None) -> Response:
    return visit.render(
        "tokens.html",
        status_of(error) if error else 200,
        tokens=await _visible(visit),
        secret=secret,
        values=typed(visit.form) if error else {"days": "90"},
        error=error and explain(error),
        home=home_url(visit.request, visit.settings),
    )


routes = [
    page("/tokens", show),
    page("/tokens", make, "POST"),
    page("/tokens/{id}/revoke", revoke, "POST"),
]
