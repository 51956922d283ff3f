"""Spend, counted before it happens."""

import time
from dataclasses import dataclass

from sqlalchemy import BindParameter, Connection, bindparam, select

from nightcrew.domain.errors import Halt
from nightcrew.domain.money import dollars, to_micros
from nightcrew.domain.states import Reason
from nightcrew.settings import Settings
from nightcrew.store.database import insert_into, take_turns
from nightcrew.store.tables import AnyRow, jobs, ledger, spend

_COUNTERS = ("spent_micros", "model_calls", "input_tokens", "cached_tokens", "output_tokens")

# These run twice for each model call, and building a statement costs more than running it.
_INCREMENTS: dict[str, BindParameter[int]] = {name: bindparam(f"more_{name}") for name in _COUNTERS}
_ADD_TO_JOB = (
    jobs.update()
    .where(jobs.c.id == bindparam("job"))
    .values({name: jobs.c[name] + more for name, more in _INCREMENTS.items()})
)
_ADD_TO_DAY = (
    spend.update()
    .where(*(column == bindparam(f"for_{column.name}") for column in spend.primary_key))
    .values({name: spend.c[name] + more for name, more in _INCREMENTS.items()})
)
_SPENT_ON_DAY = select(spend.c.repository_id, spend.c.model, spend.c.spent_micros).where(
    spend.c.day == bindparam("day")
)
_APPEND = ledger.insert().returning(ledger.c.id)


@dataclass(frozen=True)
class Reservation:
    id: int
    day: str
    model: str
    micros: int
    budget_micros: int  # the job's whole budget
    left_micros: int  # what was left of it before this reservation


@dataclass(frozen=True)
class Settlement:
    """What a call really cost. A reservation that never gets one stays charged in full."""

    reservation: Reservation
    micros: int
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    answered: bool = True  # false when the provider refused, which is not an iteration


def reserve(
    db: Connection, job: AnyRow, settings: Settings, model: str, least: int, most: int
) -> Reservation:
    budget = to_micros(settings.max_cost_usd)
    if ordered := job.orders.get("limits", {}).get("max_cost_usd"):
        budget = min(budget, to_micros(ordered))
    elif job.budget_micros is not None:
        budget = min(budget, job.budget_micros)
    left = budget - job.spent_micros
    if left < least:
        raise Halt(
            Reason.COST_LIMIT,
            f"The next model call could pass the budget of {dollars(budget)}, "
            f"of which {dollars(job.spent_micros)} is spent.",
        )
    day = time.strftime("%Y-%m-%d", time.gmtime())
    micros = min(most, left, _left_today(db, day, job.repository_id, model, settings, least))
    entry = {"job_id": job.id, "at": time.time(), "model": model, "micros": micros}
    entry_id = db.execute(_APPEND, entry).scalar_one()
    reservation = Reservation(entry_id, day, model, micros, budget, left)
    _count(db, job, reservation, spent_micros=micros)
    return reservation


def settle(db: Connection, job: AnyRow, settlement: Settlement) -> None:
    reservation = settlement.reservation
    difference = settlement.micros - reservation.micros
    entry = {"job_id": job.id, "at": time.time(), "model": reservation.model}
    db.execute(_APPEND, {**entry, "micros": difference, "settles": reservation.id})
    _count(
        db,
        job,
        reservation,
        spent_micros=difference,
        model_calls=int(settlement.answered),
        input_tokens=settlement.input_tokens,
        cached_tokens=settlement.cached_tokens,
        output_tokens=settlement.output_tokens,
    )


def _left_today(
    db: Connection, day: str, repository_id: str, model: str, settings: Settings, least: int
) -> int:
    take_turns(db, "spend")
    today = db.execute(_SPENT_ON_DAY, {"day": day}).all()
    here = [row for row in today if row.repository_id == repository_id]
    if not any(row.model == model for row in here):
        db.execute(insert_into(db, spend).values(day=day, repository_id=repository_id, model=model))
    left = []
    for whose, usd, spent in (
        ("The daily budget", settings.daily_budget_usd, today),
        ("This repository's daily budget", settings.repository_daily_budget_usd, here),
    ):
        left.append(to_micros(usd) - sum(row.spent_micros for row in spent))
        if left[-1] < least:
            detail = f"{whose} of {dollars(to_micros(usd))} has no room for another model call."
            raise Halt(Reason.DAILY_BUDGET, detail)
    return min(left)


def _count(db: Connection, job: AnyRow, reservation: Reservation, **more: int) -> None:
    amounts = {f"more_{name}": more.get(name, 0) for name in _COUNTERS}
    db.execute(_ADD_TO_JOB, {"job": job.id, **amounts})
    day = {"for_day": reservation.day, "for_model": reservation.model}
    db.execute(_ADD_TO_DAY, {**day, "for_repository_id": job.repository_id, **amounts})
