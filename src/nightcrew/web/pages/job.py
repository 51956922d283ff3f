"""One job: what it is doing, what it changed, what was verified, and the ways to steer it."""

from starlette.responses import Response

from nightcrew.domain.job import Job
from nightcrew.domain.value import Value
from nightcrew.web import transcript
from nightcrew.web.browser import typed
from nightcrew.web.diff import read_patch
from nightcrew.web.errors import parse
from nightcrew.web.jobs import EventId, inspectable_job, readable_job, steerable_job
from nightcrew.web.timeline import timeline
from nightcrew.web.visit import Visit, page, see


class _Place(Value):
    before: EventId | None = None
    after: EventId | None = None


async def show(visit: Visit) -> Response:
    """With `after`, the transcript holds only what is new: the open page merges it in."""
    job, store = await readable_job(visit), visit.site.store
    if not visit.viewer.may_inspect(job.repository):
        return await _render(visit, job, "checks")
    place, live = parse(_Place, dict(visit.request.query_params)), not job.state.resting
    if place.after is None:
        stretch = await transcript.page_before(store, job.id, place.before, live=live)
    else:
        stretch = await transcript.page_after(store, job.id, place.after, live=live)
    return await _render(visit, job, "transcript", stretch=stretch, place=place)


async def checks(visit: Visit) -> Response:
    return await _render(visit, await readable_job(visit), "checks")


async def changes(visit: Visit) -> Response:
    job = await inspectable_job(visit)
    files, whole = read_patch(await visit.site.store.jobs.patch(job.id))
    return await _render(visit, job, "changes", files=files, whole=whole)


async def patch(visit: Visit) -> Response:
    job = await inspectable_job(visit)
    saved_as = {"Content-Disposition": f'attachment; filename="nightcrew-{job.id}.patch"'}
    return Response(await visit.site.store.jobs.patch(job.id), 200, saved_as, "text/x-diff")


async def stop(visit: Visit) -> Response:
    job = await steerable_job(visit)
    await (await visit.site.desk()).stop(job, visit.viewer.actor)
    return see(f"/jobs/{job.id}")


async def retry(visit: Visit) -> Response:
    job = await steerable_job(visit)
    await (await visit.site.desk()).retry(job, visit.viewer.actor)
    return see(f"/jobs/{job.id}")


async def message(visit: Visit) -> Response:
    job, text = await steerable_job(visit), typed(visit.form).get("text", "")
    await (await visit.site.desk()).steer(job, visit.viewer.actor, text)
    return see(f"/jobs/{job.id}#end")


async def _render(visit: Visit, job: Job, tab: str, **values: object) -> Response:
    spans = timeline(job, await visit.site.store.listing.milestones(job.id))
    budget_usd = job.limits.within(visit.settings.ceilings).max_cost_usd
    return visit.render(
        f"job_{tab}.html", job=job, tab=tab, spans=spans, budget_usd=budget_usd, **values
    )


routes = [
    page("/jobs/{id}", show),
    page("/jobs/{id}/checks", checks),
    page("/jobs/{id}/changes", changes),
    page("/jobs/{id}/patch", patch),
    page("/jobs/{id}/stop", stop, "POST"),
    page("/jobs/{id}/retry", retry, "POST"),
    page("/jobs/{id}/message", message, "POST"),
]
