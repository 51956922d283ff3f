"""The comments that a stage leaves for the reporter to post."""

from nightcrew.domain.job import Job
from nightcrew.domain.progress import Post
from nightcrew.pipeline.texts import render


def answer(job: Job, kind: str) -> None:
    """The agent's `answer`, `question` or `plan`, where it was asked for."""
    replied = reply_to_threads(job, commit=None) if kind == "answer" else False
    if not (replied and job.orders.in_review):
        _add(job, "github/answer", job.orders.asked_on or job.thread_number, kind=kind)


def aside(job: Job, text: str) -> None:
    """A reply to a message that came in the middle of the work."""
    _add(job, "github/aside", job.orders.asked_on or job.thread_number, text=text)


def announce_push(job: Job, commit: str) -> None:
    """A first push needs no words, since its pull request is the news."""
    if pull := job.progress.pull:
        replied = reply_to_threads(job, commit)
        # On a person's pull request, this comment stands in for the description.
        if job.progress.round.ci_failure or not (replied and job.owns_pull):
            _add(job, "github/pushed", pull.number, commit=commit)


def reply_to_threads(job: Job, commit: str | None) -> bool:
    progress = job.progress
    owed = dict.fromkeys(job.orders.threads[progress.threads_answered : progress.threads_heard])
    progress.threads_answered = progress.threads_heard
    for thread in owed:
        reply = progress.outcome.replies.get(str(thread), "")
        number = progress.pull.number if progress.pull else None
        _add(job, "github/reply", number, thread, reply=reply, commit=commit, only=len(owed) == 1)
    return bool(owed)


def _add(
    job: Job, template: str, number: int | None, thread: int | None = None, **values: object
) -> None:
    if number is not None:
        posts, body = job.progress.posts, render(template, job=job, **values)
        posts.append(Post(key=f"post-{len(posts)}", body=body, number=number, thread=thread))
