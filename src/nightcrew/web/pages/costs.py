"""What the work cost, and what came of it."""

import asyncio
import csv
import io
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache

from pydantic import Field
from starlette.responses import Response

from nightcrew.domain.money import to_usd
from nightcrew.domain.states import Reason, State
from nightcrew.domain.value import Value
from nightcrew.store.costs import Ending, Spend
from nightcrew.web.errors import parse
from nightcrew.web.jobs import scope
from nightcrew.web.visit import Visit, page

MOST_RETRIES_SHOWN = 3


class _Period(Value):
    repository: str = ""
    days: int = Field(30, ge=1, le=366)

    @property
    def start(self) -> datetime:
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        return today - timedelta(days=self.days - 1)

    def day(self, number: int) -> str:
        return f"{self.start + timedelta(days=number):%Y-%m-%d}"


@dataclass
class Total:
    jobs: int = 0
    pulls: int = 0
    merged: int = 0
    spent_micros: int = 0
    sandbox_seconds: float = 0

    def add(self, ending: Ending) -> None:
        self.jobs += ending.jobs
        self.pulls += ending.pulls
        self.merged += ending.pulls * (ending.reason == Reason.MERGED)
        self.spent_micros += ending.spent_micros
        self.sandbox_seconds += ending.sandbox_seconds


async def show(visit: Visit) -> Response:
    period, costs = parse(_Period, dict(visit.request.query_params)), visit.site.store.costs
    ids, first = scope(visit.viewer, period.repository), period.day(0)
    days, repositories, models, endings = await asyncio.gather(
        costs.by("day", ids, first),
        costs.by("repository_id", ids, first),
        costs.by("model", ids, first),
        costs.endings(ids, period.start.timestamp()),
    )
    ended = Total()
    outcomes: dict[str, Total] = defaultdict(Total)
    retries: dict[int, Total] = defaultdict(Total)
    for ending in endings:
        ended.add(ending)
        outcomes[_outcome(ending)].add(ending)
        if ending.pulls:
            retries[min(ending.ci_retries, MOST_RETRIES_SHOWN)].add(ending)
    reaches = visit.viewer.reaches
    return visit.render(
        "costs.html",
        period=period,
        total=Spend(*map(sum, zip(*models.values(), strict=True))),
        days={
            day: days.get(day, Spend()).spent_micros for day in map(period.day, range(period.days))
        },
        repositories={reaches[k].repository.name: v.spent_micros for k, v in repositories.items()},
        models={name: spend.spent_micros for name, spend in models.items()},
        ended=ended,
        outcomes=outcomes,
        retries=dict(sorted(retries.items())),
        most_retries=MOST_RETRIES_SHOWN,
    )


def _outcome(ending: Ending) -> str:
    if ending.reason == Reason.MERGED:
        return "merged"
    if ending.state == State.COMPLETED or ending.reason in (Reason.QUESTION, Reason.PLAN):
        return "answered"
    return "failed" if ending.state == State.NEEDS_HUMAN else ending.state


async def export(visit: Visit) -> Response:
    period, reaches = parse(_Period, dict(visit.request.query_params)), visit.viewer.reaches
    ids = scope(visit.viewer, period.repository)
    lines = await visit.site.store.costs.lines(ids, period.day(0))
    names = {key: reaches[key].repository.name for key in ids}
    saved_as = {"Content-Disposition": 'attachment; filename="nightcrew-costs.csv"'}
    return Response(await asyncio.to_thread(_table, lines, names), 200, saved_as, "text/csv")


def _table(lines: list[tuple[str, str, str, Spend]], names: dict[str, str]) -> str:
    table, text = io.StringIO(), cache(_as_text)
    writer = csv.writer(table)
    writer.writerow(("day", "repository", "model", "cost_usd", *Spend._fields[1:]))
    writer.writerows(
        (day, text(names[key]), text(model), f"{to_usd(spend.spent_micros):.6f}", *spend[1:])
        for day, key, model, spend in lines
    )
    return table.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    return cell if cell[:1].isalnum() else f"'{cell}"


routes = [page("/costs", show), page("/costs.csv", export)]
