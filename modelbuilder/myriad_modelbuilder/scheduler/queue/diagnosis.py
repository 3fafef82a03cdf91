"""The true cause of a wait."""

from dataclasses import dataclass, replace
from functools import cached_property

from myriad.dates import format_date
from myriad.resources import Cause, Refusal
from myriad.units import counted, format_duration, name_ranges
from myriad_kernel.core.chipset import ChipSet
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.advice import Advice
from myriad_modelbuilder.scheduler.queue.awaited_stops import AwaitedStops, awaited_stops
from myriad_modelbuilder.scheduler.queue.borrowing import Borrowers
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims, Reservation
from myriad_modelbuilder.scheduler.queue.node_refusals import node_refusal
from myriad_modelbuilder.scheduler.queue.node_room import has_room
from myriad_modelbuilder.scheduler.queue.preemption import (
    eviction_problems,
    preemptible_jobs,
)
from myriad_modelbuilder.scheduler.queue.rebalancing import Rebalancing

_CLOSEST_TO_STARTING = (
    Cause.RESERVATION,
    Cause.HOST,
    Cause.TOPOLOGY,
    Cause.POWER,
    Cause.MAINTENANCE,
    Cause.FAULT,
    Cause.QUOTA,
    Cause.CAPACITY,
    Cause.LIMIT,
)


def moment(time_s: float, unix_s: float | None) -> str:
    """A replay has no dates."""
    return format_date(unix_s) if unix_s else f"{format_duration(time_s)} into the replay"


def diagnose(cache: SchedulerCache, pending: PendingJob, now_s: float) -> "WaitDiagnosis":
    """Of the job's options, the one that comes closest to starting it."""

    def distance(wait: WaitDiagnosis) -> tuple[int, ...]:
        if wait.refusal is None:
            return (-3, 0)
        if wait.is_being_cleared:
            return (-2 if wait.stops else -1, 0)
        closeness = _CLOSEST_TO_STARTING.index(wait.refusal.cause)
        return (closeness, -wait.refusal.available, wait.chips_short)

    claims = cache.claims(now_s)
    for reservation in cache.reservations.values():
        if not reservation.is_personal:
            if reservation.pending.job is pending.job:
                break  # Those made after its own are behind it.
            claims.add(reservation)
    return min(
        (WaitDiagnosis(cache, claims, pending, o) for o in pending.profile.demand.options),
        key=distance,
    )


