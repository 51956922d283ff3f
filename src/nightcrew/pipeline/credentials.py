"""The registry credentials that the operator grants a repository. Only the gateway sees them."""

from functools import partial

from nightcrew.sandbox.gateway.rules import Credential
from nightcrew.settings import Registry, Settings


def registry_credentials(settings: Settings, repository: str) -> list[Credential]:
    granted = (registry for registry in settings.registries if registry.covers(repository))
    return [Credential(registry.url, partial(_authorization, registry)) for registry in granted]


async def _authorization(registry: Registry) -> str:
    return registry.authorization.get_secret_value()
