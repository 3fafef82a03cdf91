"""Pages of jobs for tables. `ListJobs` goes only oldest first, and spells out every placement."""

import asyncio
from bisect import bisect_right
from typing import Annotated, Any, Literal

from pydantic import Field

from myriad.resources import JobState, Role
from myriad.validation import Name, Spec
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import discreet
from myriad_kernel.controller import Controller
from myriad_kernel.records import JobRecord

_STATES_IN = {"waiting": (JobState.PENDING, JobState.RECOVERING), "running": (JobState.RUNNING,)}
_LAST_NUMBER = 2**53


class RowsWanted(Spec):
    """Waiting and running jobs come oldest first, and `all` newest first."""

    view: Literal["waiting", "running", "all"] = "all"
    tenant: Name | None = None
    # For `all` only.
    state: JobState | None = None
    # The last job of the page before.
    after: Annotated[int, Field(ge=0, le=_LAST_NUMBER)] = 0
    size: Annotated[int, Field(ge=1, le=100)] = 50


async def job_rows(controller: Controller, wanted: RowsWanted, caller: Caller) -> dict[str, Any]:
    everyone = caller.role is Role.ADMIN and not wanted.tenant
    tenant = None if everyone else caller.acting_for(wanted.tenant)
    controller.settle()
    if wanted.view == "all":
        before, total, skipped = wanted.after or _LAST_NUMBER, None, None
        numbers = controller.store.newest_job_numbers(before, wanted.state, tenant, wanted.size + 1)
    else:
        every = _numbers_in(controller, _STATES_IN[wanted.view], tenant)
        total, skipped = len(every), bisect_right(every, wanted.after)
        numbers = every[skipped : skipped + wanted.size + 1]
    rows = []
    for number in numbers[: wanted.size]:
        await asyncio.sleep(0)  # Finding why a job waits can take a millisecond or more.
        controller.settle()
        if job := controller.find(number):
            rows.append(_row(controller, job, caller))
    return {
        "rows": rows,
        "total": total,
        "skipped": skipped,
        "next": numbers[wanted.size - 1] if numbers[wanted.size :] else None,
        "time_s": controller.clock.now_s,
    }


def _numbers_in(
    controller: Controller, states: tuple[JobState, ...], tenant: str | None
) -> list[int]:
    jobs = controller.state.jobs.values()
    return sorted(j.number for j in jobs if j.state in states and tenant in (None, j.tenant))


def _row(controller: Controller, job: JobRecord, caller: Caller) -> dict[str, Any]:
    refusal = job.refusal
    if job.is_waiting:
        scheduler = controller.kernel.scheduler
        refusal = scheduler.refusal(controller.state, job, controller.clock.now_s)
    return {
        "id": job.id,
        "name": job.spec.name or job.id,
        "tenant": job.tenant,
        "kind": job.spec.kind,
        "is_real": job.is_real,
        "state": job.state,
        "reason": discreet(controller, job.reason, caller),
        "refusal": refusal
        and {
            "cause": refusal.cause,
            "message": discreet(controller, refusal.message, caller),
            "suggestion": discreet(controller, refusal.suggestion, caller),
        },
        "chips": job.spec.chips * job.wanted_gangs,
        "pools": list(dict.fromkeys(share.pool for _, share in job.shares())),
        "priority": job.spec.priority,
        "progress": job.progress_at(controller.confirmed_s(job)),
        "submit_s": job.submit_s,
        "start_s": job.start_s,
        "end_s": job.end_s,
    }
