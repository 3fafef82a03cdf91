"""What the kernel makes of reports from real jobs' workers and their nodes."""

from dataclasses import replace

from myriad.resources import Cause, JobState, Refusal
from myriad.units import format_duration
from myriad_kernel.core import speeds
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.host import NodeResources
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.lifecycle import Lifecycle
from myriad_kernel.core.lost_time import charge, lost_time, note_reloaded
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.revisions import note_loaded
from myriad_kernel.core.step_reports import note_pace, note_saved_in_grace

# Workers that die this often, with nothing achieved in between, will not do better next time.
_MOST_CRASHES = 3
_FIRST_BACKOFF_WALL_S, _LONGEST_BACKOFF_WALL_S = 2.0, 300.0


def handle_task_report(jobs: Lifecycle, report: w.Report, now_s: float) -> None:
    """A report that comes again finds its lease stopped, and changes nothing."""
    if isinstance(report, w.Paced) and not jobs.state.working_under(report.epoch):
        note_saved_in_grace(jobs, report.epoch, report.pace)
    job = jobs.state.holder_of.get(report.epoch)
    if job is None or job.state.ended:
        return
    lease = job.lease(report.epoch)
    if not (jobs.state.working_under(lease.epoch) or lease.exit):
        return
    if not isinstance(report, w.Failed | w.Lost):
        note_reloaded(job, now_s)
    if isinstance(report, w.Measured | w.Paced) and job.running.startup_s is None:
        job.running.startup_s = now_s - lease.start_s
    match report:
        case w.Measured():
            speeds.measure(jobs, job, report, now_s)
        case w.Paced(_, pace):
            note_pace(jobs, job, lease, pace, now_s)
        case w.Checkpointed(_, progress):
            job.saved_progress, job.running.saved_s, job.crashes = progress, now_s, 0
            jobs.touch(job)
        case w.Ready(_, models):
            note_loaded(job, models)
            job.crashes, lease.has_loaded = 0, True
            jobs.touch(job)
        case w.Exited(_, exit):
            lease.exit = exit
            jobs.writes.leases[lease.epoch] = (job, lease)
            jobs.touch(job)
        case w.Finished(_, output):
            job.output, job.exit_status = output, 0
            jobs.end(job, JobState.SUCCEEDED, "", now_s)
        case w.Failed() if job.is_resizable:
            _replica_failed(jobs, job, lease, report, now_s)
        case w.Failed(_, message, _, int()) if job.retried < job.tasks.retries:
            lease.exit = None
            jobs.retry(job, _sentence(message), now_s)
        case w.Failed(_, message, may_pass):
            # A long job may lose many machines, through no fault of its own.
            health = jobs.state.health
            is_cut_off = jobs.state.gang_chips(lease.shares) & (health.unknown | health.left)
            job.crashes, lease.exit = job.crashes + (not is_cut_off), None
            if not may_pass or job.crashes >= _MOST_CRASHES:
                _give_up(jobs, job, report, now_s)
            elif job.state is JobState.RUNNING:
                jobs.halt(job, message, now_s)
        case w.Lost():
            lease.exit = None
            if job.state is JobState.RUNNING and now_s >= job.deadline_s:
                jobs.time_out(job, job.deadline_s)
            elif job.state is JobState.RUNNING:
                jobs.halt(job, "the server was restarted", now_s)


def handle_nodes(jobs: Lifecycle, capacity: NodeResources, now_s: float) -> None:
    """These nodes are all there are. Work on any other goes back to the queue for a new one."""
    state = jobs.state
    assert state.host is not None
    state.host = replace(state.host, capacity=capacity)
    for job in list(state.jobs_with_tasks.values()):
        held = _beside_simulated_chips(job)
        gone = {node for lease in held for node in lease.nodes} - capacity.nodes.keys()
        if gone and not job.is_halted:
            struck = [lease for lease in held if gone.intersection(lease.nodes)]
            for lease in struck:
                lease.exit = None  # What it wrote has gone with the node.
            jobs.interrupt(job, struck, f"node {min(gone)} was lost", now_s)
        if gone and job.is_halted:
            jobs.requeue(job, f"{job.reason} Queued again.", now_s)
    _requeue_without_gpus(jobs, now_s)


