"""Leaves a pull request to people. On a person's own, there is nothing to arrange."""

from nightcrew.domain.job import Job
from nightcrew.domain.states import State
from nightcrew.domain.steps import Rest
from nightcrew.github.models import PullRequest
from nightcrew.github.repository import RepositoryApi
from nightcrew.pipeline.on_github import pull_request
from nightcrew.settings import Settings


async def hand_over(api: RepositoryApi, job: Job, settings: Settings) -> Rest:
    progress = job.progress
    assert progress.pull
    assert progress.watch
    pull = await pull_request.still_open(api, job, progress.pull.number)
    sentences = [progress.watch.summary]
    if job.owns_pull:
        await pull_request.describe(api, job, settings, pull)
        if refused := await api.pulls.request_reviewers(pull.number, _reviewers(job, pull)):
            sentences.append(f"GitHub would not ask these for a review: {', '.join(refused)}.")
        labels = job.orders.labels or progress.labels
        await api.issues.add_labels(pull.number, [x for x in labels if not pull.has_label(x)])
        if pull.draft and not progress.watch.readied:
            sentences.append("It stays a draft, because a check fails here and on the base.")
    progress.handed_over = True
    return Rest(State.AWAITING_REVIEW, None, " ".join(sentences))


def _reviewers(job: Job, pull: PullRequest) -> tuple[str, ...]:
    if named := job.orders.reviewers or job.progress.reviewers:
        return named
    if pull.requested_reviewers or pull.requested_teams:  # GitHub has asked the code owners
        return ()
    asker = job.orders.asked_by or job.requester
    return (asker.login,) if asker.id else ()  # a schedule is nobody
