"""The usual case on a cluster that keeps up: one job has come, it fits, and nothing else is afoot.

A cycle would start it on the same chips, after setting up an order and claims that are all empty.
"""

from collections.abc import Iterator

from myriad_kernel.core.decisions import Decision
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.guard import with_backoff
from myriad_modelbuilder.scheduler.queue.starter import Offers, Starter


def start_lone_job(cache: SchedulerCache, starter: Starter, now_s: float) -> Iterator[Decision]:
    """For a cache that is quiet. It decides nothing if there is any choice to make."""
    state, (bucket,) = cache.state, cache.queue.buckets.values()
    pending, profile = bucket.head, bucket.profile
    demand, option = profile.demand, profile.demand.options[0]
    has_choice = demand.workload or demand.sizes or demand.options[1:] or bucket.by_age[1:]
    is_special = option.workers or state.shared or state.queueing_pools or pending.job.attempt
    if has_choice or is_special or not cache.backoff.is_empty:
        return iter(())
    free, is_allowed = cache.free(now_s), state.account_of(profile).allows
    if not (is_allowed(option.amounts, profile.preemptible) and cache.placer.fits(option, free)):
        return iter(())
    starting = _start(cache, starter, pending, [(option, free)], now_s)
    return with_backoff(cache, pending.job, starting, now_s)


def _start(
    cache: SchedulerCache, starter: Starter, pending: PendingJob, offers: Offers, now_s: float
) -> Iterator[Decision]:
    yield starter.start(cache, pending, offers, pending.profile.priority)
    cache.update(pending.job, now_s)
    cache.queue.discard(pending.job.number)
