"""Whose turn it is: between tenants, between a tenant's users, and in the whole queue."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush, merge

from myriad_modelbuilder.scheduler.queue.buckets import (
    Ageing,
    Bucket,
    Line,
    PendingJob,
)
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.entitlement import Entitlement


def sort_key(
    cache: SchedulerCache, now_s: float, pending: PendingJob, level: int
) -> tuple[float, ...]:
    """Owners, then who borrows nearest; then priority, gathering chips, and fair share."""
    account, claim = cache.state.accounts[pending.profile.tenant], cache.entitlement(pending)
    shares = cache.fair_share.scores(account, now_s, cache.state.spec.policy.fair_share_half_life)
    if cache.state.spec.policy.rebalance_after:
        # Otherwise past use would hand out chips that rebalancing then takes back.
        present = (each.borrowed_share for each in (*account.above[::-1], account))
        shares = [share for pair in zip(present, shares, strict=True) for share in pair]
    depth = 0
    if account.above and claim is Entitlement.BORROWS_CHIPS:
        amounts = [option.amounts for option in pending.profile.demand.options]
        groups = enumerate(account.above[::-1], 1)
        depth = max((n for n, group in groups if any(map(group.covers, amounts))), default=0)
    return (claim, -depth, -level, not _is_gathering(cache, pending), *shares)


def user_key(cache: SchedulerCache, now_s: float, pending: PendingJob) -> tuple[float, ...]:
    """Among a tenant's jobs of one priority."""
    account, policy = cache.state.account_of(pending.profile), cache.state.spec.policy
    share = cache.fair_share.user_score(account, now_s, policy.fair_share_half_life)
    return (not _is_gathering(cache, pending), share)


def _is_gathering(cache: SchedulerCache, pending: PendingJob) -> bool:
    """Fair share would give each piece that comes free to another, and starve a large job."""
    reservation = cache.reservations.get(pending.job.number)
    return reservation is not None and reservation.is_gathering


def jobs_in_order(cache: SchedulerCache, ageing: Ageing, now_s: float) -> Iterator[PendingJob]:
    """All waiting jobs, in the order that they would take if the sort keys stayed."""
    level, rank = ageing.level, partial(sort_key, cache, now_s)

    def place(pending: PendingJob) -> tuple[int, int]:
        return -level(pending), pending.job.number

    def turn(pending: PendingJob) -> tuple[int, tuple[float, ...], int]:
        return -level(pending), user_key(cache, now_s, pending), pending.job.number

    lines: dict[Line, list[Bucket]] = defaultdict(list)
    if not cache.index:
        for bucket in sorted(cache.queue.buckets.values(), key=lambda it: place(it.head)):
            lines[bucket.profile.line].append(bucket)
    by_user: dict[str, list[Iterator[PendingJob]]] = defaultdict(list)
    for line in cache.index.lines if cache.index else lines:
        buckets = cache.index.in_order(line) if cache.index else iter(lines[line])
        by_user[line[0]].append(_jobs_of(buckets, place))
    by_tenant = (merge(*its, key=turn) if its[1:] else its[0] for its in by_user.values())
    return merge(*by_tenant, key=lambda p: (rank(p, level(p)), p.job.number))


def _jobs_of(
    buckets: Iterator[Bucket], place: Callable[[PendingJob], tuple[int, int]]
) -> Iterator[PendingJob]:
    """The buckets come in the order of their oldest jobs, so none is opened before its turn."""
    heap: list[tuple[tuple[int, int], int, Bucket]] = []
    if bucket := next(buckets, None):
        heap.append((place(bucket.head), 0, bucket))
    while heap:
        _, nth, bucket = heappop(heap)
        yield bucket.jobs[bucket.by_age[nth]]
        if nth + 1 < len(bucket.by_age):
            heappush(heap, (place(bucket.jobs[bucket.by_age[nth + 1]]), nth + 1, bucket))
        if nth == 0 and (bucket := next(buckets, None)):
            heappush(heap, (place(bucket.head), 0, bucket))
