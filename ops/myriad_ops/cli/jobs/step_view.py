"""A real job's steps and times, as people read them."""

import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from myriad.dates import format_date
from myriad.units import format_duration

if TYPE_CHECKING:
    from myriad import Job

_BARS = "▁▂▃▄▅▆▇█"


def step_fields(job: "Job") -> list[tuple[str, str | None]]:
    return [
        ("step time", _step_time(job)),
        ("slow node", job.slow_reason),
        ("loss", _curve(job.loss_curve)),
        ("ends", _end(job)),
    ]


def date_fields(job: "Job") -> list[tuple[str, str]]:
    dates = {"submitted": job.submit_unix_s, "started": job.start_unix_s, "ended": job.end_unix_s}
    return [(name, format_date(at, seconds=True)) for name, at in dates.items() if at]


def span(job: "Job", cluster_s: float) -> str:
    """In real time for a real job."""
    return format_duration(cluster_s / (job.clock_speed or 1.0))


def took(job: "Job") -> str | None:
    if job.clock_speed and job.start_unix_s is not None and job.end_unix_s is not None:
        return format_duration(max(job.end_unix_s - job.start_unix_s, 0.0))
    if job.start_s is None or job.end_s is None:
        return None
    return f"{format_duration(job.end_s - job.start_s)} of cluster time"


def _step_time(job: "Job") -> str | None:
    measured = job.measured_step_s and f"{format_duration(job.measured_step_s)} measured"
    if job.plan is None or not hasattr(job.spec, "command"):
        return measured or None
    predicted = f"{format_duration(job.plan.step_s)} predicted"
    if any(re.search(r"/tray-\d+$", share.tray) for share in job.placement):
        predicted += " for the simulated chips, which do none of its work"
    else:
        predicted += f" (basis: {job.plan.basis})"
    return f"{measured}, {predicted}" if measured else predicted


def _curve(losses: Sequence[float]) -> str | None:
    if len(losses) < 2:
        return None
    low, height = min(losses), (max(losses) - min(losses)) or 1.0
    bars = "".join(_BARS[round((loss - low) / height * (len(_BARS) - 1))] for loss in losses)
    return f"{losses[0]:.4g} {bars} {losses[-1]:.4g}"


def _end(job: "Job") -> str | None:
    if job.expected_end_unix_s is None:
        return None
    if (left_s := job.expected_end_unix_s - time.time()) < 1:
        return "about now, at its measured pace"
    date = format_date(job.expected_end_unix_s)
    return f"in about {format_duration(left_s)}, at {date}, if it keeps its pace"
