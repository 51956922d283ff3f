"""What was spent, and what came of it."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, cast, func, select

from nightcrew.store.database import Section, reads
from nightcrew.store.tables import jobs, spend


class Spend(NamedTuple):
    spent_micros: int = 0
    model_calls: int = 0
    input_tokens: int = 0  # cached ones included
    cached_tokens: int = 0
    output_tokens: int = 0


class Ending(NamedTuple):
    """The jobs of one repository that came to rest in the same way."""

    state: str
    reason: str | None
    ci_retries: int
    jobs: int
    pulls: int
    spent_micros: int
    sandbox_seconds: float


class Costs(Section):
    @reads
    def by(
        self,
        db: Connection,
        key: Literal["day", "repository_id", "model"],
        repository_ids: Collection[str] | None = None,
        first_day: str = "",
    ) -> dict[str, Spend]:
        sums = select(spend.c[key], *(_sum(spend.c[name]) for name in Spend._fields))
        sums = sums.where(*_within(repository_ids, first_day)).group_by(spend.c[key])
        return {row[0]: Spend(*row[1:]) for row in db.execute(sums)}

    @reads
    def lines(
        self, db: Connection, repository_ids: Collection[str], first_day: str
    ) -> list[tuple[str, str, str, Spend]]:
        """The spend of each day, repository and model."""
        found = select(*spend.primary_key, *(spend.c[name] for name in Spend._fields))
        found = found.where(*_within(repository_ids, first_day)).order_by(*spend.primary_key)
        return [(day, key, model, Spend(*sums)) for day, key, model, *sums in db.execute(found)]

    @reads
    def endings(
        self, db: Connection, repository_ids: Collection[str], since: float
    ) -> list[Ending]:
        by = (jobs.c.state, jobs.c.reason, jobs.c.ci_retries)
        sums = (_sum(jobs.c.spent_micros), func.sum(jobs.c.sandbox_seconds))
        found = (
            select(*by, func.count(), func.count(jobs.c.pull_number), *sums)
            .where(jobs.c.repository_id.in_(repository_ids), jobs.c.finished_at >= since)
            .group_by(jobs.c.repository_id, *by)  # the order of the index, which saves a sort
        )
        return [Ending(*row) for row in db.execute(found)]


def _sum(column: ColumnElement[int]) -> ColumnElement[int]:
    return cast(func.sum(column), BigInteger)  # PostgreSQL would give a decimal


def _within(repository_ids: Collection[str] | None, first_day: str) -> list[ColumnElement[bool]]:
    if repository_ids is None:
        return [spend.c.day >= first_day]
    return [spend.c.day >= first_day, spend.c.repository_id.in_(repository_ids)]
