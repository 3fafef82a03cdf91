"""What the kernel makes of reports from trays. It fences; the scheduler recovers."""

from myriad.resources import JobState
from myriad.specs.cluster import HoldSpec
from myriad_hwsim.faults import Action
from myriad_kernel.core import hold_changes, speeds
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet, blocks_touched
from myriad_kernel.core.leases import Lease, Share
from myriad_kernel.core.lifecycle import Lifecycle
from myriad_kernel.core.records import JobRecord

# A job this far behind its predicted step time has its chips probed.
_STRAGGLING = 0.97
_QUARANTINE_S = 86400.0


def handle_tray_report(jobs: Lifecycle, report: m.Report, now_s: float) -> None:
    state = jobs.state
    match report:
        case m.RunEnded(epoch) if job := state.holder_of.get(epoch):
            _run_ended(jobs, job, report, now_s)
        case m.SpeedSeen(epoch, since_s, speed) if job := state.working_under(epoch):
            job.lease(epoch).is_stalled = not speed
            if not job.is_resizable:
                speeds.observe(jobs, job, speed, since_s)
            if speed < _STRAGGLING:
                jobs.orders.append(m.Probe(epoch))
        case m.StepsTimed(epoch) if job := state.working_under(epoch):
            speeds.correct_step_time(jobs, job, report)
        case m.Probed(epoch) if (job := state.working_under(epoch)) and job.lease(epoch).is_stalled:
            cause = "it made no progress, and no chip stood out"
            jobs.interrupt(job, [job.lease(epoch)], cause, now_s)
        case m.AlarmRaised():
            jobs.writes.alarms.append(report)
            _heed(jobs, report, now_s)
            _quarantine_repeat_offender(jobs, report, now_s)
        case m.TraysDown(chips, last_heard_s, cause):
            state.health.lose_contact(chips)
            for job, leases in _working_on(jobs, chips):
                job.note_failure(share for each in leases for share in each.shares if share.nodes)
                if not job.is_resizable:
                    speeds.observe(jobs, job, 0.0, last_heard_s)
                jobs.interrupt(job, leases, cause, now_s)
        case m.TraysLeaving(chips, reason):
            state.health.lose_contact(chips)
            for job, leases in _working_on(jobs, chips):
                if job.is_resizable and len(leases) < len(job.working_leases):
                    jobs.shrink(job, leases, reason, now_s)
                elif not job.has_exited:
                    jobs.preempt(job, reason, now_s)
        case m.TraysUp(chips, alarms):
            state.health.forget(chips)
            for raised in alarms:
                _heed(jobs, raised, now_s)


def _heed(jobs: Lifecycle, raised: m.AlarmRaised, now_s: float) -> None:
    health, alarm, inventory = jobs.state.health, raised.alarm, jobs.state.inventory
    health.note(raised, jobs.state.leased)
    if alarm.action not in (Action.TAKE_OUT, Action.RESTART_JOB):
        return
    trays, chips = health.chips_out(raised), inventory.across(raised.pool, alarm.chips)
    is_fatal = alarm.action is Action.TAKE_OUT
    for job, leases in _working_on(jobs, trays if is_fatal else chips):
        # A crash concerns the run that crashed, not one that has started there since.
        if struck := [lease for lease in leases if is_fatal or lease.is_stalled]:
            part = Share.of(inventory.pools[raised.pool], list(blocks_touched(alarm.chips, 1)))
            job.note_failure([part])
            jobs.interrupt(job, struck, f"{raised.pool}/{alarm.origin}: {alarm.message}", now_s)


def _quarantine_repeat_offender(jobs: Lifecycle, raised: m.AlarmRaised, now_s: float) -> None:
    health, alarm, inventory = jobs.state.health, raised.alarm, jobs.state.inventory
    if alarm.action not in (Action.TAKE_OUT, Action.RESTART_JOB):
        return
    trays = health.chips_out(raised)
    is_whole = trays & inventory.simulated
    # A real job's own mistakes raise Xids too, and must not cost others the card.
    if not is_whole and alarm.action is Action.RESTART_JOB:
        return
    names = inventory.tray_names(trays) if is_whole else (f"{raised.pool}/{alarm.origin}",)
    watched = jobs.state.spec.policy.early_drain and len(names) == 1
    if watched and health.is_repeat_offender(trays, now_s):
        hold = HoldSpec(targets=names, duration=_QUARANTINE_S, note="Failed repeatedly.")
        hold_changes.add_hold(jobs, hold, now_s)


def _run_ended(jobs: Lifecycle, job: JobRecord, report: m.RunEnded, now_s: float) -> None:
    lease = job.lease(report.epoch)
    end_s = max(report.at_s, lease.start_s)
    if job.is_resizable and report.outcome is m.Outcome.STOPPED and lease in job.working_leases:
        jobs.interrupt(job, [lease], "its trays stopped it", now_s)
    # Workers hold their chips through the grace period, until their processes are gone.
    jobs.close(job, lease, now_s if lease.nodes else report.at_s)
    if job.is_leaving or lease.is_dropped:
        jobs.touch(job)
    elif report.outcome is m.Outcome.FINISHED:
        jobs.end(job, JobState.SUCCEEDED, "", end_s)
    elif report.outcome is m.Outcome.TIMED_OUT and _was_extended(job, lease, report.at_s):
        jobs.preempt(job, "Its time limit was extended just too late to keep it running.", now_s)
    elif report.outcome is m.Outcome.TIMED_OUT and not job.is_halted:
        jobs.time_out(job, end_s)
    else:
        if not job.is_halted:
            jobs.halt(job, "its trays stopped it", now_s)
        if job.is_halted:
            jobs.requeue(job, f"{job.reason} Queued again.", now_s)


def _was_extended(job: JobRecord, lease: Lease, timed_out_s: float) -> bool:
    return not (job.is_halted or lease.exit) and timed_out_s < job.deadline_s


def _working_on(jobs: Lifecycle, chips: ChipSet) -> list[tuple[JobRecord, list[Lease]]]:
    """The running gangs that use these chips, and do not just hold them for idle replicas."""
    state, found = jobs.state, []
    for job in state.holders(chips):
        used = chips & ~state.gang_chips(job.running.idle)
        if leases := state.leases_on(job, used):
            found.append((job, leases))
    return found
