"""What the kernel makes of reports from a pool's own queue."""

from myriad.resources import EventType, JobState
from myriad_kernel.core import requests as q
from myriad_kernel.core.chipset import highest_of, union
from myriad_kernel.core.lifecycle import Lifecycle

# After a serving job that runs was refused one more replica.
_ASK_AGAIN_WALL_S = 300.0


def handle_queue_report(jobs: Lifecycle, report: q.Report, now_s: float) -> None:
    state = jobs.state
    if isinstance(report, q.Occupied):
        # Only the counts are known. Which device a job gets is for the queue to say.
        trays, mine = state.inventory.nodes, state.inventory.chips_in.get(report.pool, 0)
        state.occupied = state.occupied & ~mine | union(
            highest_of(trays.get((report.pool, name), 0) & ~state.leased, count)
            for name, count in report.chips.items()
        )
    elif isinstance(report, q.Revoked):
        _revoke(jobs, report, now_s)
    elif (job := state.requests.get(report.number)) and (request := job.request):
        match report:
            case q.Queued(_, refusal, start_unix_s, is_pinned):
                before = (request.refusal, request.start_unix_s, request.wanted, request.granted)
                now = (refusal, start_unix_s, request.wanted * is_pinned, ())
                if now != before:
                    request.refusal, request.start_unix_s, request.wanted, request.granted = now
                    jobs.touch(job)
            case q.Granted(_, nodes) if state.held_nodes(request.pool, now_s).keys() & nodes:
                jobs.withdraw(job)
                message = "A node that it was given is cordoned. It asks again."
                jobs.record(job, EventType.UPDATED, message, now_s)
            case q.Granted(_, nodes, known_as) if nodes != request.granted:
                request.granted, request.wanted, request.known_as = nodes, (), known_as
                jobs.touch(job)
            case q.Refused(_, refusal) if job.state is JobState.RUNNING:
                assert state.host is not None
                jobs.withdraw(job)
                state.backoffs[job.number] = now_s + _ASK_AGAIN_WALL_S * state.host.speed, refusal
                message = f"A further replica was refused. {refusal}"
                jobs.record(job, EventType.UPDATED, message, now_s)
            case q.Refused(_, refusal):
                jobs.reject(job, refusal, now_s)
            case q.Dropped(_, cause, True):
                jobs.end(job, JobState.CANCELLED, cause, now_s)
            case q.Dropped(_, cause):
                jobs.withdraw(job)
                jobs.record(job, EventType.UPDATED, f"{cause} It asks again.", now_s)


def _revoke(jobs: Lifecycle, report: q.Revoked, now_s: float) -> None:
    job = jobs.state.working_under(report.epoch)
    if job is None or job.has_exited:
        return
    if report.is_cancelled:
        jobs.end(job, JobState.CANCELLED, report.cause, now_s)
    elif job.is_resizable and (job.lease(report.epoch).has_loaded or not report.is_fatal):
        # Such as at the partition's time limit. Other replicas carry on, and this one is replaced.
        job.preemptions += report.is_preempted
        jobs.interrupt(job, [job.lease(report.epoch)], report.cause, now_s)
    elif report.is_fatal:
        jobs.end(job, JobState.FAILED, report.cause, now_s)
    elif report.is_preempted:
        jobs.preempt(job, report.cause, now_s)
    else:
        jobs.interrupt(job, [job.lease(report.epoch)], report.cause, now_s)
