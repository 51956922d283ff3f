"""Keeps each repository's schedules in SQL, and starts the work when one falls due."""

import itertools
import time
from contextlib import suppress
from datetime import UTC, datetime

import structlog

from nightcrew.domain.errors import Halt
from nightcrew.domain.job import Job
from nightcrew.domain.request import Actor, Repository
from nightcrew.domain.value import Value
from nightcrew.github.app import GitHubApp
from nightcrew.github.repository import RepositoryApi
from nightcrew.intake.desk import Desk
from nightcrew.intake.intake import Intake
from nightcrew.intake.refusal import Refusal
from nightcrew.intake.rules import account_allowed
from nightcrew.intake.task import Task
from nightcrew.repo.config import CONFIG_PATHS, parse_config
from nightcrew.repo.schema import Schedule
from nightcrew.store.inbox import QueueFull
from nightcrew.store.store import Store

PREFIX = "schedules:"
CATCH_UP_SECONDS = 3600  # a firing that no worker was there for is made up for this long

log = structlog.get_logger()


class Timetable(Value):
    repository: Repository
    schedules: tuple[Schedule, ...]
    since: float  # a new schedule does not fire for times before it existed


async def learn(store: Store, api: RepositoryApi) -> None:
    """Read agent.yml through the API, since most repositories need never be cloned."""
    key, schedules = PREFIX + api.repository.id, tuple[Schedule, ...]()
    for path in CONFIG_PATHS:
        if (data := await api.file(path)) is not None:
            try:
                schedules = parse_config(data, path).schedules
            except Halt as mistake:
                log.warning(mistake.detail, repository=api.repository.name)
            break
    if not schedules:
        await store.cache.drop(key)
        return
    known = Timetable.model_validate_json(text) if (text := await store.cache.get(key)) else None
    since = known.since if known and known.schedules == schedules else time.time()
    timetable = Timetable(repository=api.repository, schedules=schedules, since=since)
    await store.cache.put(key, timetable.model_dump_json())


async def discover(store: Store, app: GitHubApp) -> None:
    """Learn the schedules of repositories that have had no push since the App came."""
    settings = await store.settings.current()
    for installation in await app.installations():
        if not await account_allowed(app, settings, installation.account.name):
            continue
        repositories = []
        with suppress(Halt):  # it is suspended
            repositories = await app.repositories(installation.id)
        for info in filter(lambda info: not info.archived, repositories):
            found = Repository(
                id=str(info.id), name=info.full_name, installation_id=installation.id
            )
            with suppress(Halt):  # it has just gone
                await learn(store, app.repository(found))


async def fire_due(desk: Desk, intake: Intake, now: float) -> None:
    store = desk.store
    seconds = (await store.settings.current()).lease_seconds * 4
    for text in (await store.cache.under(PREFIX)).values():
        timetable = Timetable.model_validate_json(text)
        after = datetime.fromtimestamp(max(timetable.since, now - CATCH_UP_SECONDS), UTC)
        for schedule in timetable.schedules:
            times = (moment.timestamp() for moment in schedule.times_after(after))
            due = max(itertools.takewhile(lambda moment: moment <= now, times), default=None)
            source = f"schedule:{timetable.repository.id}:{schedule.name}:"
            # One worker takes the turn. If it dies first, the turn comes free again.
            if due is None or not await store.cache.first(turn := f"{source}{due:.0f}", seconds):
                continue
            try:
                await _fire(desk, intake, timetable.repository, schedule, source, f"{due:.0f}")
            except (Halt, Refusal, QueueFull) as error:
                log.warning("A schedule could not fire", schedule=source, cause=str(error))
            await store.cache.put(turn, seconds=2 * CATCH_UP_SECONDS)


async def _fire(
    desk: Desk, intake: Intake, repository: Repository, schedule: Schedule, source: str, due: str
) -> None:
    earlier = await desk.store.jobs.asked_from(source)
    pending = sum(map(_awaits_people, earlier.values()))
    if schedule.goal and not pending:
        task = Task(repository=repository.name, goal=schedule.goal)
        await desk.submit_task(task, Actor(login=f"schedule {schedule.name}"), source + due)
    if not schedule.label:
        return
    room = schedule.max_issues - pending
    for issue in await desk.github.repository(repository).issues.labelled(schedule.label):
        if room > 0 and (key := f"issue-{issue.number}") not in earlier:
            room -= bool(await intake.take_issue(repository, issue, schedule.label, source + key))


def _awaits_people(job: Job) -> bool:
    """Whether the job has, or is on its way to, a pull request that is still open."""
    return not job.closed and (job.progress.pull is not None or not job.state.resting)
