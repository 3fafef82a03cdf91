"""Keeps an error in one job's decisions from ending the cycle."""

from collections.abc import Iterator

from myriad_kernel.core.decisions import Decision, Grow, NotReady, Postpone, Replace, Start
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.validation import validate_decision
from myriad_modelbuilder.scheduler.queue.backoff import REASON
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache


def with_backoff(
    cache: SchedulerCache, job: JobRecord, decisions: Iterator[Decision], now_s: float
) -> Iterator[Decision]:
    """The decisions for a job. Should making them fail, it steps out of the queue for a pause.

    A replay raises the error instead: it would only meet it again, and its figures would be wrong.
    """
    host = cache.state.host
    return _guarded(cache, job, decisions, now_s, host.speed) if host else decisions


def _guarded(
    cache: SchedulerCache, job: JobRecord, decisions: Iterator[Decision], now_s: float, speed: float
) -> Iterator[Decision]:
    try:
        for decision in decisions:
            # The kernel's own refusal would end the whole cycle, and every later one at this job.
            validate_decision(cache.state, decision, now_s)
            yield decision
            if isinstance(decision, Start | Grow | Replace):
                cache.backoff.forget(decision.job)
    except NotReady:
        raise
    except Exception as error:
        pending = cache.queue.find(job.number)
        cache.queue.discard(job.number)
        cache.nominations.pop(job.number, None)
        cache.damage.pop(job.number, None)
        bucket = pending and pending.profile
        is_first = cache.backoff.record(job, bucket, error, now_s, speed)
        if is_first and not job.state.ended:
            yield Postpone(job, REASON)
