"""Where authorised requests become jobs. Whoever calls has checked the person's access."""

import asyncio
import secrets

from nightcrew.domain.job import Job
from nightcrew.domain.request import Actor, Orders, Request, Subject
from nightcrew.domain.states import Reason
from nightcrew.github.app import GitHubApp
from nightcrew.github.markdown import code
from nightcrew.intake import rules
from nightcrew.intake.commands import Verb
from nightcrew.intake.letter import Ask, plan_only, write_letter
from nightcrew.intake.refusal import Refusal
from nightcrew.intake.task import MAX_GOAL_CHARACTERS, Task
from nightcrew.redact import redact
from nightcrew.store.inbox import Receipt
from nightcrew.store.queue import Queue
from nightcrew.store.store import Store

TITLE_CHARACTERS = 100


class Desk:
    """Its methods raise `Refusal` and `QueueFull` before anything is queued."""

    def __init__(self, store: Store, queue: Queue, github: GitHubApp) -> None:
        self.store = store
        self.queue = queue
        self.github = github

    async def submit(self, request: Request, job_id: str | None = None) -> Receipt:
        cap = (await self.store.settings.current()).max_queued_jobs
        receipt = await self.store.inbox.submit(request, max_queued=cap, job_id=job_id)
        await asyncio.gather(self.queue.advance(), self.queue.report(receipt.job.id))
        return receipt

    async def submit_task(self, task: Task, actor: Actor, source: str | None = None) -> Receipt:
        """A second call with the same `source` returns the first one's job."""
        settings = await self.store.settings.current()
        limits = task.limits.model_dump(exclude_unset=True)
        rules.check_limits(settings, limits)
        model = rules.allowed_model(settings, task.model, task.provider)
        found = await self.github.find(task.repository)
        if not found or not await rules.account_allowed(self.github, settings, found[1].owner):
            raise Refusal("repository", f"Nightcrew is not installed on {code(task.repository)}.")
        repository, info = found
        if info.archived:
            raise Refusal("repository", f"{code(repository.name)} is archived.")
        await rules.check_branch(self.github.repository(repository), task.base_branch)
        goal = redact(task.goal)
        request = Request(
            source=source or _new_source(),
            repository=repository,
            subject=Subject(kind="task"),
            title=goal.splitlines()[0][:TITLE_CHARACTERS],
            actor=actor,
            words=goal,
            letter=write_letter(Ask(actor.login, Verb.WORK, goal)),
            orders=Orders(
                model=model,
                base_branch=task.base_branch,
                limits=limits,
                reviewers=task.reviewers,
                labels=task.labels,
            ),
        )
        return await self.submit(request)

    async def steer(self, job: Job, actor: Actor, text: str) -> Job:
        """Send a message to the agent. If the job rests, this starts another round."""
        if not 0 < len(text.strip()) <= MAX_GOAL_CHARACTERS:
            raise Refusal("text", f"A message has 1 to {MAX_GOAL_CHARACTERS:,} characters.")
        return await self._ask(job, actor, Verb.WORK, text.strip(), _new_source())

    async def retry(self, job: Job, actor: Actor, source: str | None = None) -> Job:
        """Take a resting job up again. One that is at work is left alone."""
        if not job.state.resting:
            return job
        return await self._ask(job, actor, Verb.RETRY, "", source or _new_source())

    async def stop(self, job: Job, actor: Actor) -> Job:
        return await self.pause(job, f"Stopped by {actor.login}.")

    async def pause(self, job: Job, detail: str) -> Job:
        stopped = await self.store.inbox.stop(job.id, detail)
        await self.queue.report(job.id)
        return stopped

    async def close(self, job: Job, reason: Reason, detail: str) -> None:
        await self.store.inbox.close(job.id, reason, detail)
        await self.queue.report(job.id)

    async def _ask(self, job: Job, actor: Actor, verb: Verb, text: str, source: str) -> Job:
        if job.closed:
            raise Refusal("job", "This job is closed for good. Start a new one.")
        request = Request(
            source=source,
            repository=job.repository,
            subject=job.subject,
            title=job.title,
            actor=actor,
            words=text or "Retry",
            letter=write_letter(Ask(actor.login, verb, text), job),
            orders=Orders(plan_only=plan_only(verb, job)),
        )
        return (await self.submit(request, job.id)).job


def _new_source() -> str:
    return f"desk:{secrets.token_hex(12)}"
