"""A cycle's questions about sizes: at which a job starts, and which running jobs change theirs.

A resize is a stop. The job's new chips are nominated for it, and it starts again on those.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from myriad.units import counted
from myriad_kernel.core.decisions import Decision, Resize
from myriad_modelbuilder.scheduler.queue.buckets import Ageing, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims, Nomination
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.queue.guard import with_backoff
from myriad_modelbuilder.scheduler.queue.node_room import has_room
from myriad_modelbuilder.scheduler.sizing.entrants import Entrants, has_room_for
from myriad_modelbuilder.scheduler.sizing.objective import Entrant, problem_of
from myriad_modelbuilder.scheduler.sizing.outlook import Outlook, amounts_of, step_s_of
from myriad_modelbuilder.scheduler.sizing.problem import Picks, Problem, chips_in
from myriad_modelbuilder.scheduler.solver import Solver

# In one problem, for each job.
_MOST_SIZES = 32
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
        self._cache, self._solver, self._claims = cache, solver, claims
        self._state, self._memory, self._now_s = cache.state, cache.sizing, claims.now_s
        self._is_greedy = cache.state.spec.policy.sizing == "greedy"
        self._tries_for_room = 0
        self._entrants = Entrants(cache, ageing, claims)
        self._memory.begin_cycle(self._now_s)

    def for_start(
        self, head: PendingJob, can_start: Callable[[PendingJob], object], may_resize: bool
    ) -> Sized:
        """A job with no range is given only room: to start at all, or in a faster pool."""
        # An error that it has met may have been a running job's, in this very problem.
        is_plain = head.job.lacks_replicas or self._cache.backoff.has_failed(head.job)
        may_resize = may_resize and self._may_resize and not is_plain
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
            running = (
                self._entrants.running(head, bool(ready) and not is_ranged) if may_resize else []
            )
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
        outlook = Outlook(state, head.job, head.profile, self._now_s)
        covered = [it for it in outlook.sizes if account.covers(amounts_of(it))]
        best = min(covered, key=step_s_of, default=None)
        if not best or (
            least and step_s_of(least.profile.demand) < _WORTH_RECLAIMING * step_s_of(best)
        ):
            return None
        if not any(it.borrowed for name, it in state.accounts.items() if name != head.job.tenant):
            return None
        return outlook.pending(best)

    def rebalance(self) -> Iterator[Decision]:
        """After the queue: running jobs take what is still free, or trade among themselves."""
        # Should that fail, the oldest of them answers for it.
        job = self._state.jobs.get(min(self._memory.running))
        if job and not self._cache.backoff.is_paused(job):
            yield from with_backoff(self._cache, job, self._rebalance(), self._now_s)

    def _rebalance(self) -> Iterator[Resize]:
        question = self._circumstances if self._may_resize else None
        if question and question not in self._memory.answers:
            running = self._entrants.running(None)
            changes = self._changes(None, (), running, ()) if running else []
            if resizes := self._resizes(changes, ""):
                yield from resizes
                return
            self._memory.remember(question, None)
            self._memory.review_s = self._entrants.next_review_s()
            self._memory.turns += 1
        elif question and self._cache.queue.buckets and self._memory.review_s == math.inf:
            self._memory.review_s = self._entrants.next_review_s()
        if self._entrants.planning:
            raise self._entrants.planning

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
            self._entrants.reserved,
            len(state.holds),
            sum(ends_s),
            state.host and (state.host.is_disk_full, *state.host.budgets),
        )

    def _changes(
        self,
        head: Outlook | None,
        sizes: Sequence[Demand],
        running: Sequence[Entrant],
        ready: Sequence[Demand],
    ) -> list[Change]:
        """The jobs that start or change size. `head` must start if it has `ready` sizes."""
        state = self._state
        room = self._entrants.room([*(it.outlook for it in running), *filter(None, [head])])
        for pool, chips in (amount for size in ready for amount in amounts_of(size)):
            # It may take reserved chips, since it ends before they are wanted.
            room[pool] = max(room[pool], chips + sum(chips_in(it.held, pool) for it in running))
        entrants = list(running)
        if head:
            if not (sizes := [size for size in sizes if has_room_for(size, room)]):
                return []
            waiting = PendingJob(head.job, head.profile, min(map(head.left_s, sizes)))
            first = Entrant(head, sizes, 0.0 if ready else self._entrants.wait_s(waiting))
            entrants = [first, *self._entrants.waiting(head, room), *running]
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
        room = self._entrants.chips_for([it.outlook for it, _ in changes])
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


def _thinned(sizes: Sequence[Demand], ready: Sequence[Demand]) -> Sequence[Demand]:
    """Of many, the smallest and the fastest. One that can start now must be among them."""
    if len(sizes) <= _MOST_SIZES:
        return sizes
    kept = {*sizes[: _MOST_SIZES // 2 - 1], *sorted(sizes, key=step_s_of)[: _MOST_SIZES // 2]}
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
