"""A cycle under Slurm's rules: its main pass, and its backfill pass when that is due."""

import math
from collections.abc import Iterator
from functools import partial
from heapq import merge
from itertools import takewhile

from myriad_hwsim.fabric.masks import bits
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import Decision, Preempt, Start
from myriad_kernel.core.leases import Share
from myriad_modelbuilder.scheduler.planning.workload import length_s
from myriad_modelbuilder.scheduler.queue.cache import Busy, SchedulerCache
from myriad_modelbuilder.scheduler.queue.checkpoint_policy import checkpoint_policy_for
from myriad_modelbuilder.scheduler.queue.claims import Reservation
from myriad_modelbuilder.scheduler.queue.slurm_nodes import Shape
from myriad_modelbuilder.scheduler.queue.slurm_plan import Booking, Plan
from myriad_modelbuilder.scheduler.queue.slurm_rules import IN_ORDER, SlurmRules, Waiting

# `bf_max_job_test`.
_MOST_TESTED = 500
# Even when no tries are left.
_ALWAYS_BOOKED = 8


class SlurmPasses:
    def __init__(self, cache: SchedulerCache, rules: SlurmRules, now_s: float) -> None:
        self._cache, self._rules, self._now_s = cache, rules, now_s
        self._state, self._inventory = cache.state, cache.state.inventory
        self._free = cache.free(now_s)
        self._plans: dict[str, Plan] = {}

    def run(self) -> Iterator[Decision]:
        rules, now_s, epoch = self._rules, self._now_s, self._state.counters.epoch
        has_ends = bool(self._free & ~rules.free) or len(self._cache.busy) < rules.running
        has_changed = has_ends or rules.has_arrivals
        if rules.has_arrivals:
            rules.main_s = min(rules.main_s, now_s + rules.settings.start_delay_s)
        if has_ends or rules.main_s <= now_s:
            rules.main_s = math.inf
            yield from self._main_pass()
        if rules.backfill_s <= now_s:
            rules.backfill_s, rules.last_backfill_s = math.inf, now_s
            has_changed, epoch = False, self._state.counters.epoch
            yield from self._backfill_pass()
        has_changed |= self._state.counters.epoch > epoch
        if has_changed and rules.backfill_s == math.inf and self._might_backfill():
            rules.expect_backfill(now_s)
        rules.has_arrivals, rules.free, rules.running = False, self._free, len(self._cache.busy)

    def _might_backfill(self) -> bool:
        most = self._most_chips()
        sizes = (profile.demand.chips for profile in self._cache.queue.buckets)
        return self._state.spec.policy.backfill and any(chips <= most for chips in sizes)

    def _most_chips(self) -> int:
        """That a job could start on now."""
        return self._free.bit_count() or int(bool(self._state.shared))

    def _main_pass(self) -> Iterator[Decision]:
        """In order of priority. The first job that must wait for a pool closes it to the rest."""
        closed: set[str] = set()

        def while_open(pools: tuple[str, ...], line: list[Waiting]) -> Iterator[Waiting]:
            return takewhile(lambda _: not closed.issuperset(pools), line[:_MOST_TESTED])

        is_cut_short = True
        while is_cut_short:
            lines, epoch = self._rules.lines, self._state.counters.epoch
            is_cut_short = any(len(line) > _MOST_TESTED for line in lines.values())
            for waiting in merge(*(while_open(*each) for each in lines.items()), key=IN_ORDER):
                shapes = [s for s in self._allowed(waiting) if s.nodes.pool.name not in closed]
                if found := self._room_now(waiting, shapes):
                    yield from self._start(waiting, *found)
                elif busy := [shape for shape in shapes if self._waits_for_jobs(shape)]:
                    closed.update(shape.nodes.pool.name for shape in busy)
                    yield from self._preempt_for(waiting, busy)
            is_cut_short &= self._state.counters.epoch > epoch

    def _backfill_pass(self) -> Iterator[Decision]:
        """Every job that must wait books nodes, and a later one starts if it avoids them all.

        Bookings only ever take room away, so a job is booked only while one behind it could start.
        """
        lines = (line[:_MOST_TESTED] for line in self._rules.lines.values())
        queue = sorted((each for line in lines for each in line), key=IN_ORDER)[:_MOST_TESTED]
        self._cache.reservations = {}
        # For each shape, the shortest limit at which it has no room.
        hopeless_s: dict[tuple[Shape, ...], float] = {}
        booked, most = 0, self._most_chips()
        small = [(at, w) for at, w in enumerate(queue) if w.pending.profile.demand.chips <= most]
        for place, waiting in small:
            limit_s = waiting.asks.limit_s
            if limit_s >= hopeless_s.get(waiting.shapes, math.inf):
                continue
            shapes = self._allowed(waiting)
            while (found := self._room_now(waiting, shapes)) and booked < place:
                if self._rules.tries_left <= 0 and len(self._cache.reservations) >= _ALWAYS_BOOKED:
                    self._rules.was_rationed = True
                    break
                self._book(queue[booked])
                booked += 1
            if found:
                yield from self._start(waiting, *found)
                booked = place + 1
            elif len(shapes) == len(waiting.shapes) and not self._state.shared:
                hopeless_s[waiting.shapes] = limit_s

    def _allowed(self, waiting: Waiting) -> list[Shape]:
        """A job that its tenant's limit holds back stands in nobody's way."""
        pending = waiting.pending
        if self._cache.queue.find(pending.job.number) is not pending:
            self._rules.discard(waiting)
            return []
        account, preemptible = self._state.account_of(pending.job), pending.profile.preemptible
        if not account.is_bounded(preemptible):
            return list(waiting.shapes)
        options = zip(waiting.shapes, pending.profile.demand.options, strict=True)
        return [shape for shape, option in options if account.allows(option.amounts, preemptible)]

    def _room_now(self, waiting: Waiting, shapes: list[Shape]) -> tuple[Shape, ChipSet] | None:
        job = waiting.pending.job
        for shape in shapes:
            plan = self._plan(name := shape.nodes.pool.name)
            if job.chip_share < 1:
                shared = self._state.shared.with_room(job, job.chip_share)
                if shared := self._inventory.within(name, shared) & plan.healthy:
                    return shape, shared
            if shape.fits(usable := plan.usable_now(waiting.asks.limit_s)):
                return shape, usable
        return None

    def _waits_for_jobs(self, shape: Shape) -> bool:
        """Rather than for nodes that are down or held."""
        plan = self._plan(shape.nodes.pool.name)
        return shape.fits(plan.healthy) and not shape.fits(plan.free)

    def _book(self, waiting: Waiting) -> None:
        bookings = []
        for shape in self._allowed(waiting):
            plan = self._plan(shape.nodes.pool.name)
            if booking := plan.booking_for(shape, waiting.asks.limit_s):
                bookings.append((booking, shape))
            self._rules.tries_left -= plan.tries
        if bookings:
            booking, shape = min(bookings, key=lambda each: each[0].start_s)
            self._plan(name := shape.nodes.pool.name).book(booking)
            pending, chips = waiting.pending, self._inventory.across(name, booking.chips)
            option = pending.profile.demand.options[waiting.shapes.index(shape)]
            self._cache.reservations[pending.job.number] = Reservation(
                pending, option, booking.start_s, True, True, chips
            )

    def _start(self, waiting: Waiting, shape: Shape, usable: ChipSet) -> Iterator[Decision]:
        cache, job, pool = self._cache, waiting.pending.job, shape.nodes.pool
        gang = (Share.of(pool, list(bits(shape.take(usable)))),)
        checkpoints = checkpoint_policy_for(job.spec, None, self._state.spec.policy)
        yield Start(job, (gang,), length_s(job.spec, math.nan), job.spec.priority, checkpoints)
        cache.update(job, self._now_s)
        cache.queue.discard(job.number)
        cache.reservations.pop(job.number, None)
        self._rules.discard(waiting)
        self._free = cache.free(self._now_s)
        self._plan(pool.name).note_start(self._inventory.within(pool.name, self._free))

    def _preempt_for(self, waiting: Waiting, shapes: list[Shape]) -> Iterator[Decision]:
        """The jobs of a preemptible QOS give way, the youngest first, and are queued again."""
        if waiting.asks.yields or not self._rules.settings.preempts:
            return
        state, asks = self._state, self._rules.jobs
        jobs = [state.jobs[number] for number in reversed(self._cache.busy)]
        stopping = union(state.chips_of[job.number] for job in jobs if job.is_leaving)
        firm = [j for j in jobs if not (asks[j.number].yields and j.spec.preemptible)]
        kept = union(state.chips_of[job.number] for job in firm if not job.is_leaving)
        for shape in shapes:
            name, room = shape.nodes.pool.name, self._free | stopping
            for chips in (0, *(state.chips_of[job.number] for job in jobs)):
                room |= chips & ~kept
                usable = self._inventory.within(name, room) & self._plan(name).healthy
                if shape.fits(usable):
                    holders = state.holders(self._inventory.across(name, shape.take(usable)))
                    if victims := tuple(job for job in holders if not job.is_leaving):
                        yield Preempt(victims, f"Preempted by {waiting.pending.job.id}.")
                    return

    def _plan(self, pool: str) -> Plan:
        if pool not in self._plans:
            state, within = self._state, partial(self._inventory.within, pool)
            healthy = within(~(state.out_of_service(self._now_s) | state.spares))
            busy = partial(self._busy, pool)
            plan = Plan(self._rules.settings, self._now_s, within(self._free), healthy, busy)
            for hold, chips in self._cache.claims(self._now_s).holds:
                plan.book(Booking(hold.start_s, hold.end_s, within(chips)))
            self._plans[pool] = plan
        return self._plans[pool]

    def _busy(self, pool: str) -> list[Busy]:
        """Other pools' jobs too, with no chips. One past its limit may end at any moment."""
        jobs, asks, soon_s = self._state.jobs, self._rules.jobs, self._now_s + 1
        within = self._inventory.within
        return [
            (max(jobs[n].running.start_s + asks[n].limit_s, soon_s), within(pool, chips))
            for n, chips in self._state.chips_of.items()
        ]