def handle_stopping(jobs: Lifecycle, epoch: int, now_s: float) -> None:
    job = jobs.state.holder_of.get(epoch)
    if job and epoch in jobs.state.hosted and job.lease(epoch).stop_by_s is None:
        jobs.begin_grace(job, [job.lease(epoch)], now_s)
        jobs.touch(job)


def _requeue_without_gpus(jobs: Lifecycle, now_s: float) -> None:
    """A host may come back with fewer GPUs, and a lease stored by 0.1.0 names none."""
    capacity = jobs.state.host_capacity
    for job in list(jobs.state.jobs_with_tasks.values()):
        held = _beside_simulated_chips(job)
        struck = [lease for lease in held if not _has_gpus(job, lease, capacity)]
        if struck and not job.is_halted:
            jobs.interrupt(job, struck, "it must be given its GPUs anew", now_s)
        if struck and job.is_halted:
            jobs.requeue(job, f"{job.reason} Queued again.", now_s)


def _beside_simulated_chips(job: JobRecord) -> list[Lease]:
    """A real pool's machines are trays, and its driver reports their loss as such."""
    held = job.open_leases if job.is_halted else job.working_leases
    return [lease for lease in held if not lease.is_on_machines]


def _has_gpus(job: JobRecord, lease: Lease, capacity: NodeResources) -> bool:
    needed = len(job.tasks.each.milligpus_by_device)
    return all(
        len(slot.devices) == needed
        and max(slot.devices, default=-1) < len(capacity.nodes[slot.node].milligpus_by_device)
        for slot in lease.slots
    )


def _replica_failed(
    jobs: Lifecycle, job: JobRecord, lease: Lease, report: w.Failed, now_s: float
) -> None:
    """One that had loaded is replaced at once. One that had not is tried again ever more slowly."""
    others = [each for each in job.working_leases if each is not lease]
    if not lease.has_loaded:
        job.crashes, job.lost = job.crashes + 1, lost_time(job, now_s)
        _charge_loading(job, (now_s - lease.start_s) / (len(others) + 1))
    is_hopeless = job.crashes >= _MOST_CRASHES * (len(others) + 1)
    if not any(each.has_loaded for each in others) and (
        is_hopeless or not (others or report.may_pass)
    ):
        _charge_loading(job, 0.0 if job.served else job.lost.elapsed_s)
        _give_up(jobs, job, report, now_s)
        return
    if not lease.has_loaded:
        _back_off(jobs, job, report.message, now_s)
    jobs.interrupt(job, [lease], report.message, now_s)


def _charge_loading(job: JobRecord, seconds: float) -> None:
    uncharged_s = job.lost.elapsed_s - sum(job.lost.by_cause_s.values())
    charge(job.lost, "restart", min(seconds, uncharged_s))


def _back_off(jobs: Lifecycle, job: JobRecord, cause: str, now_s: float) -> None:
    assert jobs.state.host is not None
    wall_s = min(_FIRST_BACKOFF_WALL_S * 2 ** min(job.crashes - 1, 20), _LONGEST_BACKOFF_WALL_S)
    refusal = Refusal(
        cause=Cause.SOFTWARE,
        message=f"a replica did not load, and the next try is {format_duration(wall_s)} later: "
        f"{cause.rstrip('.')}.",
        suggestion=f"See `myriad logs {job.id}`.",
    )
    jobs.state.backoffs[job.number] = (now_s + wall_s * jobs.state.host.speed, refusal)


def _give_up(jobs: Lifecycle, job: JobRecord, report: w.Failed, now_s: float) -> None:
    again = f" That has happened {job.crashes} times running." if report.may_pass else ""
    if report.status is not None and job.retried:
        again = " It has no retry left."
    job.exit_status = report.status
    jobs.end(job, JobState.FAILED, _sentence(report.message) + again, now_s)


def _sentence(message: str) -> str:
    return f"{message[0].upper()}{message[1:]}"
