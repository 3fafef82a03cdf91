"""Where a waiting job may start in this cycle: free chips, within limits and others' claims."""

from myriad_kernel.core.chipset import ChipSet, union
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.backfill import best_opening
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims, Nomination
from myriad_modelbuilder.scheduler.queue.node_room import has_room
from myriad_modelbuilder.scheduler.queue.real_pools import shareable
from myriad_modelbuilder.scheduler.queue.starter import Offers


class FreeChips:
    def __init__(self, cache: SchedulerCache, claims: Claims) -> None:
        self._cache, self._claims, self._now_s = cache, claims, claims.now_s
        self._state, self._placer = cache.state, cache.placer
        # Those in which no blocked job has reserved chips yet.
        self.unreserved_pools = set(self._state.inventory.pools)
        self.refresh()

    def offers(self, pending: PendingJob) -> Offers:
        """Where the job can start now. It borrows only if it cannot start within its quota."""
        if pending.profile.demand.chips > self.count:
            return []
        account = self._state.accounts[pending.profile.tenant]
        owned: list[tuple[Option, ChipSet]] = []
        borrowed: list[tuple[Option, ChipSet]] = []
        for option in self.allowed(pending):
            if self._placer.fits(option, self.free_to(pending)):
                entitled = account.covers(option.amounts)
                form = self._form(pending, option)
                if chips := self._usable(pending, form, entitled):
                    (owned if entitled else borrowed).append((form, chips))
        return owned or borrowed

    def shared_offers(self, pending: PendingJob) -> Offers:
        """Chips that its tenant already holds cost it no quota, but may be promised to others."""
        if pending.job.number in self._cache.nominations:
            return []
        barred = self._claims.barred(pending) | self._cache.nominated()
        barred |= self._state.out_of_service(self._now_s, pending.profile.tenant)
        options = pending.profile.demand.options
        offers = ((o, shareable(self._state, pending.job, o) & ~barred) for o in options)
        return [(option, chips) for option, chips in offers if self._placer.fits(option, chips)]

    def nominated_offers(self, nomination: Nomination, pending: PendingJob) -> Offers:
        """A job with a range may also take what an eviction has freed beyond its nomination."""
        allowed = self.allowed(pending)
        # It may have been planned again since, with new predictions.
        if same := [it for it in allowed if it.wants == nomination.option.wants]:
            return [(same[0], nomination.chips)]
        if nomination.by_resizing or not pending.job.spec.has_range:
            return []
        barred = union(each.chips for each in self._cache.reservations.values())
        chips = nomination.chips | self.free_to(pending) & ~(barred | self._claims.barred(pending))
        faster = (it for it in allowed if it.ideal_step_s < nomination.option.ideal_step_s)
        return [(option, chips) for option in faster if self._placer.fits(option, chips)]

    def allowed(self, pending: PendingJob) -> list[Option]:
        own = (o for o in self.permitted(pending) if o.pools[0] not in self._state.queueing_pools)
        return [each for each in own if has_room(self._cache, pending, each)]

    def permitted(self, pending: PendingJob) -> list[Option]:
        nominated = self._cache.account_after_nominations(pending)
        # Others have been evicted for it, and would be again if they came back.
        is_nominated = pending.job.number in self._cache.nominations
        return [
            option
            for option in pending.profile.demand.options
            if nominated.allows(option.amounts, pending.profile.preemptible)
            and (is_nominated or not self._claims.crowded_out(pending, option))
        ]

    def refresh(self) -> None:
        """After chips have been taken, freed or nominated."""
        self._free = self._cache.free(self._now_s)
        self._booked = self._state.idle_reserved(self._now_s) if self._claims.bookings else 0
        self._booked &= self._booked and ~(self._state.spares | self._cache.nominated())
        self.count = (self._free | self._booked).bit_count()

    def free_to(self, pending: PendingJob) -> ChipSet:
        if not self._booked:
            return self._free
        return self._free | self._booked & self._claims.booked_for(pending.profile.tenant)

    def _form(self, pending: PendingJob, option: Option) -> Option:
        """Scattered chips slow a job and its neighbours for its whole run, so it may hold out."""
        if not (self._cache.patience and option.compact):
            return option
        if not self.unreserved_pools.issuperset(option.pools):
            return option.compact  # It is going out of turn, so it loses nothing by waiting.
        found = best_opening(self._cache, pending, option, self._now_s)
        return found[1] if found else option

    def _usable(self, pending: PendingJob, option: Option, entitled: bool) -> ChipSet:
        """Free chips that hold the option without delaying anyone ahead, or none."""
        free = self.free_to(pending)
        chips = free & ~self._claims.barred(pending)
        if self._placer.fits(option, chips):
            return self._preferred(pending, option, chips)
        if not self._placer.fits(option, free):
            return 0
        self._shift_reservation(pending, option)
        chips = free & ~self._claims.barred(pending)
        if entitled and not self._placer.fits(option, chips):
            chips = free & ~self._claims.barred(pending, by_right=True)
        return chips if self._placer.fits(option, chips) else 0

    def _preferred(self, pending: PendingJob, option: Option, chips: ChipSet) -> ChipSet:
        """Those kept for its tenant, which nobody else can use; else those that it can keep."""
        if not (self._booked or self._claims.holds):
            return chips
        fewer = chips & self._booked, chips & ~self._claims.only_lent(pending)
        return next((it for it in fewer if it and self._placer.fits(option, it)), chips)

    def _shift_reservation(self, pending: PendingJob, option: Option) -> None:
        """A reserved job can often take other chips at the same moment, and leave these."""
        for reservation in self._claims.in_the_way(pending):
            spare = reservation.free_then.bit_count() - reservation.chips.bit_count()
            if (
                reservation.chips & self._placer.reach(option)
                and pending.profile.demand.chips <= spare
            ):
                rest = reservation.free_then & ~self._placer.chips_for(
                    option, self.free_to(pending)
                )
                if self._placer.fits(reservation.option, rest):
                    reservation.chips = self._placer.chips_for(reservation.option, rest)
