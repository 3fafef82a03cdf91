"""Pages of jobs for tables. `ListJobs` goes only oldest first, and spells out every placement."""

import asyncio
import heapq
from itertools import islice
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from myriad.resources import JobState
from myriad.validation import Name, Spec
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import redact
from myriad_kernel.controller import Controller
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.views import job_dates
from myriad_kernel.store.records import Store

_STATES_IN = {"waiting": (JobState.PENDING, JobState.RECOVERING), "running": (JobState.RUNNING,)}
_Tenants = tuple[str, ...] | None
_LAST_NUMBER = 2**53
_JOBS_IN_A_SLICE = 250
# Older jobs are searched by the next page.
_MOST_JOBS_SEARCHED = 20_000


class RowsWanted(Spec):
    """The longest wait comes first, or the oldest running job, or the newest of `all`."""

    view: Literal["waiting", "running", "all"] = "all"
    tenant: Name | None = None
    # These two are for `all` only.
    state: JobState | None = None
    search: Annotated[str, Field(max_length=256)] = ""
    # The `next` of the page before.
    after: Annotated[int, Field(ge=0, le=_LAST_NUMBER)] = 0
    size: Annotated[int, Field(ge=1, le=100)] = 50


class _Page(NamedTuple):
    numbers: list[int]
    next: int | None
    total: int | None = None


async def job_rows(controller: Controller, wanted: RowsWanted, caller: Caller) -> dict[str, Any]:
    tenants = caller.listing(wanted.tenant)
    controller.settle()
    if wanted.view == "all":
        page = await _stored_page(controller.store, wanted, tenants)
    else:
        page = _live_page(controller, wanted, tenants)
    rows = []
    for number in page.numbers:
        await asyncio.sleep(0)  # Finding why a job waits can take a millisecond or more.
        controller.settle()
        if job := controller.find(number):
            rows.append(_row(controller, job, caller))
    return {
        "rows": rows,
        "total": page.total,
        "skipped": None if page.total is None else wanted.after,
        "next": page.next,
        "time_s": controller.clock.now_s,
    }


def _live_page(controller: Controller, wanted: RowsWanted, tenants: _Tenants) -> _Page:
    states, now_s = _STATES_IN[wanted.view], controller.clock.now_s
    seen = tenants and set(tenants)
    jobs = [
        job
        for job in controller.state.jobs.values()
        if job.state in states and (seen is None or job.tenant in seen)
    ]
    jobs.sort(key=attrgetter("number"))
    end = wanted.after + wanted.size
    first = jobs[:end]
    if wanted.view == "waiting":
        # Those that have never started are in order already, and may be tens of thousands.
        rivals = [*islice((job for job in jobs if job.attempt is None), end)]
        rivals += [job for job in jobs if job.attempt]
        first = heapq.nlargest(end, rivals, key=lambda job: job.waited_s(now_s))
    numbers = [job.number for job in first[wanted.after :]]
    return _Page(numbers, end if end < len(jobs) else None, len(jobs))


async def _stored_page(store: Store, wanted: RowsWanted, tenants: _Tenants) -> _Page:
    before, text = wanted.after or _LAST_NUMBER, wanted.search.strip()
    found: list[int] = []
    for _ in range(_MOST_JOBS_SEARCHED // _JOBS_IN_A_SLICE):
        numbers = store.newest_job_numbers(before, wanted.state, tenants, _JOBS_IN_A_SLICE)
        found += store.matching_job_numbers(numbers, text) if text else numbers
        if len(found) > wanted.size:
            return _Page(found[: wanted.size], found[wanted.size - 1])
        if len(numbers) < _JOBS_IN_A_SLICE:
            return _Page(found, None)
        before = numbers[-1]
        await asyncio.sleep(0)
    return _Page(found, before)


def _row(controller: Controller, job: JobRecord, caller: Caller) -> dict[str, Any]:
    refusal = job.refusal
    if job.is_waiting:
        scheduler = controller.kernel.scheduler
        refusal = scheduler.refusal(controller.state, job, controller.clock.now_s)
    return {
        "id": job.id,
        "name": job.spec.name or job.id,
        "tenant": job.tenant,
        "owner": job.owner,
        "kind": job.spec.kind,
        "is_real": job.tasks.keeps_real_time,
        "state": job.state,
        "reason": redact(controller, job.reason, caller),
        "refusal": refusal
        and {
            "cause": refusal.cause,
            "message": redact(controller, refusal.message, caller),
            "suggestion": redact(controller, refusal.suggestion, caller),
        },
        "chips": job.chips * job.wanted_gangs,
        "pools": list(dict.fromkeys(share.pool for _, share in job.shares())),
        "priority": job.spec.priority,
        "progress": job.progress_at(controller.driver.confirmed_s(job)),
        "submit_s": job.submit_s,
        "start_s": job.start_s,
        "end_s": job.end_s,
        **job_dates(job, controller.state.host),
        "took_s": job.took_s,
        "clock_speed": job.real_times.clock_speed if job.real_times else 1.0,
        "waited_s": job.waited_s(controller.clock.now_s),
        "restarts": job.restarts,
        "preemptions": job.preemptions,
    }
