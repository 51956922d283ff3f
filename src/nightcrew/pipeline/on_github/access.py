"""What a repository's sandboxes may read beside the repository itself."""

from functools import partial

from nightcrew.github.repository import RepositoryApi
from nightcrew.pipeline.credentials import registry_credentials
from nightcrew.repo.mirror import Remote
from nightcrew.sandbox.gateway.rules import Credential
from nightcrew.sandbox.workshop import Access
from nightcrew.settings import Settings


def access_for(api: RepositoryApi, settings: Settings, *, trusted: bool) -> Access:
    """A fork's code is not `trusted`, and gets nothing that is private."""
    name, prefix = api.repository.name, f"{api.app.web_url}/"
    grants = [grant for grant in settings.siblings if trusted and grant.covers(name)]
    siblings = {sibling.lower(): sibling for grant in grants for sibling in grant.read}

    async def remote_for(url: str) -> Remote | None:
        if not url.startswith(prefix):
            return None
        other = url.removeprefix(prefix)
        if other.lower() == name.lower():
            return await api.remote()
        if other.lower() in siblings:
            return await api.app.sibling_remote(other)
        return Remote(f"{url}.git")  # with no token, this reaches only what is public

    async def authorization(sibling: str) -> str:
        remote = await api.app.sibling_remote(sibling)
        return (remote and remote.authorization) or ""

    credentials = registry_credentials(settings, name) if trusted else []
    credentials += [
        Credential(prefix + sibling, partial(authorization, sibling))
        for sibling in siblings.values()
    ]
    return Access(origin=f"{prefix}{name}.git", credentials=credentials, remote_for=remote_for)
