"""A screened webhook, as a typed value."""

from pydantic import Field

from nightcrew.domain.request import Repository
from nightcrew.github.models import (
    Installation,
    Issue,
    Model,
    PullRequest,
    RepositoryInfo,
    Review,
    ReviewComment,
    User,
    at,
)


class Check(Model):
    head_sha: str
    external_id: str = ""
    app_id: int | None = at("app", "id", default=None)


class Webhook(Model):
    event: str
    delivery_id: str
    action: str = ""
    installation: Installation = Field(default_factory=lambda: Installation(id=0))
    sender: User = Field(default_factory=User)
    repository: RepositoryInfo | None = None
    repositories: tuple[RepositoryInfo, ...] = ()
    repositories_added: tuple[RepositoryInfo, ...] = ()
    repositories_removed: tuple[RepositoryInfo, ...] = ()
    issue: Issue | None = None
    pull_request: PullRequest | None = None
    comment: ReviewComment | None = None  # one in the conversation has no path
    review: Review | None = None
    check_run: Check | None = None
    check_suite: Check | None = None
    workflow_run: Check | None = None
    sha: str = ""

    @property
    def account(self) -> str:
        return self.repository.owner if self.repository else self.installation.account.name

    @property
    def subject(self) -> Issue | None:
        return self.issue or self.pull_request

    @property
    def check(self) -> Check | None:
        return self.check_run or self.check_suite or self.workflow_run

    def installed(self, info: RepositoryInfo) -> Repository:
        return Repository(
            id=str(info.id), name=info.full_name, installation_id=self.installation.id
        )
