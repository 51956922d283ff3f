import pytest
from prometheus_client.parser import text_string_to_metric_families

from nightcrew.domain.progress import Progress
from nightcrew.domain.states import Reason, Stage
from nightcrew.domain.steps import Go, Rest
from nightcrew.store.queue import open_queue
from tests.support.web import running_site

TOKEN = {"Authorization": "Bearer scrape"}


async def test_health_names_the_part_that_is_down(site, variables, tmp_path):
    assert (await (await site.client()).get("/healthz")).json()["status"] == "ok"

    async with (
        open_queue(f"unix://{tmp_path}/no-redis") as queue,
        running_site(variables | {"NIGHTCREW_METRICS_TOKEN": "scrape"}, site.standin, queue) as ill,
    ):
        monitor = await ill.client(headers=TOKEN)
        health, metrics = await monitor.get("/healthz"), await monitor.get("/metrics")

    assert health.status_code == 503
    assert health.json() == {"status": "down", "database": "ok", "redis": "down"}
    assert "nightcrew_jobs" in metrics.text


@pytest.mark.parametrize("site_settings", [{}, {"METRICS_TOKEN": "another"}])
async def test_metrics_are_not_public(maintainer):
    for headers in ({}, {"Authorization": "Bearer"}, TOKEN):
        assert (await maintainer.get("/metrics", headers=headers)).status_code == 401


@pytest.mark.parametrize("site_settings", [{"METRICS_TOKEN": "scrape"}])
async def test_metrics_cover_the_queue_stages_outcomes_and_spend(site):
    await site.job()
    lease = await site.hold(await site.job())
    await lease.save(Progress(), Go(Stage.WORK, "Working."))
    await lease.journal.reserve("openai:scripted", 1, 250_000)
    await lease.save(Progress(), Rest.because(Reason.LOOP, "Stuck."))

    text = (await (await site.client(headers=TOKEN)).get("/metrics")).text

    samples = {
        (sample.name.removeprefix("nightcrew_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert (samples["jobs", "queued"], samples["jobs", "running"]) == (1, 0)
    assert samples["stage_seconds_bucket", "+Inf", "work"] == 1
    assert samples["stage_seconds_count", "verify"] == 0
    assert samples["outcomes_total", "loop", "needs_human"] == 1
    assert samples["spend_usd", "openai:scripted"] == 0.25
