"""Builds a repository's next snapshot before a job has to wait for it."""

import time

import structlog

from nightcrew.domain.events import Event
from nightcrew.github.repository import RepositoryApi
from nightcrew.pipeline.on_github.access import access_for
from nightcrew.repo.config import load_config
from nightcrew.repo.detect import plan_environment
from nightcrew.store.cache import DAY_SECONDS
from nightcrew.worker.parts import Parts

log = structlog.get_logger()


async def warm(parts: Parts, api: RepositoryApi) -> None:
    """For a repository in recent use. Unless its dependency files changed, this only fetches."""
    settings, repository = await parts.read_settings(), api.repository
    since = time.time() - settings.cache_days * DAY_SECONDS
    if not await parts.store.jobs.used_since(repository.id, since):
        return
    mirror = await parts.mirrors.get(repository.id)
    if not (head := (await mirror.fetch(await api.remote(), ["HEAD"])).get("HEAD")):
        return

    async def emit(event: Event) -> None:
        log.info(event.text, repository=repository.name)

    environment = await plan_environment(mirror, head, await load_config(mirror, head))
    access = access_for(api, settings, trusted=True)
    await parts.sandboxes.workshop(
        mirror, head, environment, job_id="snapshot", access=access, emit=emit
    )
