"""What a cycle has reserved: chips for blocked jobs and coming holds, and room under limits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.buckets import Line, PendingJob

# Lets a job that ends exactly when a claim begins use its chips, whatever the rounding.
_SLACK_S = 1e-6


@dataclass(slots=True)
class Reservation:
    """Keeps later jobs from delaying `pending`: they may take only what it leaves, or end first."""

    pending: PendingJob
    option: Option
    # Later jobs must be gone by then. It never moves later, so overruns cannot starve the job.
    start_s: float
    # Whether the job needs no borrowed chips: now, and once its tenant's other jobs have ended.
    entitled: bool
    could_be_entitled: bool
    # The chips that it will take, out of those that will be free. Empty for a job that only waits
    # for room under its tenant's limit, and so stands in no other tenant's way.
    chips: ChipSet = 0
    free_then: ChipSet = 0
    # Whether it takes more than one job's end to free the chips.
    is_gathering: bool = False
    # Whether its tenant's other jobs may go past it.
    frees_quota: bool = False
    # Whether it waits for room under its user's limit, and so stands in no colleague's way.
    is_personal: bool = False


@dataclass(frozen=True, slots=True)
class Nomination:
    """Chips that are being cleared for a job, like a pod's nominated node, and for it alone."""

    option: Option
    chips: ChipSet
    # Whether resizing clears them, and so has settled the job's size and evicted nobody.
    by_resizing: bool = False


@dataclass(slots=True)
class Claims:
    now_s: float
    holds: list[tuple[HoldRecord, ChipSet]]
    state: ClusterState
    reservations: list[Reservation] = field(default_factory=list)
    # They stand apart, since there may be one for each of many users.
    personal: dict[Line, Reservation] = field(default_factory=dict)
    # Tenants' reservations that have begun.
    bookings: list[HoldRecord] = field(default_factory=list)

    def add(self, reservation: Reservation) -> None:
        if reservation.is_personal:
            self.personal[reservation.pending.profile.line] = reservation
        else:
            self.reservations.append(reservation)

    def by_job(self) -> dict[int, Reservation]:
        """Those of chips are in the order in which they were made."""
        if not (self.reservations or self.personal):
            return {}
        found = {r.pending.job.number: r for r in self.reservations}
        return found | {
            n: r for r in self.personal.values() if (n := r.pending.job.number) not in found
        }

    def personal_ahead(self, pending: PendingJob) -> Reservation | None:
        """That of the job itself, or of one before it in its line."""
        own = self.personal.get(pending.profile.line) if self.personal else None
        if own is None or not own.pending.is_current:
            return None
        first, this = ((-it.profile.priority, it.job.number) for it in (own.pending, pending))
        return own if first <= this else None

    def in_the_way(self, pending: PendingJob, by_right: bool = False) -> Iterator[Reservation]:
        """The reservations that the job would run into.

        A job that is within its quota may go `by_right`, past other tenants' jobs that borrow.
        """
        end_s = self.now_s + pending.expected_s - _SLACK_S
        for reservation in self.reservations:
            if end_s > reservation.start_s and reservation.pending is not pending:
                same_tenant = reservation.pending.profile.tenant == pending.profile.tenant
                if same_tenant and reservation.frees_quota:
                    continue
                if same_tenant or reservation.entitled or not by_right:
                    yield reservation

    def holds_met(self, pending: PendingJob) -> Iterator[tuple[HoldRecord, ChipSet]]:
        job, end_s = pending.job, self.now_s + pending.expected_s - _SLACK_S
        # A job of unknown length would meet every hold there will ever be, so it takes its chance.
        takes_chance = pending.expected_s == math.inf and pending.profile.preemptible
        grace_s = self.state.grace_s(job) if self.holds else 0.0
        for hold, chips in self.holds:
            stop_s = hold.start_s - grace_s if hold.begins_empty else hold.start_s
            # Such a job may have the chips until it would have to be stopped.
            may_borrow = job.can_give_way if hold.booking else takes_chance
            meets = stop_s <= self.now_s if may_borrow else stop_s < end_s
            if meets and not self.state.is_booked_for(hold, job.tenant):
                yield hold, chips

    def booked_for(self, tenant: str) -> ChipSet:
        """The chips that are kept for it now."""
        own = (hold for hold in self.bookings if self.state.is_booked_for(hold, tenant))
        return union(self.state.hold_chips[hold.number] for hold in own)

    def only_lent(self, pending: PendingJob) -> ChipSet:
        """Those that others' reservations would take back before the job ends."""
        end_s = self.now_s + pending.expected_s - _SLACK_S
        met = (each for each in self.holds if each[0].booking and each[0].start_s < end_s)
        tenant = pending.profile.tenant
        return union(chips for hold, chips in met if not self.state.is_booked_for(hold, tenant))

    def kept_from(self, reservation: Reservation, pending: PendingJob) -> ChipSet:
        """A stranger that waits for booked chips to come back does not keep them idle."""
        if not self.bookings:
            return reservation.chips
        own, theirs = (self.booked_for(it.profile.tenant) for it in (pending, reservation.pending))
        return reservation.chips & ~(own & ~theirs)

    def barred(self, pending: PendingJob, by_right: bool = False) -> ChipSet:
        if not (self.reservations or self.holds):
            return 0
        reserved = union(self.kept_from(r, pending) for r in self.in_the_way(pending, by_right))
        return reserved | union(held for _, held in self.holds_met(pending))

    def barred_from_evicting(self, pending: PendingJob, reclaims: bool) -> ChipSet:
        """A tenant's own job that will have to borrow does not hold up the reclaim of its quota."""
        ahead = self.in_the_way(pending, by_right=reclaims)
        reserved = union(
            self.kept_from(r, pending) for r in ahead if r.could_be_entitled or not reclaims
        )
        return reserved | union(held for _, held in self.holds_met(pending))

    def crowded_out(self, pending: PendingJob, option: Option) -> Reservation | None:
        """An earlier job that this one would leave no room for, under a bound that they share."""
        if not (self.reservations or self.personal):
            return None
        profile, account = pending.profile, self.state.account_of(pending.profile)
        if not account.is_bounded(profile.preemptible):
            return None
        ahead = list(self.in_the_way(pending))
        own = self.personal_ahead(pending)
        if own and own.pending is not pending:
            ahead += [own] * (self.now_s + pending.expected_s - _SLACK_S > own.start_s)
        for reservation in ahead:
            first = reservation.pending.profile
            # A sibling that waits under their parent's limit does not keep a tenant from its quota.
            if first.tenant != profile.tenant and (
                not account.above or account.covers(option.amounts)
            ):
                continue
            wanted = reservation.option.amounts, first.preemptible
            if not self.state.account_of(first).has_room_beside(
                *wanted, account, option.amounts, profile.preemptible
            ):
                return reservation
        return None

    def windows_s(self, pending: PendingJob) -> list[float]:
        """The lengths at which a job stops running into one more claim, longest first."""
        starts = {r.start_s for r in self.reservations} | {hold.start_s for hold, _ in self.holds}
        if self.holds and (grace_s := self.state.grace_s(pending.job)):
            starts |= {hold.start_s - grace_s for hold, _ in self.holds if hold.begins_empty}
        if own := self.personal_ahead(pending):
            starts.add(own.start_s)
        return [self.window_s(s) for s in sorted(starts, reverse=True) if s > self.now_s]

    def window_s(self, start_s: float) -> float:
        return start_s - self.now_s + _SLACK_S
