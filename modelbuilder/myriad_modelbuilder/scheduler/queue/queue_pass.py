"""One cycle's way through the queue: which bucket is next, and when a server has done enough."""

import heapq
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator

from myriad_modelbuilder.scheduler.queue.buckets import Ageing, Bucket, JobProfile, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims

# A server's cycle stops at either of these, serves the calls that wait, and goes on in the next.
MOST_DECISIONS = 64
MOST_WASTED_TRIES = 64
# Looking through so many running jobs, for victims or for an opening, is as much work as one try.
_RUNNING_JOBS_IN_A_TRY = 64
# After so many changes with no cycle reaching the end, half of each goes to untried buckets.
MOST_RESTARTS = 4


class QueuePass:
    """Within a tenant the order is priority, then age, so a small job never overtakes a large one
    merely because it fits the quota. Tenants take turns by the sort key of their next job.
    """

    def __init__(self, cache: SchedulerCache, ageing: Ageing, claims: Claims) -> None:
        self._cache, self._ageing, self._claims = cache, ageing, claims
        self._index = cache.index
        # A replay has no callers to keep waiting.
        self._is_bounded = cache.state.host is not None
        self.decisions = 0
        self._claims_made = 0
        self._work, self._wasted = 0, 0.0
        self._has_skipped = self._has_advanced = False
        self._lines = self._index.lines if self._index else {}
        # Whether a further cycle must follow, even if nothing changes.
        self.is_unfinished = False
        # Each tenant's buckets as a heap. Of a deep queue's it holds only the next from the index,
        # and any that come round again.
        self._own: dict[str, list[tuple[int, int, Bucket]]] = defaultdict(list)
        self._drawn: dict[str, tuple[int, Bucket]] = {}

    def note_search(self) -> None:
        """The bucket being served has had the running jobs looked through."""
        self._work += len(self._cache.busy)

    def note_decision(self) -> None:
        self.decisions += 1
        if self._index:
            self._index.forget_failures()

    def buckets(self, matters: Callable[[Bucket], bool]) -> Iterator[Bucket]:
        """In scheduling order, and a bucket again for as long as it gets shorter."""
        own, sort_key, now_s = self._own, self._cache.sort_key, self._claims.now_s
        turns: list[tuple[tuple[float, ...], int, str]] = []

        def enter(tenant: str) -> None:
            buckets = own[tenant]
            # In a deep queue, one that does not matter is worth ruling others out by.
            while buckets and not self._index and not matters(buckets[0][2]):
                heapq.heappop(buckets)
            if buckets:
                negated_level, number, bucket = buckets[0]
                rank = sort_key(now_s, bucket.head, -negated_level) if len(own) > 1 else ()
                heapq.heappush(turns, (rank, number, tenant))

        self._begin()
        for tenant in own:
            enter(tenant)
        while turns:
            if self._is_bounded and self._is_spent():
                self.is_unfinished = True
                return
            tenant = heapq.heappop(turns)[2]
            bucket = heapq.heappop(own[tenant])[2]
            length = len(bucket.jobs)
            if self._index:
                yield from self._try_indexed(bucket, matters)
            elif matters(bucket):
                yield bucket
            if 0 < len(bucket.jobs) < length:
                self._push(bucket)
            if tenant in self._drawn and self._drawn[tenant][1] is bucket:
                self._draw(tenant, self._drawn.pop(tenant)[0] + 1)
            enter(tenant)
        if self._index:
            self._index.end_round()
            self.is_unfinished = self._has_skipped

    def _begin(self) -> None:
        cache = self._cache
        if self._index:
            claimants = (r.pending.profile for r in cache.reservations.values())
            buckets = filter(None, map(cache.queue.buckets.get, claimants))
            self._index.begin_cycle(tuple(cache.nominations), buckets)
            for tenant in self._lines:
                self._draw(tenant, 0)
        else:
            for bucket in cache.queue.buckets.values():
                self._push(bucket)

    def _push(self, bucket: Bucket) -> None:
        entry = (-self._ageing.level(bucket.head), bucket.by_age[0], bucket)
        heapq.heappush(self._own[bucket.profile.tenant], entry)

    def _draw(self, tenant: str, start: int) -> None:
        assert self._index is not None
        line, untried = self._lines[tenant], self._skips_tried
        self._has_skipped |= untried
        if found := self._index.next_hopeful(line, start, self._claims_made, untried=untried):
            self._drawn[tenant] = found
            self._push(found[1])

    @property
    def _skips_tried(self) -> bool:
        """So that constant changes cannot keep the end of the queue from ever being tried."""
        if not (self._is_bounded and self._index):
            return False
        return self._index.restarts >= MOST_RESTARTS and self._wasted >= MOST_WASTED_TRIES / 2

    def _is_spent(self) -> bool:
        if self.decisions >= MOST_DECISIONS:
            return True
        return self._wasted >= MOST_WASTED_TRIES and (self._has_advanced or not self._skips_tried)

    def _try_indexed(self, bucket: Bucket, matters: Callable[[Bucket], bool]) -> Iterator[Bucket]:
        cache, index = self._cache, self._index
        assert index is not None
        if not bucket.jobs or index.is_ruled_out(bucket, self._claims_made):
            return
        head, claims, before = bucket.head, self._count_claims(), (self.decisions, len(bucket.jobs))
        was_tried, self._work = index.was_tried(bucket, self._claims_made), 0
        if was_tried and self._skips_tried:
            self._has_skipped = True
            return
        if matters(bucket):
            yield bucket
        if self._count_claims() > claims:
            index.note_claim(self._claims_made, head.job.number)
            self._claims_made += 1
        elif (self.decisions, len(bucket.jobs)) == before:
            self._wasted += 1 + self._work / _RUNNING_JOBS_IN_A_TRY
            self._has_advanced |= not was_tried
            index.rule_out(bucket, self._claims_made)
            is_special = head.job.number in cache.nominations or cache.backoff.has_failed(head.job)
            if not (is_special or cache.backoff.is_bucket_paused(bucket.profile)):
                self._rule_out_harder(bucket, head)

    def _count_claims(self) -> int:
        cache = self._cache
        return len(self._claims.reservations) + bool(cache.host_kept) + len(cache.guarantee_kept)

    def _rule_out_harder(self, bucket: Bucket, head: PendingJob) -> None:
        """But not a job that is short enough to miss a claim which this one ran into."""
        assert self._index is not None
        missed_s = (s for s in self._claims.windows_s() if s < head.expected_s)
        # A job of unknown length takes its chance with holds.
        endless = head.expected_s == math.inf or not self._claims.holds
        self._index.rule_out_harder(
            bucket,
            self._claims_made,
            next(missed_s, -math.inf),
            self._most_allowed(head.profile),
            endless,
        )

    def _most_allowed(self, profile: JobProfile) -> float:
        """A job that its tenant's limit blocks may reserve room, which a smaller did not."""
        account = self._cache.state.accounts[profile.tenant]
        reserving = (each.pending.profile.tenant for each in self._claims.reservations)
        if not account.is_bounded(profile.preemptible) or profile.tenant in reserving:
            return math.inf
        pools = [option.pools[0] for option in profile.demand.options]

        def is_blocked(chips: int) -> bool:
            return not any(account.allows(((pool, chips),), profile.preemptible) for pool in pools)

        if is_blocked(profile.demand.chips):
            return math.inf
        return bisect_left(range(self._cache.state.inventory.count + 1), True, key=is_blocked) - 1
