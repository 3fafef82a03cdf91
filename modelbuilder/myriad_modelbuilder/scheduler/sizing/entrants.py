"""The few waiting and running jobs whose sizes are chosen together, and the chips for them."""

import math
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import islice

from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import NotReady
from myriad_modelbuilder.scheduler.queue.backfill import first_opening, reserve_under_limit
from myriad_modelbuilder.scheduler.queue.buckets import Ageing, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.queue.order import jobs_in_order
from myriad_modelbuilder.scheduler.sizing.objective import (
    LONGEST_WAIT_S,
    Entrant,
    deadline_gain,
    net_gain,
)
from myriad_modelbuilder.scheduler.sizing.outlook import Outlook, amounts_of
from myriad_modelbuilder.scheduler.sizing.problem import chips_in

# In one problem. Half of the running jobs are those with most to gain, and half those with most
# to give, out of no more than the third number.
MOST_WAITING, MOST_RUNNING, _MOST_LOOKED_AT = 8, 12, 48


class Entrants:
    def __init__(self, cache: SchedulerCache, ageing: Ageing, claims: Claims) -> None:
        self._cache, self._ageing, self._claims = cache, ageing, claims
        self._state, self._memory, self._now_s = cache.state, cache.sizing, claims.now_s
        # For a running job whose sizes are still being planned. No other job waits for that.
        self.planning: NotReady | None = None

    @property
    def reserved(self) -> ChipSet:
        return union(reservation.chips for reservation in self._claims.reservations)

    def _free_to(self, outlooks: Sequence[Outlook]) -> ChipSet:
        """With the chips that are booked for any of their tenants."""
        tenants = {it.job.tenant for it in outlooks} if self._claims.bookings else {""}
        free = union(self._cache.free(self._now_s, each) for each in tenants)
        return free & ~(self.reserved | self._soon_cleared(outlooks))

    def _soon_cleared(self, outlooks: Sequence[Outlook]) -> ChipSet:
        """A job that grew onto these would be stopped for their hold before that had paid."""
        return union(
            chips
            for hold, chips in self._claims.holds
            for it in outlooks
            if it.is_running
            and hold.spec.mode != "cordon"
            and hold.start_s < self._now_s + min(it.shortest_stay_s, it.left_s(None))
            and not self._state.is_booked_for(hold, it.job.tenant)
        )

    def _looked_at(self) -> list[int]:
        """Of many running jobs: the largest, and others by turns."""
        numbers, half = list(self._memory.running), _MOST_LOOKED_AT // 2
        if len(numbers) <= _MOST_LOOKED_AT:
            return numbers
        chips_of = self._state.chips_of
        largest = nlargest(half, numbers, key=lambda number: chips_of.get(number, 0).bit_count())
        first = self._memory.turns * half % len(numbers)
        return list(dict.fromkeys([*largest, *(numbers + numbers)[first : first + half]]))

    def _outlooks(self) -> Iterator[Outlook]:
        running = self._memory.running
        for number in self._looked_at():
            job = self._state.jobs.get(number)
            if not (job and job.working_leases and job.may_change_size):
                continue
            try:
                profile = running[number] = running[number] or self._cache.profile_of(job)
            except NotReady as not_ready:
                self.planning = not_ready
                continue
            if profile.demand.sizes and job.running.speed:
                yield Outlook(self._state, job, profile, self._now_s)

    def running(self, head: PendingJob | None, now_or_never: bool = False) -> list[Entrant]:
        """A restart could delay a job that has reserved their chips, so those stay as they are."""
        reserved, chips_of = self.reserved, self._state.chips_of
        outlooks = [it for it in self._outlooks() if not chips_of[it.job.number] & reserved]
        lowest = min((it.profile.priority for it in outlooks), default=0)
        level = head.profile.priority if head else lowest
        room = self.room(outlooks)
        entrants, gains = [], {}
        for outlook in outlooks:
            sizes = [
                size
                for size in outlook.sizes
                if has_room_for(size, room)
                and (outlook.profile.priority <= level or outlook.slowdown(size) < 1)
                and outlook.may_take(size, now_or_never)
            ]
            if sizes:
                entrants.append(Entrant(outlook, sizes))
                gains[outlook.job] = max(
                    net_gain(outlook, size) + deadline_gain(outlook, size) for size in sizes
                )
        entrants.sort(key=lambda it: -gains[it.outlook.job])
        gaining = [it for it in entrants[: MOST_RUNNING // 2] if gains[it.outlook.job] > 0]
        giving = sorted(entrants[len(gaining) :], key=lambda it: -_spare_chips(it))
        return [*gaining, *giving][:MOST_RUNNING] if gaining or head else []

    def waiting(self, head: Outlook, room: dict[str, int]) -> Iterator[Entrant]:
        """Those behind it that it should leave room for, up to one that cannot start anyway."""
        cache = self._cache
        ends_s = sorted(end_s for end_s, _ in cache.busy.values() if end_s > self._now_s)
        own_s = min(map(head.left_s, head.sizes))
        in_order = islice(jobs_in_order(cache, self._ageing, self._now_s), 4 * MOST_WAITING)
        behind = (
            pending
            for pending in in_order
            if pending.job is not head.job
            and pending.job.is_waiting
            and pending.job.number not in cache.nominations
            and pending.profile.priority >= head.profile.priority
            and all(pending is not each.pending for each in self._claims.reservations)
        )
        for turn, pending in enumerate(islice(behind, MOST_WAITING - 1)):
            outlook = Outlook(self._state, pending.job, pending.profile, self._now_s)
            if not (sizes := [size for size in outlook.sizes if has_room_for(size, room)]):
                return
            # Each job that ends is taken to start one more.
            turn_s = min(ends_s[turn] - self._now_s, own_s) if ends_s[turn:] else own_s
            yield Entrant(outlook, sizes, max(turn_s, self.wait_s(pending)))

    def wait_s(self, pending: PendingJob) -> float:
        cache, busy = self._cache, self._cache.busy.values()
        profile = pending.profile
        account = self._state.account_of(profile)
        if not any(
            account.allows(it.amounts, profile.preemptible) for it in profile.demand.options
        ):
            room = reserve_under_limit(cache, pending, self._now_s, is_personal=False)
            # A start that is overdue, or not known, is put at now or earlier.
            wait_s = room.start_s - self._now_s if room else 0.0
            return wait_s if wait_s > 0 else LONGEST_WAIT_S
        openings = (
            first_opening(cache.placer, option, self._state, busy, self._now_s, pending)
            for option in pending.profile.demand.options
        )
        return min((it.start_s - self._now_s for it in openings if it), default=LONGEST_WAIT_S)

    def chips_for(self, outlooks: Sequence[Outlook]) -> ChipSet:
        """What is free to them, and what they hold and could start on again."""
        state = self._state
        held = union(state.chips_of.get(it.job.number, 0) for it in outlooks)
        return self._free_to(outlooks) | held & ~(state.spares | state.health.unusable)

    def room(self, outlooks: Sequence[Outlook]) -> dict[str, int]:
        """In the pools where we say who runs."""
        state, chips = self._state, self.chips_for(outlooks)
        pools = (pool for pool in state.inventory.pools if pool not in state.queueing_pools)
        return {pool: state.inventory.within(pool, chips).bit_count() for pool in pools}

    def next_review_s(self) -> float:
        """Only while a job waits, or a running one has a faster size that it might get."""
        outlooks = list(self._outlooks())
        room = self.room(outlooks)
        is_crowded = len(self._memory.running) > _MOST_LOOKED_AT
        is_open = (
            is_crowded
            or self._cache.queue.buckets
            or any(
                it.slowdown(size) < 1 and has_room_for(size, room)
                for it in outlooks
                for size in it.sizes
            )
        )
        return min((it.review_s for it in outlooks if is_open), default=math.inf)


def has_room_for(size: Demand, room: dict[str, int]) -> bool:
    return all(chips <= room.get(pool, 0) for pool, chips in amounts_of(size))


def _spare_chips(entrant: Entrant) -> int:
    return chips_in(entrant.held) - min(size.chips for size in entrant.sizes)