@dataclass(frozen=True)
class WaitDiagnosis:
    """A waiting job against one of its options."""

    cache: SchedulerCache
    claims: Claims
    pending: PendingJob
    option: Option

    @cached_property
    def refusal(self) -> Refusal | None:
        """None for a job that nothing blocks, and that is about to start."""
        profile = self.pending.profile
        account = self.cache.state.account_of(profile)
        if self.stops:
            return self._unadvised(self.stops.cause, self.stops.message(profile.tenant))
        if self.pending.job.number in self.cache.nominations:
            return None
        if self._will_preempt:
            when = (
                "once others have stopped"
                if self.cache.nominations
                else "and they are being chosen"
            )
            return self._unadvised(Cause.CAPACITY, f"it may preempt jobs to make room, {when}.")
        if refusal := account.refusal(self.option.amounts, profile.preemptible):
            return self._bounded(refusal)
        if refusal := node_refusal(self.cache, self.pending, self.option):
            return refusal
        if not self._fits(self.free):
            return self._out_of_service() or self._too_few() or self._scattered()
        if reservation := self.reservation:
            return self._reserved(reservation)
        return self._meets_hold() or self._holds_out()

    @cached_property
    def stops(self) -> AwaitedStops | None:
        return awaited_stops(self.cache, self.claims, self.pending, self.option)

    @property
    def is_being_cleared(self) -> bool:
        """Whether room is being made for the job, so that it needs no advice."""
        return self.stops is not None or self._will_preempt

    @cached_property
    def _will_preempt(self) -> bool:
        """A solver chooses the victims, and for one job at a time."""
        cache, profile = self.cache, self.pending.profile
        if cache.has_failed_to_evict(profile) or not cache.might_evict(profile):
            return False
        if self._advice.starts(self.option) or not has_room(cache, self.pending, self.option):
            return False
        return self.could_evict(profile.priority)

    def could_evict(self, priority: int, as_lead: bool = False) -> bool:
        """Whether preempting would start the job, if it had this priority."""
        profile = self.pending.profile._replace(priority=priority)
        profile = profile._replace(may_preempt_colleagues=True) if as_lead else profile

        def barred(reclaims: bool) -> ChipSet:
            return self.claims.barred_from_evicting(self.pending, reclaims) | self.cache.nominated()

        problems = eviction_problems(self.cache, profile, self.option, barred, self.claims.now_s)
        if any(problem.greedy() for problem in problems):
            return True
        evening = Rebalancing(self.cache, self.claims, self.pending, self.option, profile).problem()
        return bool(evening and evening.greedy())

    @cached_property
    def free(self) -> ChipSet:
        return self.cache.free(self.claims.now_s, self.pending.profile.tenant)

    @property
    def chips_short(self) -> int:
        within = self.cache.state.inventory.within
        return sum(max(n - within(p, self.free).bit_count(), 0) for p, n in self.option.amounts)

    @cached_property
    def reservation(self) -> Reservation | None:
        """The one that keeps the job from chips that are free."""
        account = self.cache.state.accounts[self.pending.profile.tenant]
        if crowded_out := self.claims.crowded_out(self.pending, self.option):
            return crowded_out
        if not self._fits(free := self.free):
            return None
        for reservation in self.claims.in_the_way(
            self.pending, account.covers(self.option.amounts)
        ):
            free &= ~self.claims.kept_from(reservation, self.pending)
            if not self._fits(free):
                return reservation
        return None

    def _bounded(self, refusal: Refusal) -> Refusal:
        advice = refusal.suggestion[0].lower() + refusal.suggestion[1:-1]
        has_chips = self._fits(self._advice.usable)
        message = refusal.message + ("" if has_chips else " Chips are short as well.")
        bounded = self._refusal(refusal.cause, message, advice * has_chips)
        return bounded.model_copy(update={"needed": refusal.needed, "available": refusal.available})

    def _out_of_service(self) -> Refusal | None:
        state = self.cache.state
        idle = state.inventory.all & ~(state.leased | state.spares | self.cache.nominated())
        if not self._fits(idle):
            return None
        out = idle & ~self.free & self.cache.placer.reach(self.option)
        if self._fits(self.free | out & state.health.unpowered):
            unfed = out & state.health.unpowered
            message = (
                "it would fit, but failed power supplies cannot feed "
                f"{counted(unfed.bit_count(), 'chip')} of {self._holding(unfed)}."
            )
            return self._refusal(Cause.POWER, message, "repair them")
        booked = [hold for hold in self.claims.bookings if state.hold_chips[hold.number] & out]
        booked = [it for it in booked if not state.is_booked_for(it, self.pending.profile.tenant)]
        kept = out & state.idle_reserved(self.claims.now_s)
        if booked and self._fits(self.free | kept):
            last = max(booked, key=lambda hold: hold.end_s)
            return self._refusal(
                Cause.RESERVATION,
                f"it would fit, but {counted(kept.bit_count(), 'chip')} of {self._holding(kept)} "
                f"are kept for another tenant until {moment(last.end_s, last.end_unix_s)}, by "
                f"{name_ranges(hold.id for hold in booked)}.",
            )
        holds = [hold.id for hold in state.holds.values() if state.hold_chips[hold.number] & out]
        unknown, left = out & state.health.unknown, out & state.health.left
        away = [name for (_, name), chips in state.inventory.nodes.items() if chips & unknown]
        gone = [name for (_, name), chips in state.inventory.nodes.items() if chips & left]
        faults = ["a fault"] * bool(out & state.health.unusable & ~unknown & ~left)
        silent = [f"no answer from {name_ranges(away)}"] * bool(away)
        stopped = [f"the departure of {name_ranges(gone)}"] * bool(gone)
        causes = " or ".join(holds[:3] + faults + silent + stopped)
        return self._refusal(
            Cause.MAINTENANCE if holds else Cause.FAULT,
            f"it would fit, but {counted(out.bit_count(), 'chip')} of {self._holding(out)} "
            f"{'is' if out.bit_count() == 1 else 'are'} out of service, for {causes}.",
            "end the hold with `myriad uncordon`" if holds else "",
        )

    def _too_few(self) -> Refusal | None:
        state, profile = self.cache.state, self.pending.profile
        free = {
            pool: state.inventory.within(pool, self.free).bit_count() for pool in self.option.pools
        }
        short = [(pool, chips) for pool, chips in self.option.amounts if chips > free[pool]]
        if not short:
            return None
        pool, needed = short[0]
        problem = (
            f"it needs {counted(needed, 'chip')} of pool {pool}, which has {free[pool]:,} free"
        )
        account = state.accounts[profile.tenant]
        borrowers = Borrowers(state, profile.tenant, self.option.pools)
        reclaimable = borrowers.chips_in(pool)
        if not account.covers(self.option.amounts) and free[pool] + reclaimable >= needed:
            more = account.excess(pool) + needed
            unassigned = state.inventory.count - state.total_quota
            if parent := account.spec.parent:
                unassigned = state.accounts[parent].spec.total_quota
            is_in_group = parent and not account.lender(self.option.amounts)
            and_group = f", and so would its parent {parent}" if is_in_group else ""
            return self._refusal(
                Cause.QUOTA,
                f"{problem}. Others have borrowed {reclaimable:,}, but it cannot reclaim them: "
                f"tenant {profile.tenant} would itself be past its quota{and_group}.",
                f"raise the quota by {more:,}" * (more <= unassigned),
            )
        firm = sum(each.firm[pool] for each in state.accounts.values())
        held = f"; jobs that are not preemptible hold {firm:,}" if firm else ""
        tried = self.cache.has_failed_to_evict(profile) and (reclaimable or profile.priority > 0)
        evicting = " Preempting would not make enough room." if tried else ""
        for hold in self.claims.bookings:
            if (
                (its := hold.booking)
                and its.pool == pool
                and not state.is_booked_for(hold, profile.tenant)
            ):
                until = moment(hold.end_s, hold.end_unix_s)
                held += f"; {hold.id} keeps {its.chips:,} for another tenant until {until}"
        if borrowers.are_some_sheltered and not account.covers(self.option.amounts):
            evicting += " Some are lent within another group of tenants, where siblings come first."
        return self._refusal(Cause.CAPACITY, f"{problem}{held}.{evicting}")

    def _scattered(self) -> Refusal:
        _, want = self.option.wants[0]
        pool = self.cache.state.inventory.pools[self.option.pools[0]]
        if pool.system.fabric.slice_sizes:
            shape = "make no valid slice"
        elif want.chips <= pool.system.chips_per_tray:
            shape = "no tray has that many"
        elif self.cache.placer.fits(self._advice.asking(replace(want, segment=1)), self.free):
            shape = f"domains cannot hold it in segments of {want.segment:,}"
        else:
            shape = "too few trays are wholly free"
        state, reach = self.cache.state, self.cache.placer.reach(self.option)
        movable = any(state.chips_of[job.number] & reach for job in preemptible_jobs(state))
        refusal = self._refusal(
            Cause.TOPOLOGY,
            f"fragmentation. It needs {counted(self.pending.profile.demand.chips, 'chip')} and "
            f"{self._where} has {self._free_count:,} free, but {shape}.",
            self._advice.smaller_segment(),
        )
        moves = " `myriad defrag` looks for moves that would gather them." * movable
        return refusal.model_copy(update={"suggestion": (refusal.suggestion + moves).strip()})

    def _reserved(self, reservation: Reservation) -> Refusal:
        what = "the free chips are" if reservation.chips & self.free else "its tenant's room is"
        what = "the room under its user's limit is" if reservation.is_personal else what
        message = f"{what} kept for {reservation.pending.job.id}, which is ahead of it."
        return self._refusal(Cause.RESERVATION, message, self._advice.shorter(reservation.start_s))

    def _meets_hold(self) -> Refusal | None:
        by_right = self.cache.state.accounts[self.pending.profile.tenant].covers(
            self.option.amounts
        )
        if self._fits(self.free & ~self.claims.barred(self.pending, by_right)):
            return None
        met = (hold for hold, _ in self.claims.holds_met(self.pending))
        if (hold := min(met, key=lambda hold: hold.start_s, default=None)) is None:
            return None
        if hold.booking and self.pending.job.can_give_way:
            start = moment(hold.start_s, hold.start_unix_s)
            message = f"the chips are being freed for {hold.id}, which begins at {start}."
            return self._refusal(Cause.RESERVATION, message)
        grace_s = self.cache.state.grace_s(self.pending.job) if hold.begins_empty else 0.0
        shorter = self._advice.shorter(hold.start_s - grace_s)
        if hold.booking:
            message = (
                f"it would still be running at {moment(hold.start_s, hold.start_unix_s)}, when "
                f"{hold.id} takes the chips for another tenant, and it cannot be stopped then."
            )
            how = "let it requeue" if self.pending.profile.preemptible else "make it preemptible"
            return self._refusal(Cause.RESERVATION, message, how, shorter)
        message = f"it would still be running when {hold.label} takes the chips."
        return self._refusal(Cause.MAINTENANCE, message, shorter)

    def _holds_out(self) -> Refusal | None:
        compact = self.option.compact
        if (
            not self.cache.patience
            or not compact
            or self.cache.placer.fits(compact, self._advice.usable)
        ):
            return None
        pods = counted(compact.wants[0][1].most_pods or 1, "pod")
        return self._refusal(
            Cause.TOPOLOGY,
            f"the free chips are scattered, and it is waiting for {pods} that can hold it, "
            "where thin uplinks will not slow it or its neighbours.",
            "set the cluster's policy.patience to 0",
        )

    def _refusal(self, cause: Cause, message: str, *changes: str) -> Refusal:
        offered = [change for change in (*changes, self._advice.fewer_chips()) if change]
        suggestion = f"To start it now, {', or '.join(offered)}." if offered else ""
        return self._unadvised(cause, message).model_copy(update={"suggestion": suggestion})

    def _unadvised(self, cause: Cause, message: str) -> Refusal:
        needed = self.pending.profile.demand.chips
        return Refusal(cause=cause, message=message, needed=needed, available=self._free_count)

    def _fits(self, chips: ChipSet) -> bool:
        return self.cache.placer.fits(self.option, chips)

    @cached_property
    def _advice(self) -> Advice:
        usable = self.free & ~self.claims.barred(self.pending)
        return Advice(self.cache, self.claims, self.pending, self.option, usable)

    @property
    def _free_count(self) -> int:
        return (self.free & self.cache.placer.reach(self.option)).bit_count()

    @property
    def _where(self) -> str:
        return self._holding(self.cache.placer.reach(self.option))

    def _holding(self, chips: ChipSet) -> str:
        chips_in = self.cache.state.inventory.chips_in
        names = [name for name in self.option.pools if chips_in[name] & chips]
        return f"pool{'s' * (len(names) > 1)} {' and '.join(names)}"
