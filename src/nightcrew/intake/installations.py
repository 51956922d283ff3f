"""Follows the App's access: to repositories that come, move and go, and to people's accounts."""

import structlog

from nightcrew.domain.states import Reason
from nightcrew.github.errors import GitHubError
from nightcrew.github.models import RepositoryInfo
from nightcrew.intake.desk import Desk
from nightcrew.intake.rules import account_allowed
from nightcrew.intake.screening import LABEL
from nightcrew.intake.webhook import Webhook
from nightcrew.settings import Settings

MAX_LABELS = 30  # each is a paced write, and an account can have thousands of repositories
LABEL_COLOUR = "5319e7"
LABEL_DESCRIPTION = "Nightcrew will work on this"

log = structlog.get_logger()


class Installations:
    def __init__(self, desk: Desk, settings: Settings) -> None:
        self._desk = desk
        self._store = desk.store
        self._settings = settings

    async def handle(self, hook: Webhook) -> None:
        if hook.repository:
            ids = [str(hook.repository.id)]
        else:
            ids = await self._store.jobs.repositories_of(hook.installation.id)
        match hook.event, hook.action:
            case "github_app_authorization", _:
                await self._store.sessions.revoke(hook.sender.id)
            case _, "created" | "added":
                await self._welcome(hook)
            case _, "removed":
                for info in (i for i in hook.repositories_removed if str(i.id) in ids):
                    await self._removed(info)
            case _, "suspend":
                await self._pause(ids, "Nightcrew's installation was suspended.")
            case _, "archived":
                await self._pause(ids, "The repository was archived.")
            case _, "deleted":
                await self._close(ids, f"The {hook.event} was deleted.")
            case _ if hook.repository and await self._allowed(hook.account):
                await self._store.inbox.rename(hook.installed(hook.repository))
            case _:
                await self._close(ids, "The repository moved to an account that is not allowed.")

    async def _welcome(self, hook: Webhook) -> None:
        if not await self._allowed(hook.account):
            log.warning("installed on an account that is not allowed", account=hook.account)
            return
        for info in (hook.repositories + hook.repositories_added)[:MAX_LABELS]:
            api = self._desk.github.repository(hook.installed(info))
            try:
                await api.issues.ensure_label(LABEL, LABEL_COLOUR, LABEL_DESCRIPTION)
            except GitHubError as error:  # such as an archived repository
                log.info("label not created", repository=info.full_name, why=error.message)

    async def _removed(self, info: RepositoryInfo) -> None:
        """A transfer also arrives as a removal, and the news of a removal may be out of date."""
        found = await self._desk.github.find(info.full_name)
        if found and found[1].id == info.id and await self._allowed(found[1].owner):
            await self._store.inbox.rename(found[0])
        else:
            await self._close([str(info.id)], "Nightcrew was removed from the repository.")

    async def _pause(self, repository_ids: list[str], detail: str) -> None:
        for repository_id in repository_ids:
            for job in await self._store.jobs.open_in(repository_id):
                if not job.state.resting:
                    await self._desk.pause(job, detail)

    async def _close(self, repository_ids: list[str], detail: str) -> None:
        for repository_id in repository_ids:
            for job in await self._store.jobs.open_in(repository_id):
                await self._desk.close(job, Reason.CLOSED, detail)
            await self._store.removals.add(repository_id)

    async def _allowed(self, account: str) -> bool:
        return await account_allowed(self._desk.github, self._settings, account)
