"""What a job's page shows beyond `GetJob`: the jobs that it is tied to, and its steps' times."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import Annotated, Any

from pydantic import Field

from myriad.validation import Spec
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import visible_job
from myriad_kernel.controller import Controller
from myriad_kernel.core.records import JobRecord
from myriad_kernel.store.job_labels import state_counts
from myriad_ops.console.slurm_jobs import slurm_job

_MOST_LISTED = 8


class JobWanted(Spec):
    id: Annotated[str, Field(max_length=64)] = ""


def job_details(controller: Controller, wanted: JobWanted, caller: Caller) -> dict[str, Any]:
    """Only jobs of one tenant wait for each other, so whoever sees this job sees those."""
    job = visible_job(controller, wanted.id, caller)
    state = controller.state
    later = _by_sweep(state.dependencies.downstream([job.number]))
    # What has ended has left memory, and is of less interest.
    references = sorted(job.spec.after, key=lambda each: _number(each) not in state.jobs)
    earlier = (_awaited(controller, each) for each in references[:_MOST_LISTED])
    return {
        "after": list(filter(None, earlier)),
        "dependents": later[:_MOST_LISTED],
        "more_dependents": len(later[_MOST_LISTED:]),
        "slurm": slurm_job(job),
        "total_steps": job.steps and job.steps.pace.total_steps,
        "step_curve": job.steps.curve if job.steps else (),
    }


def _number(reference: str) -> int:
    return int(reference.partition("-")[2])


def _awaited(controller: Controller, reference: str) -> dict[str, Any] | None:
    if (job := controller.find(_number(reference))) is None:
        return None
    if job.sweep and reference == job.sweep.id:
        return _named(reference, job) | {
            "states": state_counts(controller.store.engine, job.sweep.numbers)
        }
    return _named(job.id, job) | {"state": job.state}


def _by_sweep(jobs: Iterable[JobRecord]) -> list[dict[str, Any]]:
    """A sweep's jobs make one row."""
    rows: dict[str, dict[str, Any]] = {}
    for job in sorted(jobs, key=attrgetter("number")):
        if job.sweep is None:
            rows[job.id] = _named(job.id, job) | {"state": job.state}
            continue
        if job.sweep.id not in rows:
            rows[job.sweep.id] = _named(job.sweep.id, job) | {"states": Counter()}
        rows[job.sweep.id]["states"][job.state] += 1
    return list(rows.values())


def _named(id: str, job: JobRecord) -> dict[str, Any]:
    return {"id": id, "name": job.spec.name or id}
