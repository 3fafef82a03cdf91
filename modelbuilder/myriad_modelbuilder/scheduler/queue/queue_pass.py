"""One cycle's way through the queue: which bucket is next, and when a server has done enough."""

import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from myriad_modelbuilder.scheduler.queue.bucket_index import UserLimit
from myriad_modelbuilder.scheduler.queue.buckets import Ageing, Bucket, JobProfile, Line, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims
from myriad_modelbuilder.scheduler.queue.order import sort_key, user_key

# A server's cycle stops at either of these, serves the calls that wait, and goes on in the next.
MOST_DECISIONS = 16
MOST_WASTED_TRIES = 8
# Looking through so many running jobs, for victims or for an opening, is as much work as one try.
_RUNNING_JOBS_IN_A_TRY = 64
# After so many changes with no cycle reaching the end, half of each goes to untried buckets.
MOST_RESTARTS = 4


class QueuePass:
    """Within a tenant the order is priority, then its users' fair share, then age, so a small job
    never overtakes a large one merely because it fits the quota.
    Tenants take turns by the sort key of their next job.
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
        # Each line's buckets as a heap. Of a deep queue's it holds only the next from the index,
        # and any that come round again.
        self._own: dict[Line, list[tuple[int, int, Bucket]]] = defaultdict(list)
        self._drawn: dict[Line, tuple[int, Bucket]] = {}
        # Each tenant's lines as a heap, and the tenants as one, with the decisions made till then.
        self._users: dict[str, list[tuple[int, tuple[float, ...], int, Line]]] = defaultdict(list)
        self._turns: list[tuple[tuple[float, ...], int, str, int]] = []

    def note_search(self) -> None:
        """The bucket being served has had the running jobs looked through."""
        self._work += len(self._cache.busy)

    def note_decision(self) -> None:
        self.decisions += 1
        if self._index:
            self._index.forget_failures()

    def buckets(self, matters: Callable[[Bucket], bool]) -> Iterator[Bucket]:
        """In scheduling order, and a bucket again for as long as it gets shorter."""
        self._begin()
        for line in self._own:
            self._enter_line(line, matters)
        for tenant in self._users:
            self._enter_tenant(tenant)
        while self._turns:
            if self._is_bounded and self._is_spent():
                self.is_unfinished = True
                return
            _, _, tenant, decisions = heapq.heappop(self._turns)
            # Otherwise a sibling's start may have changed its rank.
            if decisions == self.decisions or not self._cache.state.accounts[tenant].above:
                line = heapq.heappop(self._users[tenant])[3]
                yield from self._take_turn(line, matters)
                self._enter_line(line, matters)
            self._enter_tenant(tenant)
        if self._index:
            self._index.end_round()
            self.is_unfinished = self._has_skipped

    def _take_turn(self, line: Line, matters: Callable[[Bucket], bool]) -> Iterator[Bucket]:
        bucket = heapq.heappop(self._own[line])[2]
        length = len(bucket.jobs)
        if self._index:
            yield from self._try_indexed(bucket, matters)
        elif matters(bucket):
            yield bucket
        if 0 < len(bucket.jobs) < length:
            self._push(bucket)
        if line in self._drawn and self._drawn[line][1] is bucket:
            self._draw(line, self._drawn.pop(line)[0] + 1)

    def _enter_line(self, line: Line, matters: Callable[[Bucket], bool]) -> None:
        buckets = self._own[line]
        # In a deep queue, one that does not matter is worth ruling others out by.
        while buckets and not self._index and not matters(buckets[0][2]):
            heapq.heappop(buckets)
        if buckets:
            negated_level, number, bucket = buckets[0]
            has_rivals = line[0] in self._shared_tenants
            rank = user_key(self._cache, self._claims.now_s, bucket.head) if has_rivals else ()
            heapq.heappush(self._users[line[0]], (negated_level, rank, number, line))

    def _enter_tenant(self, tenant: str) -> None:
        if users := self._users[tenant]:
            negated_level, _, number, line = users[0]
            head, now_s = self._own[line][0][2].head, self._claims.now_s
            rank = (
                sort_key(self._cache, now_s, head, -negated_level) if len(self._users) > 1 else ()
            )
            heapq.heappush(self._turns, (rank, number, tenant, self.decisions))

    def _begin(self) -> None:
        cache = self._cache
        if self._index:
            claimants = (r.pending.profile for r in cache.reservations.values())
            buckets = filter(None, map(cache.queue.buckets.get, claimants))
            self._index.begin_cycle(tuple(cache.nominations), buckets)
            for line in self._lines:
                self._draw(line, 0)
        else:
            for bucket in cache.queue.buckets.values():
                self._push(bucket)
        lines = Counter(tenant for tenant, _ in self._own)
        self._shared_tenants = {tenant for tenant, count in lines.items() if count > 1}

    def _push(self, bucket: Bucket) -> None:
        entry = (-self._ageing.level(bucket.head), bucket.by_age[0], bucket)
        heapq.heappush(self._own[bucket.profile.line], entry)

    def _draw(self, line: Line, start: int) -> None:
        assert self._index is not None
        rows, untried = self._lines[line], self._skips_tried
        self._has_skipped |= untried
        self._index.note_lowest_running(line, self._cache.lowest_running(line))
        limit = self._user_limit(line)
        if found := self._index.next_hopeful(
            rows, start, self._claims_made, limit, untried=untried
        ):
            self._drawn[line] = found
            self._push(found[1])

    def _user_limit(self, line: Line) -> UserLimit | None:
        """None while a bucket that is over the limit might yet have room kept for it."""
        state, (tenant, user) = self._cache.state, line
        if state.shared:  # A part of a chip that its user holds takes no room.
            return None
        if (room := state.accounts[tenant].of(user).user_room) <= 0:
            return UserLimit(room)
        kept = self._claims.personal.get(line)
        if kept and kept.pending.is_current and kept.pending.profile.demand.chips > room:
            first, window_s = kept.pending, self._claims.window_s(kept.start_s)
            return UserLimit(room, first.profile.priority, first.job.number, window_s)
        return None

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
        missed_s = (s for s in self._claims.windows_s(head) if s < head.expected_s)
        # A job of unknown length takes its chance with holds.
        endless = head.expected_s == math.inf or not self._claims.holds
        self._index.rule_out_harder(
            bucket,
            self._claims_made,
            next(missed_s, -math.inf),
            self._most_allowed(head.profile),
            endless,
            not self._is_held_by_its_user(head),
        )

    def _is_held_by_its_user(self, head: PendingJob) -> bool:
        """Its failure then says nothing of colleagues' jobs."""
        is_over = head.profile.demand.chips > self._cache.state.account_of(head.profile).user_room
        return is_over or self._claims.personal_ahead(head) is not None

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
