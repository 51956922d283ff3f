import asyncio

import pytest

from nightcrew.domain.errors import Halt
from nightcrew.domain.request import Orders, Repository
from nightcrew.domain.states import Reason
from nightcrew.store.ledger import Settlement
from tests.support.store import a_request, claimed

USD = 1_000_000


async def test_a_reservation_counts_in_full_until_it_is_settled(store, lease):
    await lease.save(lease.job.progress)
    first = await lease.journal.reserve("m", USD, 3 * USD)
    second = await lease.journal.reserve("m", USD, 3 * USD)
    assert (first.micros, second.micros) == (3 * USD, 2 * USD)
    with pytest.raises(Halt, match=r"\$5\.00") as halt:
        await lease.journal.reserve("m", 1, 1)
    assert halt.value.reason is Reason.COST_LIMIT

    await lease.journal.write(settlement=Settlement(first, USD // 2, 100, 40, 7))

    usage = (await store.jobs.get(lease.job.id)).record()["usage"]
    assert (usage["cost_usd"], usage["model_calls"], usage["cached_tokens"]) == (2.5, 1, 40)


async def test_a_new_budget_holds_at_once_and_never_passes_the_ceiling(store, lease):
    await lease.save(lease.job.progress)
    await store.inbox.submit(a_request(orders=Orders(limits={"max_cost_usd": 99})), max_queued=9)
    assert (await lease.journal.reserve("m", 1, 99 * USD)).micros == 25 * USD


@pytest.mark.parametrize(("repositories", "total"), [(1, 7), (4, 11)])
async def test_daily_budgets_hold_across_racing_jobs(store, repositories, total):
    await store.settings.save({"daily_budget_usd": "11", "repository_daily_budget_usd": "7"})
    leases = [
        await claimed(
            store,
            subject={"kind": "task"},
            repository=Repository(id=str(n % repositories), name="acme/x", installation_id=1),
        )
        for n in range(8)
    ]
    results = await asyncio.gather(
        *(lease.journal.reserve("m", USD, 2 * USD) for lease in leases), return_exceptions=True
    )
    assert sum(r.micros for r in results if not isinstance(r, Halt)) == total * USD
    assert {r.reason for r in results if isinstance(r, Halt)} == {Reason.DAILY_BUDGET}
