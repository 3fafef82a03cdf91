"""Changing the time limit of a job that runs."""

from myriad.errors import Conflict
from myriad.resources import EventType
from myriad.units import format_duration
from myriad_kernel.core.lifecycle import Lifecycle
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import SetDeadline


def check_extension(state: ClusterState, job: JobRecord, limit: float, now_s: float) -> None:
    """`limit` is the whole of it, by the job's own clock."""
    is_ending = job.is_leaving or job.has_exited or now_s >= job.deadline_s
    if is_ending and not job.is_halted:
        raise Conflict(f"{job.id} is being stopped already.", "NOT_RUNNING")
    attempt = job.running
    ran_s = (attempt.halted_s or now_s) - attempt.start_s - attempt.time_added_s
    if limit <= (ran := ran_s / state.speed_for(job)):
        raise Conflict(
            f"{job.id} has run for {format_duration(ran)}, so a time limit of "
            f"{format_duration(limit)} would end it. Give the whole limit, not what to add.",
            "TIME_LIMIT_PASSED",
        )


def extend(jobs: Lifecycle, job: JobRecord, limit: float, by: str, now_s: float) -> None:
    check_extension(jobs.state, job, limit, now_s)
    job.spec = job.spec.model_copy(update={"time_limit": limit})
    job.running.time_limit_s = limit * jobs.state.speed_for(job) + job.running.time_added_s
    jobs.orders += [SetDeadline(lease.epoch, job.deadline_s) for lease in job.working_leases]
    message = f"Its time limit was set to {format_duration(limit)} by {by}."
    jobs.record(job, EventType.UPDATED, message, now_s)
