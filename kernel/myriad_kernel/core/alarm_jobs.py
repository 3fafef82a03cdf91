"""Which jobs an alarm hits: those that it stops, slows, or will have moved."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from myriad_hwsim.faults import Action, Event, Severity
from myriad_kernel.core.chipset import union
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import AlarmRaised


def with_jobs_hit(state: ClusterState, alarms: Sequence[AlarmRaised]) -> list[AlarmRaised]:
    """Adds the jobs that each hits now to those that it names already.

    A new alarm needs this before the kernel acts on it, since its jobs then move elsewhere.
    """
    nearby = state.holders(union(map(state.health.chips_out, alarms)))
    working = [job for job in nearby if not job.is_leaving]
    named = []
    for raised in alarms:
        numbers = {*raised.jobs, *_jobs_hit(state, raised, working)}
        # A probe repeats an alarm that stands.
        earlier = state.health.alarms.get((raised.pool, raised.alarm.key))
        if earlier and raised.alarm.severity is not Severity.OK:
            numbers.update(earlier.jobs)
        named.append(replace(raised, jobs=tuple(sorted(numbers))))
    return named


def _jobs_hit(state: ClusterState, raised: AlarmRaised, jobs: Iterable[JobRecord]) -> list[int]:
    alarm = raised.alarm
    is_exit = alarm.action is Action.RESTART_JOB or alarm.message_id is Event.RANK_EXITED
    chips = state.inventory.across(raised.pool, alarm.chips)
    if alarm.action in (Action.TAKE_OUT, Action.DRAIN):
        chips = state.health.chips_out(raised)
    elif alarm.severity is Severity.OK or not (is_exit or alarm.message_id is Event.POWER_CAPPED):
        return []
    return [
        job.number
        for job in jobs
        if state.chips_of[job.number] & chips & ~state.gang_chips(job.running.idle)
        # A crash concerns the run that crashed, not one that has started there since.
        and (not is_exit or any(lease.is_stalled for lease in job.open_leases))
    ]
