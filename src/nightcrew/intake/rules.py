"""What the operator allows. The same rules hold however a request arrives."""

from collections.abc import Mapping

from nightcrew.domain.limits import Limits
from nightcrew.github.app import GitHubApp
from nightcrew.github.markdown import code
from nightcrew.github.repository import RepositoryApi
from nightcrew.intake.refusal import Refusal
from nightcrew.settings import Settings


async def account_allowed(github: GitHubApp, settings: Settings, account: str) -> bool:
    """Anyone can install a public App, and would then spend the operator's money."""
    if settings.allowed_accounts:
        return account.lower() in map(str.lower, settings.allowed_accounts)
    for refresh in (False, True):  # the owner may have been renamed
        if (await github.info(refresh=refresh)).owner.name.lower() == account.lower():
            return True
    return False


def allowed_model(settings: Settings, model: str | None, provider: str | None = None) -> str | None:
    """The full name of the model asked for. Either half is enough where it leaves no doubt."""
    if not (model or provider):
        return None
    models = settings.allowed_models
    if provider and not (models := tuple(m for m in models if m.startswith(f"{provider}:"))):
        providers = dict.fromkeys(name.partition(":")[0] for name in settings.allowed_models)
        raise Refusal("provider", _not_among(provider, tuple(providers)))
    for name in models:
        if model in (None, name, name.partition(":")[2]):
            return name
    raise Refusal("model", _not_among(model or "", models))


def check_limits(settings: Settings, limits: Mapping[str, float]) -> None:
    for name, ceiling in Limits.model_validate(limits).beyond(settings.ceilings).items():
        if name in limits:
            asked, most = (f"{amount:.10g}" for amount in (limits[name], ceiling))
            if name == "max_cost_usd":
                asked, most = f"A budget of ${asked}", f"${most}"
            raise Refusal(f"limits.{name}", f"{asked} is over the operator's ceiling of {most}.")


async def check_branch(api: RepositoryApi, branch: str | None) -> None:
    if branch and await api.branches.head(branch) is None:
        raise Refusal("base_branch", f"There is no branch {code(branch)} in this repository.")


def _not_among(name: str, allowed: tuple[str, ...]) -> str:
    choices = ", ".join(map(code, allowed)) or "none yet"
    return f"{code(name)} is not among those that the operator allows: {choices}."
