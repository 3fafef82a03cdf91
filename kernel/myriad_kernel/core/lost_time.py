"""Where every second of a job's time went.

Lost are detection, waiting for chips after a fault, start-up, repeated work, checkpoint stalls, and
the matching share of time behind slow hardware or on fewer chips. Waiting after a preemption,
sharing an uplink and a size that no fault caused are the scheduler's doing, and count neither way.
"""

from collections.abc import Iterable

from myriad.resources import JobState, Plan
from myriad_kernel.core.attempts import Attempt
from myriad_kernel.core.records import JobRecord, LostTime


def lost_time(job: JobRecord, until_s: float) -> LostTime:
    """The job's account carried forward to `until_s`, if its state holds until then."""
    before = job.lost
    span_s = until_s - before.until_s if until_s > before.until_s else 0.0
    after = LostTime(before.until_s + span_s, before.elapsed_s, before.by_cause_s.copy())
    if not span_s:
        return after
    if job.is_halted or (job.state is JobState.PENDING and job.requeued_s is not None):
        charge(after, "waiting", span_s)
    elif job.state is JobState.RUNNING:
        starting_s = min(max(job.running.ready_s - before.until_s, 0.0), span_s)
        charge(after, "restart", starting_s)
        _charge_running(after, job.running, span_s - starting_s)
    else:
        return after
    after.elapsed_s += span_s
    return after


def note_reloaded(job: JobRecord, now_s: float) -> None:
    """A real job's worker has reported, so whatever restart it was in has ended."""
    if (attempt := job.running).is_reloading:
        job.lost = lost_time(job, now_s)
        charge(job.lost, "restart", now_s - attempt.ready_s)
        attempt.ready_s, attempt.is_reloading = max(now_s, attempt.ready_s), False


def size_share_after(job: JobRecord, plan: Plan | None) -> float:
    """For the next attempt of a job with a range of sizes. Only a fault lowers it."""
    last = job.attempt
    if not (job.spec.has_range and plan and last and last.plan):
        return 1.0
    share = min(last.size_share * last.plan.step_s / plan.step_s, 1.0)
    if job.requeued_s is not None:
        return share
    # It may have been resized because faults had slowed it.
    return max(share, last.size_share * last.active_share / last.displacement)


def charge(lost: LostTime, cause: str, seconds: float) -> None:
    if seconds > 1e-9:
        lost.by_cause_s[cause] = lost.by_cause_s.get(cause, 0.0) + seconds


def refund(lost: LostTime, cause: str, seconds: float) -> None:
    if seconds:
        charge(lost, cause, lost.by_cause_s.pop(cause, 0.0) - seconds)


def effective_time(accounts: Iterable[tuple[LostTime, int]]) -> float:
    """One less lost over elapsed, with each account weighted by its job's chips."""
    lost_s = elapsed_s = 0.0
    for account, chips in accounts:
        lost_s += chips * sum(account.by_cause_s.values())
        elapsed_s += chips * account.elapsed_s
    return max(1 - lost_s / elapsed_s, 0.0) if elapsed_s else 1.0


def _charge_running(lost: LostTime, attempt: Attempt, span_s: float) -> None:
    if not attempt.speed:
        charge(lost, "detection", span_s)
        return
    if (
        attempt.active_share
        == attempt.speed
        == attempt.displacement
        == 1 + attempt.safeguards.overhead
        == 1
    ):
        return
    for cause, kept in (
        ("fewer_replicas", attempt.active_share * attempt.size_share),
        ("slowed", attempt.speed / attempt.displacement),
        ("checkpoints", 1 / (1 + attempt.safeguards.overhead)),
    ):
        charge(lost, cause, span_s * (1 - kept))
        span_s *= kept
