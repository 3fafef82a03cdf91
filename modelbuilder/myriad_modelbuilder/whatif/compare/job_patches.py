"""A variant's changes to the jobs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from myriad.specs.any_job import JobSpec
from myriad.specs.cluster import DEFAULT_TENANT
from myriad.specs.jobs import GangSpec, SimulatedServeSpec
from myriad.units import counted, format_duration
from myriad_modelbuilder.whatif.compare.spec import JobFilter, JobPatch
from myriad_modelbuilder.whatif.replay.scenario import JobArrival


def patched_arrivals(
    arrivals: Sequence[JobArrival], patches: Sequence[JobPatch]
) -> Sequence[JobArrival]:
    for patch in patches:
        arrivals = [
            replace(arrival, spec=arrival.spec.model_copy(update=_changes(patch, arrival.spec)))
            if selects(patch.where, arrival.spec)
            else arrival
            for arrival in arrivals
        ]
    return arrivals


def selects(where: JobFilter, job: JobSpec) -> bool:
    in_range = where.min_chips <= job.chips <= (where.max_chips or job.chips)
    return in_range and where.tenant in (None, job.tenant or DEFAULT_TENANT)


def describe(patch: JobPatch, selected: int) -> str:
    interval_s = patch.checkpoint_interval
    changes = {
        "segment": patch.segment,
        "assumed speedup": patch.speedup and f"{patch.speedup:g}×",
        "priority": patch.priority,
        "preemptible": None if patch.preemptible is None else str(patch.preemptible).lower(),
        "checkpoint every": interval_s and format_duration(interval_s),
    }
    listed = ", ".join(f"{name} {value}" for name, value in changes.items() if value is not None)
    return f"{counted(selected, 'job')}: {listed or 'no change'}"


def _changes(patch: JobPatch, job: JobSpec) -> dict[str, Any]:
    changes: dict[str, Any] = {"priority": patch.priority, "preemptible": patch.preemptible}
    if patch.segment:
        # A segment must divide the job, and one that is as large as the job is the job.
        whole = job.chips <= patch.segment
        changes["segment"] = job.chips if whole else math.gcd(job.chips, patch.segment)
    if not isinstance(job, SimulatedServeSpec):
        changes["checkpoint_interval"] = patch.checkpoint_interval
    if patch.speedup and isinstance(job, GangSpec):
        # The limit follows, as its owner would have it: else slower chips would time jobs out.
        changes["duration"] = job.duration / patch.speedup
        changes["time_limit"] = job.time_limit and job.time_limit / patch.speedup
    return {field: value for field, value in changes.items() if value is not None}
