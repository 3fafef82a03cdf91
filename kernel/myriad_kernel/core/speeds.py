"""What changes a running job's progress and speed, while its state stays as it is."""

from collections.abc import Mapping
from math import isfinite

from myriad_kernel.core.lifecycle import Lifecycle
from myriad_kernel.core.lost_time import lost_time
from myriad_kernel.core.progress import ProgressRate
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.steps import with_point
from myriad_kernel.core.task_messages import Measured
from myriad_kernel.core.tray_messages import SetRate, StepsTimed
from myriad_kernel.core.uplinks import running_traffic, shares_of


def measure(jobs: Lifecycle, job: JobRecord, report: Measured, now_s: float) -> None:
    step, values = report.step, _finite(report.values)
    is_late = report.keeps_later and step < (job.measured_step or 0)
    # A figure that has diverged loses its last value, which could pass for the job's result.
    latest = {**values, **job.metrics} if is_late else {**job.metrics, **report.values}
    job.metrics = _finite(latest)
    job.measured_step = job.measured_step if is_late else step
    is_curve_ahead = report.keeps_later and job.losses and step < job.losses[-1][0]
    if "loss" in values and not is_curve_ahead:
        job.losses = with_point(job.losses, step, values["loss"])
    job.running.pace = ProgressRate(now_s, min(max(report.progress, 0.0), 1.0), None)
    jobs.writes.metrics.append((job.number, step, values, report.keeps_later))
    jobs.touch(job)


def _finite(figures: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if isfinite(value)}


def observe(jobs: Lifecycle, job: JobRecord, speed: float, since_s: float) -> None:
    attempt = job.running
    job.lost = lost_time(job, since_s)
    attempt.speed = speed
    attempt.pace = attempt.pace.changed(since_s, attempt.healthy_s, speed)
    jobs.touch(job)


def correct_step_time(jobs: Lifecycle, job: JobRecord, timed: StepsTimed) -> None:
    attempt = job.running
    believed = attempt.pace.progress_at(timed.at_s) - timed.start_progress
    progress = min(timed.start_progress + believed * attempt.step_factor / timed.factor, 1.0)
    attempt.step_factor = timed.factor
    pace = ProgressRate(timed.at_s, progress, None)
    attempt.pace = pace.changed(timed.at_s, attempt.healthy_s, attempt.speed)
    jobs.touch(job)


def share_uplinks(jobs: Lifecycle, now_s: float) -> None:
    """Jobs that share an uplink slow each other, and speed up again when one leaves."""
    if not jobs.traffic_changed:
        return
    jobs.traffic_changed = False
    traffic = running_traffic(jobs.state)
    for number, share in shares_of(traffic, jobs.state.inventory.pools).items():
        job = jobs.state.jobs[number]
        if share != (attempt := job.running).uplink_share:
            attempt.uplink_share = share
            attempt.pace = attempt.pace.changed(now_s, attempt.healthy_s, attempt.speed)
            jobs.orders += [SetRate(lease.epoch, attempt.healthy_s) for lease in attempt.leases]
            jobs.touch(job)
