"""The alarms that stand now, and the newest of the log. `ListHardwareEvents` goes oldest first."""

import heapq
from functools import partial
from typing import Any

from myriad_hwsim.faults import Severity
from myriad_kernel.api.hardware import job_ids
from myriad_kernel.controller import Controller
from myriad_kernel.core.alarm_jobs import with_jobs_hit
from myriad_kernel.core.clock import Timeline
from myriad_kernel.core.tray_messages import AlarmRaised

_MOST_SHOWN = 100


def alarms(controller: Controller) -> dict[str, Any]:
    controller.settle()
    active = controller.state.health.alarms.values()
    gravest = heapq.nlargest(_MOST_SHOWN, active, key=_gravity)
    gravest = with_jobs_hit(controller.state, controller.store.with_logged_jobs(gravest))
    row = partial(_row, controller.timeline)
    return {
        "active": list(map(row, gravest)),
        "active_count": len(active),
        "log": list(map(row, reversed(controller.store.latest_alarms(0.0, _MOST_SHOWN)))),
        "time_s": controller.clock.now_s,
    }


def _gravity(raised: AlarmRaised) -> tuple[bool, int, float]:
    """A cabinet's alarm comes before those of the trays that it took down."""
    alarm = raised.alarm
    return alarm.severity is Severity.CRITICAL, alarm.chips.bit_count(), alarm.time_s


def _row(timeline: Timeline, raised: AlarmRaised) -> dict[str, Any]:
    alarm = raised.alarm
    return {
        "time_s": alarm.time_s,
        "unix_s": timeline.unix_s(alarm.time_s),
        "origin": f"{raised.pool}/{alarm.origin}",
        "source": f"{raised.pool}/{alarm.source}",
        "severity": alarm.severity,
        "message": alarm.message,
        "action": alarm.action,
        "chips": alarm.chips.bit_count(),
        "jobs": job_ids(raised.jobs),
    }
