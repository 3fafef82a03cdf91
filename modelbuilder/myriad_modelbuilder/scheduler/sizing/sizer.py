"""A cycle's questions about sizes: at which a job starts, and which running jobs change theirs.

A resize is a stop. The job's new chips are nominated for it, and it starts again on those.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from myriad.units import counted
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import Decision, NotReady, Resize
from myriad_modelbuilder.scheduler.queue.backfill import first_opening, reserve_under_limit
from myriad_modelbuilder.scheduler.queue.buckets import Ageing, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache, with_backoff
from myriad_modelbuilder.scheduler.queue.claims import Claims, Nomination
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.queue.node_room import has_room
from myriad_modelbuilder.scheduler.sizing.objective import (
    LONGEST_WAIT_S,
    Entrant,
    deadline_gain,
    net_gain,
    problem_of,
)
from myriad_modelbuilder.scheduler.sizing.outlook import Outlook, amounts_of, step_s_of
from myriad_modelbuilder.scheduler.sizing.problem import Picks, Problem, chips_in
from myriad_modelbuilder.scheduler.solver import Solver

# In one problem. Half of the running jobs are those with most to gain, and half those with most
# to give.
MOST_WAITING, MOST_RUNNING, MOST_SIZES = 8, 12, 32
# In one cycle.
_MOST_TRIES_FOR_ROOM = 4
# Borrowers are evicted to give a job more than it can have now, if that is so much faster.
_WORTH_RECLAIMING = 1.25

Change = tuple[Entrant, Demand]


class Sized(NamedTuple):
    """The job at the size to start it at now, or else the resizes that make room for it."""

    pending: PendingJob | None = None
    resizes: Sequence[Resize] = ()


class Sizer:
    def __init__(
        self, cache: SchedulerCache, solver: Solver, ageing: Ageing, claims: Claims
    ) -> None:
        self._cache, self._solver, self._ageing, self._claims = cache, solver, ageing, claims
        self._state, self._memory, self._now_s = cache.state, cache.sizing, claims.now_s
        self._is_greedy = cache.state.spec.policy.sizing == "greedy"
        self._tries_for_room = 0
        # For a running job whose sizes are still being planned. No other job waits for that.
        self._planning: NotReady | None = None
        self._memory.begin_cycle(self._now_s)

    def for_start(
        self, head: PendingJob, can_start: Callable[[PendingJob], object], may_resize: bool
    ) -> Sized:
        """A job with no range is given only room: to start at all, or in a faster pool."""
        may_resize = may_resize and self._may_resize and not head.job.lacks_replicas
        is_ranged = bool(head.profile.demand.sizes)
        if not (is_ranged or may_resize):
            return Sized()
        outlook = Outlook(self._state, head.job, head.profile, self._now_s)
        free = self._state.free(self._now_s, head.job.tenant).bit_count()
        ready = [it for it in outlook.sizes if it.chips <= free and can_start(outlook.pending(it))]
        fastest = min(ready, key=step_s_of, default=None)
        if fastest is None:
            self._tries_for_room += may_resize
            if not may_resize or self._tries_for_room > _MOST_TRIES_FOR_ROOM:
                return Sized()
        elif not is_ranged and step_s_of(fastest) == min(map(step_s_of, outlook.sizes)):
            return Sized()
        elif self._is_greedy or (len(ready) == 1 and not may_resize):
            return Sized(outlook.pending(fastest))
        question = (
            head.job.number,
            head.profile,
            may_resize,
            self._circumstances,
            *map(amounts_of, ready),
        )
        if question not in self._memory.answers:
            # With no range, it would start in a slower pool and stay there.
            running = self._running(head, bool(ready) and not is_ranged) if may_resize else []
            changes = self._changes(outlook, outlook.sizes, running, ready) if running else []
            starts = changes and changes[0][0].outlook is outlook
            purpose = f", to make room for {head.job.id}"
            if starts and (resizes := self._resizes(changes, purpose)):
                return Sized(resizes=resizes)
            size = None
            if ready and is_ranged:
                if not (changes and changes[0][1] in ready):
                    changes = self._changes(outlook, ready, [], ready)
                size = changes[0][1] if changes else ready[0]
            self._memory.remember(question, size)
        size = self._memory.answers[question]
        return Sized(outlook.pending(size) if size else None)

    def at_best_size(
        self, pending: PendingJob, can_start: Callable[[PendingJob], object]
    ) -> PendingJob | None:
        """Any job that can start with no other being resized."""
        if pending.profile.demand.sizes:
            return self.for_start(pending, can_start, may_resize=False).pending
        return pending if can_start(pending) else None

    def to_reclaim(self, head: PendingJob, least: PendingJob | None) -> PendingJob | None:
        """Its fastest size within its tenant's quota, if borrowers may be what is in the way."""
        state, account = self._state, self._state.account_of(head.profile)
        if not head.profile.demand.sizes or len(state.accounts) == 1:
            return None
        covered = [it for it in head.profile.demand.sizes if account.covers(amounts_of(it))]
        best = min(covered, key=step_s_of, default=None)
        if not best or (
            least and step_s_of(least.profile.demand) < _WORTH_RECLAIMING * step_s_of(best)
        ):
            return None
        if not any(it.borrowed for name, it in state.accounts.items() if name != head.job.tenant):
            return None
        return Outlook(state, head.job, head.profile, self._now_s).pending(best)

    def rebalance(self) -> Iterator[Decision]:
        """After the queue: running jobs take what is still free, or trade among themselves."""
        # Should that fail, the oldest of them answers for it.
        job = self._state.jobs.get(min(self._memory.running))
        if job and not self._cache.backoff.is_paused(job):
            yield from with_backoff(self._cache, job, self._rebalance(), self._now_s)

    def _rebalance(self) -> Iterator[Resize]:
        question = self._circumstances if self._may_resize else None
        if question and question not in self._memory.answers:
            running = self._running(None)
            changes = self._changes(None, (), running, ()) if running else []
            if resizes := self._resizes(changes, ""):
                yield from resizes
                return
            self._memory.remember(question, None)
            self._memory.review_s = self._next_review_s()
        elif question and self._cache.queue.buckets and self._memory.review_s == math.inf:
            self._memory.review_s = self._next_review_s()
        if self._planning:
            raise self._planning

    @property
    def _may_resize(self) -> bool:
        """One change at a time: until its jobs start, the accounts do not show it."""
        return bool(self._memory.running) and not (self._is_greedy or self._cache.nominations)

    @property
    def _circumstances(self) -> tuple[object, ...]:
        ends_s = (self._cache.busy[n][0] for n in self._memory.running if n in self._cache.busy)
        state, free = self._state, self._cache.free(self._now_s)
        return (
            state.counters.epoch,
            state.leased,
            free,
            self._reserved,
            len(state.holds),
            sum(ends_s),
        )

    @property
    def _reserved(self) -> ChipSet:
        return union(reservation.chips for reservation in self._claims.reservations)

    def _free_to(self, outlooks: Iterable[Outlook]) -> ChipSet:
        """With the chips that are booked for any of their tenants."""
        tenants = {it.job.tenant for it in outlooks} if self._claims.bookings else {""}
        return union(self._cache.free(self._now_s, each) for each in tenants) & ~self._reserved

    # Who takes part

    def _outlooks(self) -> Iterator[Outlook]:
        running = self._memory.running
        for number, profile in list(running.items()):
            job = self._state.jobs.get(number)
            if not (job and job.working_leases and job.may_change_size):
                continue
            try:
                profile = running[number] = profile or self._cache.profile_of(job)
            except NotReady as not_ready:
                self._planning = not_ready
                continue
            if profile.demand.sizes and job.running.speed:
                yield Outlook(self._state, job, profile, self._now_s)

    def _running(self, head: PendingJob | None, now_or_never: bool = False) -> list[Entrant]:
        """A restart could delay a job that has reserved their chips, so those stay as they are."""
        reserved, chips_of = self._reserved, self._state.chips_of
        outlooks = [it for it in self._outlooks() if not chips_of[it.job.number] & reserved]
        lowest = min((it.profile.priority for it in outlooks), default=0)
        level = head.profile.priority if head else lowest
        room = self._room(outlooks)
        entrants, gains = [], {}
        for outlook in outlooks:
            sizes = [
                size
                for size in outlook.sizes
                if _fits(size, room)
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

    def _waiting(self, head: Outlook, room: dict[str, int]) -> Iterator[Entrant]:
        """Those behind it that it should leave room for, up to one that cannot start anyway."""
        cache = self._cache
        ends_s = sorted(end_s for end_s, _ in cache.busy.values() if end_s > self._now_s)
        own_s = min(map(head.left_s, head.sizes))
        in_order = islice(cache.jobs_in_order(self._ageing, self._now_s), 4 * MOST_WAITING)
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
            if not (sizes := [size for size in outlook.sizes if _fits(size, room)]):
                return
            # Each job that ends is taken to start one more.
            turn_s = min(ends_s[turn] - self._now_s, own_s) if ends_s[turn:] else own_s
            yield Entrant(outlook, sizes, max(turn_s, self._wait_s(pending)))

    def _wait_s(self, pending: PendingJob) -> float:
        cache, busy = self._cache, self._cache.busy.values()
        profile = pending.profile
        account = self._state.account_of(profile)
        if not any(
            account.allows(it.amounts, profile.preemptible) for it in profile.demand.options
        ):
            room = reserve_under_limit(cache, pending, self._now_s, is_personal=False)
            return (room.start_s - self._now_s if room else 0.0) or LONGEST_WAIT_S
        openings = (
            first_opening(cache.placer, option, self._state, busy, self._now_s, pending)
            for option in pending.profile.demand.options
        )
        return min((it.start_s - self._now_s for it in openings if it), default=LONGEST_WAIT_S)

    def _chips_for(self, outlooks: Sequence[Outlook]) -> ChipSet:
        """What is free to them, and what they hold and could start on again."""
        state = self._state
        held = union(state.chips_of.get(it.job.number, 0) for it in outlooks)
        return self._free_to(outlooks) | held & ~(state.spares | state.health.unusable)

    def _room(self, outlooks: Sequence[Outlook]) -> dict[str, int]:
        """In the pools where we say who runs."""
        state, chips = self._state, self._chips_for(outlooks)
        pools = (pool for pool in state.inventory.pools if pool not in state.queueing_pools)
        return {pool: state.inventory.within(pool, chips).bit_count() for pool in pools}

    # Solving

    def _changes(
        self,
        head: Outlook | None,
        sizes: Sequence[Demand],
        running: Sequence[Entrant],
        ready: Sequence[Demand],
    ) -> list[Change]:
        """The jobs that start or change size. `head` must start if it has `ready` sizes."""
        state = self._state
        room = self._room([*(it.outlook for it in running), *filter(None, [head])])
        for pool, chips in (amount for size in ready for amount in amounts_of(size)):
            # It may take reserved chips, since it ends before they are wanted.
            room[pool] = max(room[pool], chips + sum(chips_in(it.held, pool) for it in running))
        entrants = list(running)
        if head:
            if not (sizes := [size for size in sizes if _fits(size, room)]):
                return []
            waiting = PendingJob(head.job, head.profile, min(map(head.left_s, sizes)))
            first = Entrant(head, sizes, 0.0 if ready else self._wait_s(waiting))
            entrants = [first, *self._waiting(head, room), *running]
        entrants = [Entrant(it.outlook, _thinned(it.sizes, ready), it.wait_s) for it in entrants]
        problem = problem_of(state, entrants, room, must_start=bool(ready))
        key = ("size", head and head.job.number, bool(running))
        picks = solved(self._solver, key, problem) or ()
        return [(it, it.sizes[pick - 1]) for it, pick in zip(entrants, picks, strict=False) if pick]

    def _resizes(self, changes: Sequence[Change], purpose: str) -> list[Resize]:
        """Nominates chips for all of the changes. Nothing if they resize no job, or do not fit."""
        state, cache, placer = self._state, self._cache, self._cache.placer
        resized = [(it.outlook, size) for it, size in changes if it.outlook.is_running]
        if not resized or not self._are_allowed(changes):
            return []
        room = self._chips_for([it.outlook for it, _ in changes])
        nominations = {}
        for entrant, size in sorted(changes, key=lambda change: -change[1].chips):
            pending, option = entrant.outlook.pending(size), size.options[0]
            barred = self._claims.barred(pending) | state.out_of_service(
                self._now_s, pending.job.tenant
            )
            usable = room & ~barred
            needs_host = size.chips > chips_in(entrant.held)
            if (
                not placer.fits(option, usable)
                or self._claims.crowded_out(pending, option)
                or (needs_host and not has_room(cache, pending, option))
            ):
                return []
            chips = placer.chips_for(option, usable)
            nominations[pending.job.number] = Nomination(option, chips, by_resizing=True)
            room ^= chips
        cache.nominations.update(sorted(nominations.items()))
        return [Resize(it.job, _reason(it, size, purpose)) for it, size in resized]

    def _are_allowed(self, changes: Sequence[Change]) -> bool:
        """The problem knows the limits, but not what jobs that are not preemptible may take."""
        for entrant, size in changes:
            job = entrant.outlook.job
            account = self._state.account_of(job)
            for other, its in changes:
                theirs, yields = (
                    self._state.account_of(other.outlook.job),
                    other.outlook.profile.preemptible,
                )
                account = account.after(other.held, yields, -1, by=theirs)
                if other is not entrant:
                    account = account.after(amounts_of(its), yields, by=theirs)
            if not account.allows(amounts_of(size), job.spec.preemptible):
                return False
        return True

    def _next_review_s(self) -> float:
        """Only while a job waits, or a running one has a faster size that it might get."""
        outlooks = list(self._outlooks())
        room = self._room(outlooks)
        is_open = self._cache.queue.buckets or any(
            it.slowdown(size) < 1 and _fits(size, room) for it in outlooks for size in it.sizes
        )
        return min((it.review_s for it in outlooks if is_open), default=math.inf)


def solved(solver: Solver, key: tuple[object, ...], problem: Problem) -> Picks | None:
    """An answer to an earlier problem stands if it changes nothing, or else is asked for again."""
    if picks := problem.evident():
        return picks
    while True:
        shape, picks = solver.answer(key, lambda: problem.solve)
        if shape == problem.shape:
            return picks
        if not (problem.shape.first_must_start or any(picks or ())):
            return None


def _fits(size: Demand, room: dict[str, int]) -> bool:
    return all(chips <= room.get(pool, 0) for pool, chips in amounts_of(size))


def _spare_chips(entrant: Entrant) -> int:
    return chips_in(entrant.held) - min(size.chips for size in entrant.sizes)


def _thinned(sizes: Sequence[Demand], ready: Sequence[Demand]) -> Sequence[Demand]:
    """Of many, the smallest and the fastest. One that can start now must be among them."""
    if len(sizes) <= MOST_SIZES:
        return sizes
    kept = {*sizes[: MOST_SIZES // 2 - 1], *sorted(sizes, key=step_s_of)[: MOST_SIZES // 2]}
    return [size for size in sizes if size in kept or size in ready[:1]]


def _reason(outlook: Outlook, size: Demand, purpose: str) -> str:
    held, pools = chips_in(outlook.held), size.options[0].pools
    moves = pools != tuple(pool for pool, _ in outlook.held)
    where = f" of {' and '.join(pools)}" * moves
    speed = 1 / outlook.slowdown(size)
    why = f", where it should run {speed:.2f} times as fast"
    if speed <= 1:
        why = purpose or ", since other jobs gain more from its chips"
    if amounts_of(size) == outlook.held:
        return f"Restarting on repaired chips{why}."
    return f"Resizing from {held:,} to {counted(size.chips, 'chip')}{where}{why}."
