"""Pages of jobs for tables. `ListJobs` goes only oldest first, and spells out every placement."""

import asyncio
import heapq
from itertools import islice
from operator import attrgetter
from typing import Annotated, Any, Literal

from pydantic import Field

from myriad.resources import JobState
from myriad.validation import Name, Spec
from myriad_kernel.access import Caller
from myriad_kernel.api.job_selection import listed_tenants
from myriad_kernel.api.jobs import redact
from myriad_kernel.controller import Controller
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.views import job_dates
from myriad_kernel.store.job_labels import Label
from myriad_ops.console.history import LAST_NUMBER, History, Page, Test
from myriad_ops.console.slurm_jobs import slurm_job

_STATES_IN = {"waiting": (JobState.PENDING, JobState.RECOVERING), "running": (JobState.RUNNING,)}
_Tenants = tuple[str, ...] | None


class RowsWanted(Spec):
    """The longest wait comes first, or the oldest running job, or the newest of `all`."""

    view: Literal["waiting", "running", "all"] = "all"
    tenant: Name | None = None
    owner: Annotated[str, Field(max_length=256)] = ""
    # Only jobs that wait in the queue of this Slurm pool. Not for `all`.
    queued_in: Name | None = None
    # These two are for `all` only.
    state: JobState | None = None
    search: Annotated[str, Field(max_length=256)] = ""
    # The `next` of the page before.
    after: Annotated[int, Field(ge=0, le=LAST_NUMBER)] = 0
    size: Annotated[int, Field(ge=1, le=100)] = 50


async def job_rows(
    controller: Controller, history: History, wanted: RowsWanted, caller: Caller
) -> dict[str, Any]:
    tenants = listed_tenants(controller.state.spec, wanted.tenant or "", caller)
    controller.settle()
    if wanted.view == "all":
        page = await history.page(wanted.after, wanted.size, tenants, wanted.state, _test(wanted))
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


def _live_page(controller: Controller, wanted: RowsWanted, tenants: _Tenants) -> Page:
    states, now_s = _STATES_IN[wanted.view], controller.clock.now_s
    seen = tenants and set(tenants)
    jobs = [
        job
        for job in controller.state.jobs.values()
        if job.state in states and (seen is None or job.tenant in seen)
    ]
    if wanted.owner:
        jobs = [job for job in jobs if job.owner == wanted.owner]
    if wanted.queued_in:
        jobs = [job for job in jobs if job.request and job.request.pool == wanted.queued_in]
    jobs.sort(key=attrgetter("number"))
    end = wanted.after + wanted.size
    first = jobs[:end]
    if wanted.view == "waiting":
        # Those that have never started are in order already, and may be tens of thousands.
        rivals = [*islice((job for job in jobs if job.attempt is None), end)]
        rivals += [job for job in jobs if job.attempt]
        first = heapq.nlargest(end, rivals, key=lambda job: job.waited_s(now_s))
    numbers = [job.number for job in first[wanted.after :]]
    return Page(numbers, end if end < len(jobs) else None, len(jobs))


def _test(wanted: RowsWanted) -> Test | None:
    """A search finds an id, or a part of a name, an owner or a tenant in any case."""
    text = wanted.search.strip().casefold()

    def passes(number: int, tenant: str, label: Label) -> bool:
        ids = f"job-{number}", str(number), label.sweep and f"sweep-{label.sweep}"
        return wanted.owner in ("", label.owner) and (
            text in ids or any(text in it.casefold() for it in (label.name, label.owner, tenant))
        )

    return passes if text or wanted.owner else None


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
        "sweep": job.sweep and job.sweep.id,
        "slurm": slurm_job(job),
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
