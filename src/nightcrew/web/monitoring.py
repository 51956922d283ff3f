"""What a load balancer and Prometheus ask. The figures come from SQL, so any process will do."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from nightcrew.domain.errors import Temporary
from nightcrew.domain.money import to_usd
from nightcrew.domain.states import ACTIVE, Stage, State
from nightcrew.store import tallies
from nightcrew.store.costs import Spend
from nightcrew.store.queue import Lane
from nightcrew.store.workers import WorkerStatus
from nightcrew.web.api import bearer, unauthorised
from nightcrew.web.browser import same_secret
from nightcrew.web.site import site_of


async def health(request: Request) -> Response:
    site, report = site_of(request), {"database": "down", "redis": "down"}
    # Anyone may ask, so the causes, which name hosts, stay out of the answer.
    with suppress(Temporary):
        await site.store.settings.values()
        report["database"] = "ok"
    with suppress(Temporary):
        await site.queue.length(Lane.SHORT)
        report["redis"] = "ok"
    healthy = "down" not in report.values()
    return JSONResponse({"status": "ok" if healthy else "down", **report}, 200 if healthy else 503)


async def metrics(request: Request) -> Response:
    site, store = site_of(request), site_of(request).store
    token = (await store.settings.current()).metrics_token
    if not (token and same_secret(bearer(request), token.get_secret_value())):
        raise unauthorised("Set NIGHTCREW_METRICS_TOKEN, and send it as a bearer token.")
    figures = await asyncio.gather(
        store.tallies.active(),
        store.tallies.named(tallies.STAGE),
        store.tallies.named(tallies.OUTCOME),
        store.costs.by("model"),
        store.workers.alive(),
    )
    backlog = None
    with suppress(Temporary):  # the other figures matter most when Redis is down
        backlog = await site.queue.length(Lane.SHORT)
    return Response(generate_latest(_Figures(*figures, backlog)), media_type=CONTENT_TYPE_LATEST)


@dataclass
class _Figures(Collector):
    active: dict[str, tuple[int, float]]
    stages: list[tallies.Tally]
    outcomes: list[tallies.Tally]
    spend: dict[str, Spend]
    workers: list[WorkerStatus]
    backlog: int | None

    def collect(self) -> Iterator[Metric]:
        yield from self._load()
        yield self._stage_times()
        ends = CounterMetricFamily(
            "nightcrew_outcomes", "Times that a job came to rest.", labels=["state", "reason"]
        )
        for tally in self.outcomes:
            ends.add_metric([tally.label, tally.detail], tally.times)
        yield ends
        yield from self._spend()

    def _load(self) -> Iterator[Metric]:
        jobs = GaugeMetricFamily("nightcrew_jobs", "Jobs that are not at rest.", labels=["state"])
        for state in ACTIVE:
            jobs.add_metric([state], self.active.get(state, (0, 0))[0])
        yield jobs
        now = time.time()
        waited = max(now - self.active.get(State.QUEUED, (0, now))[1], 0)
        slots = sum(worker.concurrency for worker in self.workers if not worker.engine_problem)
        for name, about, value in (
            ("oldest_queued_seconds", "How long the first queued job has been due.", waited),
            ("short_queue", "Webhooks, reports and CI polls that wait in Redis.", self.backlog),
            ("workers", "Workers heard from in the last minute.", len(self.workers)),
            ("worker_slots", "Jobs that the workers with a Docker engine can run at once.", slots),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"nightcrew_{name}", about, value)

    def _stage_times(self) -> Metric:
        times = HistogramMetricFamily(
            "nightcrew_stage_seconds", "Time spent in a stage, or queued.", labels=["stage"]
        )
        bounds = [floatToGoString(bound) for bound in tallies.BUCKET_SECONDS]  # type: ignore[no-untyped-call]
        for stage in (State.QUEUED, *Stage):
            own = {float(tally.detail): tally for tally in self.stages if tally.label == stage}
            counts = accumulate(own[b].times if b in own else 0 for b in tallies.BUCKET_SECONDS)
            seconds = sum(tally.seconds for tally in own.values())
            times.add_metric([stage], list(zip(bounds, counts, strict=True)), seconds)
        return times

    def _spend(self) -> Iterator[Metric]:
        # Not a counter: it falls when a call settles for less than was reserved.
        usd = GaugeMetricFamily("nightcrew_spend_usd", "Model spend so far.", labels=["model"])
        calls = CounterMetricFamily("nightcrew_model_calls", "Answered calls.", labels=["model"])
        tokens = CounterMetricFamily(
            "nightcrew_tokens", "Tokens. Input includes cached.", labels=["model", "kind"]
        )
        for model, spend in self.spend.items():
            usd.add_metric([model], to_usd(spend.spent_micros))
            calls.add_metric([model], spend.model_calls)
            for kind in ("input", "cached", "output"):
                tokens.add_metric([model, kind], getattr(spend, f"{kind}_tokens"))
        yield from (usd, calls, tokens)


routes = [Route("/healthz", health), Route("/metrics", metrics)]
