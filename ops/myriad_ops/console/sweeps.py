"""Sweeps, and their jobs side by side. `ListJobs` would repeat each job's whole spec."""

import asyncio
from typing import Annotated, Any

from pydantic import Field

from myriad.errors import NotFound
from myriad.resources import Role
from myriad.specs.jobs import HIDDEN
from myriad.validation import Name, Spec
from myriad_kernel.access import Caller
from myriad_kernel.api.job_selection import listed_tenants, selected
from myriad_kernel.api.jobs import redact
from myriad_kernel.controller import Controller
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.views import job_dates
from myriad_kernel.store.job_labels import Label, state_counts
from myriad_ops.console.history import LAST_NUMBER, History

_SWEEPS_IN_A_PAGE = 25
_JOBS_IN_A_SLICE = 20
_LONGEST_REASON = 200
_Numbers = Annotated[tuple[int, ...], Field(max_length=1000)]


class SweepsWanted(Spec):
    tenant: Name | None = None
    owner: Annotated[str, Field(max_length=256)] = ""
    after: Annotated[int, Field(ge=0, le=LAST_NUMBER)] = 0


class SweepWanted(Spec):
    id: Annotated[str, Field(max_length=64)] = ""
    # Only these jobs, and without their variables: those that the page has not seen end.
    numbers: _Numbers | None = None
    with_losses: bool = False


async def sweep_rows(
    controller: Controller, history: History, wanted: SweepsWanted, caller: Caller
) -> dict[str, Any]:
    seen = set[int]()

    def is_another_sweep(_number: int, _tenant: str, label: Label) -> bool:
        if label.sweep is None or label.sweep in seen or wanted.owner not in ("", label.owner):
            return False
        seen.add(label.sweep)
        return True

    tenants = listed_tenants(controller.state.spec, wanted.tenant or "", caller)
    controller.settle()
    page = await history.page(wanted.after, _SWEEPS_IN_A_PAGE, tenants, test=is_another_sweep)
    jobs = list(filter(None, map(controller.find, page.numbers)))
    # The next page starts past the whole of this one's last sweep.
    ends = [job.sweep.first for job in jobs if job.sweep]
    return {
        "rows": [_summary(controller, job) for job in jobs],
        "next": page.next and min([page.next, *ends]),
    }


async def sweep(controller: Controller, wanted: SweepWanted, caller: Caller) -> dict[str, Any]:
    if not wanted.id.startswith("sweep-"):
        raise NotFound(f"There is no sweep with the id {wanted.id!r}.", "SWEEP_NOT_FOUND")
    (numbers,) = selected(controller, [wanted.id], caller).named.ranges
    first = controller.find(numbers.start)
    assert first is not None
    summary, rows = _summary(controller, first), []
    asked = numbers if wanted.numbers is None else filter(numbers.__contains__, wanted.numbers)
    for count, number in enumerate(asked, 1):
        if count % _JOBS_IN_A_SLICE == 0:
            await asyncio.sleep(0)
            controller.settle()
        if job := controller.find(number):
            rows.append(_job(controller, job, wanted, caller))
    waits = _first_wait(controller, numbers, caller)
    return summary | {"jobs": rows, "after": first.spec.after, "first_wait": waits}


def _first_wait(controller: Controller, numbers: range, caller: Caller) -> dict[str, str] | None:
    """The jobs are alike, and to find why each one waits could take seconds."""
    state = controller.state
    live = filter(None, map(state.jobs.get, numbers))
    if (job := next((each for each in live if each.is_waiting), None)) is None:
        return None
    refusal = controller.kernel.scheduler.refusal(state, job, controller.clock.now_s)
    return {"id": job.id, "why": redact(controller, refusal.message, caller)} if refusal else None


def _summary(controller: Controller, job: JobRecord) -> dict[str, Any]:
    """From any of its jobs."""
    assert job.sweep is not None
    return {
        "id": job.sweep.id,
        "name": job.spec.name or job.sweep.id,
        "tenant": job.tenant,
        "owner": job.owner,
        "size": job.sweep.size,
        "variables": list(job.sweep.variables),
        "states": state_counts(controller.store.engine, job.sweep.numbers),
        "submit_unix_s": job_dates(job, controller.state.host).get("submit_unix_s"),
    }


def _job(
    controller: Controller, job: JobRecord, wanted: SweepWanted, caller: Caller
) -> dict[str, Any]:
    row = {
        "number": job.number,
        "id": job.id,
        "state": job.state,
        "is_settled": job.is_settled,
        "reason": redact(controller, job.reason, caller)[:_LONGEST_REASON],
        "step": job.measured_step,
        "took_s": job.took_s,
        "metrics": dict(job.metrics),
    }
    if wanted.with_losses:
        row["losses"] = job.losses
    if wanted.numbers is None and job.sweep:
        # As in `GetJob`, since a value may be a key.
        row["variables"] = {
            name: HIDDEN if caller.role is Role.VIEWER else value
            for name, value in job.sweep.variables.items()
        }
    return row
