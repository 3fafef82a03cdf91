"""What the scheduler carries from one cycle to the next. None of it needs to be stored."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from myriad.resources import JobState
from myriad_kernel.chipset import ChipSet, union
from myriad_kernel.records import JobRecord
from myriad_kernel.state import ClusterState
from myriad_modelbuilder.placement.placer import Placer
from myriad_modelbuilder.scheduling.claims import Claims, Promise, Reservation
from myriad_modelbuilder.scheduling.fair_share import FairShare
from myriad_modelbuilder.scheduling.forecast import Busy, expected_end_s
from myriad_modelbuilder.scheduling.queue import Ageing, Kind, Queue, Waiter


@dataclass
class Board:
    state: ClusterState
    placer: Placer
    fair_share: FairShare
    queue: Queue = field(default_factory=Queue)
    promises: dict[int, Promise] = field(default_factory=dict)
    # From the last whole cycle, by job number.
    reservations: dict[int, Reservation] = field(default_factory=dict)
    # Each job that holds chips, oldest attempt first.
    busy: dict[int, Busy] = field(default_factory=dict)
    # Since chips last came free: the lines that no eviction helps, and the joint placements found.
    cannot_evict: set[Kind] = field(default_factory=set)
    packings: dict[Hashable, list[ChipSet]] = field(default_factory=dict)
    _priority_of: dict[int, int] = field(default_factory=dict)
    _priorities: Counter[int] = field(default_factory=Counter)

    def note(self, job: JobRecord, now_s: float) -> bool:
        """Take in a job's present leases. True if they are not what they were."""
        before, chips = self.busy.get(job.number), self.state.chips_of.get(job.number)
        if chips is None:
            self.busy.pop(job.number, None)
        else:
            self.busy[job.number] = (expected_end_s(job), chips)
        if self.busy.get(job.number) == before:
            return False
        if job.number in self._priority_of:
            self._priorities -= Counter([self._priority_of.pop(job.number)])
        if job.state is JobState.RUNNING and job.spec.preemptible:
            self._priority_of[job.number] = job.running.priority
            self._priorities[job.running.priority] += 1
        half_life_s = self.state.spec.policy.fair_share_half_life
        self.fair_share.observe(self.state.accounts[job.tenant], now_s, half_life_s)
        return True

    def might_evict(self, kind: Kind) -> bool:
        """A quick test that never says no wrongly."""
        if not self._priorities:
            return False
        if min(self._priorities) < kind.priority:
            return True
        accounts = self.state.accounts
        if kind.demand.chips > accounts[kind.tenant].spec.total_quota:
            return False
        account = accounts[kind.tenant]
        return len(accounts) > 1 and any(account.covers(o.amounts) for o in kind.demand.options)

    @property
    def patience(self) -> float:
        policy = self.state.spec.policy
        return policy.patience if policy.placement == "predicted" else 0.0

    def promised(self) -> ChipSet:
        return union(promise.chips for promise in self.promises.values())

    def ageing(self) -> Ageing:
        return Ageing(self.queue, self.state.spec.policy.ageing)

    def standing(self, now_s: float, waiter: Waiter, level: int) -> tuple[float, ...]:
        """Owners before borrowers; then priority, having gathered chips, and fair share."""
        account = self.state.accounts[waiter.kind.tenant]
        entitled = any(account.covers(option.amounts) for option in waiter.kind.demand.options)
        share = self.fair_share.score(account, now_s, self.state.spec.policy.fair_share_half_life)
        # Once chips stand idle for a job, a shift in fair share must not throw that wait away.
        reservation = self.reservations.get(waiter.job.number)
        return (not entitled, -level, not (reservation and reservation.has_gathered), share)

    def claims(self, now_s: float) -> Claims:
        """The coming holds, with no reservation made yet."""
        coming = (hold for hold in self.state.holds.values() if hold.start_s > now_s)
        return Claims(now_s, [(hold, self.state.hold_chips[hold.number]) for hold in coming])
