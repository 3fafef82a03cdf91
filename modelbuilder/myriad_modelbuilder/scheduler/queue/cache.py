"""What the scheduler carries from one cycle to the next. None of it needs to be stored."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from myriad.resources import JobState, Refusal
from myriad_kernel.core.accounts import Account
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.host import NodeResources
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.learning.estimator import Estimator
from myriad_modelbuilder.scheduler.placement.placer import Placer
from myriad_modelbuilder.scheduler.queue.backoff import JobBackoff
from myriad_modelbuilder.scheduler.queue.bucket_index import BucketIndex
from myriad_modelbuilder.scheduler.queue.buckets import (
    Ageing,
    JobProfile,
    Line,
    PendingJob,
    Queue,
)
from myriad_modelbuilder.scheduler.queue.claims import Claims, Nomination, Reservation
from myriad_modelbuilder.scheduler.queue.damaged_job import DamagedJob
from myriad_modelbuilder.scheduler.queue.demand import Demands
from myriad_modelbuilder.scheduler.queue.entitlement import Entitlement, entitlement_of
from myriad_modelbuilder.scheduler.queue.fair_share import FairShare
from myriad_modelbuilder.scheduler.queue.sizing_memory import SizingMemory
from myriad_modelbuilder.scheduler.queue.slurm_rules import SlurmRules

# The end of a job that will end, at a time that nobody knows. It sorts after every known end, and
# before the infinity of a job that never ends.
UNKNOWN_S = 1e30

# With more buckets than this, a queue is indexed.
DEEP_BUCKETS = 100

# Chips, and the time until which they are taken.
Busy = tuple[float, ChipSet]


@dataclass
class SchedulerCache:
    state: ClusterState
    placer: Placer
    fair_share: FairShare
    demands: Demands
    backoff: JobBackoff = field(default_factory=JobBackoff)
    estimator: Estimator = field(default_factory=Estimator)
    queue: Queue = field(default_factory=Queue)
    # As of the last call to `ageing`, if the queue was deep.
    index: BucketIndex | None = None
    nominations: dict[int, Nomination] = field(default_factory=dict)
    # Accepted jobs that stand in no queue, since the machines as they now are cannot run them.
    unfit: dict[int, Refusal] = field(default_factory=dict)
    # From the last whole cycle, by job number.
    reservations: dict[int, Reservation] = field(default_factory=dict)
    # Each job that holds chips, oldest attempt first.
    busy: dict[int, Busy] = field(default_factory=dict)
    # Jobs that are halted, short of replicas or displaced, and what is known of their damage.
    degraded: set[int] = field(default_factory=set)
    damage: dict[int, DamagedJob] = field(default_factory=dict)
    lifted_until_s: dict[int, float] = field(default_factory=dict)
    # When a running job that rebalancing has had to spare will have run for long enough.
    rebalance_s: float = math.inf
    # Since chips last came free: the buckets that no eviction helps, and joint placements found.
    cannot_evict: set[JobProfile] = field(default_factory=set)
    packings: dict[Hashable, list[ChipSet]] = field(default_factory=dict)
    # From the last whole cycle: the first job that waits for room on the nodes, and where.
    host_kept: tuple[PendingJob, NodeResources] | None = None
    # And each tenant's first that is not preemptible, and waits for room within its guarantee.
    guarantee_kept: dict[str, JobRecord] = field(default_factory=dict)
    sizing: SizingMemory = field(default_factory=SizingMemory)
    # In a replay that follows Slurm's queue rules.
    slurm: SlurmRules | None = None
    _priority_of: dict[int, int] = field(default_factory=dict)
    _priorities: Counter[int] = field(default_factory=Counter)
    _priorities_in: dict[Line, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))

    def update(self, job: JobRecord, now_s: float) -> bool:
        """Record a job's present leases. True if that may change what the scheduler decides."""
        if job.attempt is None:
            return False
        before, chips = self.busy.get(job.number), self.state.chips_of.get(job.number)
        self.degraded.discard(job.number)
        has_saved = (
            job.spec.has_range or job.number in self.sizing.running
        ) and self.sizing.update(job)
        if chips is None:
            self.busy.pop(job.number, None)
            self.damage.pop(job.number, None)
        else:
            self.busy[job.number] = (expected_end_s(job), chips)
            if before and before[0] == UNKNOWN_S and job.steps and job.measured_end_s is not None:
                # These could let nothing pass only because nobody knew when this job would end.
                for reservation in (r for r in self.reservations.values() if r.chips & chips):
                    reservation.start_s = math.inf
            attempt = job.running
            if job.is_halted or attempt.active_share < 1 or attempt.displacement > 1:
                self.degraded.add(job.number)
        if self.busy.get(job.number) == before and not job.is_halted:
            return has_saved
        policy = self.state.spec.policy
        self.lifted_until_s.pop(job.number, None)
        tallies = self._priorities, self._priorities_in[job.tenant, job.owner]
        if job.number in self._priority_of:
            priority = self._priority_of.pop(job.number)
            for counts in tallies:
                counts[priority] -= 1
                if not counts[priority]:
                    del counts[priority]
        if job.state is JobState.RUNNING and job.spec.preemptible:
            priority = self._priority_of[job.number] = self.priority_of(job, math.inf)
            for counts in tallies:
                counts[priority] += 1
            if job.running.priority > priority:
                self.lifted_until_s[job.number] = job.running.start_s + policy.ageing
        self.fair_share.observe(self.state.account_of(job), now_s, policy.fair_share_half_life)
        return True

    @property
    def is_quiet(self) -> bool:
        """Whether a cycle has only the queue to deal with, and nothing of the last to clear."""
        state = self.state
        if self.nominations or self.reservations or self.degraded or self.sizing.running:
            return False
        if self.host_kept or self.guarantee_kept or self.index or self.slurm:
            return False
        return not (state.holds or state.requests or state.health.unusable)

    def held_back(self, job: JobRecord) -> Refusal | None:
        return self.state.held_back(job) or self.unfit.get(job.number)

    def priority_of(self, job: JobRecord, now_s: float) -> int:
        """Of a running job. One that ageing lifted keeps that level for one step of ageing."""
        own = self.state.accounts[job.tenant].priority(job.spec.priority)
        is_lifted = now_s < job.running.start_s + self.state.spec.policy.ageing
        return max(own, job.running.priority) if is_lifted else own

    def lowest_running(self, line: Line) -> float:
        """The lowest priority among that user's jobs that could be preempted."""
        return min(self._priorities_in.get(line, ()), default=math.inf)

    def might_evict(self, profile: JobProfile) -> bool:
        """A quick test that never says no wrongly."""
        if not self._priorities:
            return False
        account = self.state.account_of(profile)
        if profile.demand.chips > account.user_room:  # Only its user's own jobs can make room.
            return self.lowest_running(profile.line) < profile.priority
        if min(self._priorities) < profile.priority:
            return True
        if self.state.spec.policy.rebalance_after and profile.priority in self._priorities:
            return True
        top = account.above[-1] if account.above else account
        if profile.demand.chips > top.spec.total_quota or len(self.state.accounts) == 1:
            return False
        amounts = (option.amounts for option in profile.demand.options)
        return any(account.covers(each) or account.lender(each) for each in amounts)

    @property
    def patience(self) -> float:
        policy = self.state.spec.policy
        return policy.patience if policy.placement == "predicted" else 0.0

    def profile_of(self, job: JobRecord) -> JobProfile:
        priority = self.state.accounts[job.tenant].priority(job.spec.priority)
        spec = job.spec
        if spec.has_range and not spec.time_limit and (limit := self.state.time_limit(job)):
            spec = spec.model_copy(update={"time_limit": limit})  # It rules out the slow sizes.
        demand = self.demands.of(spec, self.estimator.corrections_for(job.tenant, job.spec))
        rights = job.owner, job.submission.may_preempt_colleagues, job.may_rerun
        return JobProfile(job.tenant, priority, job.spec.preemptible, demand, *rights)

    def pending_job(self, job: JobRecord) -> PendingJob:
        """A job that waits for all its chips or, if it is running, for one more replica."""
        profile = self.profile_of(job)
        if job.lacks_replicas:
            profile = profile._replace(demand=self.demands.of_replica(job))
        elif job.request and job.spec.has_range:
            asked = self.demands.of_size(job.spec, profile.demand.workload, job.request.chips)
            profile = profile._replace(demand=asked)
        is_possible = bool(profile.demand.options)
        expected_s = profile.demand.expected_s(self.state, job) if is_possible else math.inf
        return PendingJob(job, profile, expected_s)

    def recovery_deadline_s(self, job: JobRecord) -> float:
        halted_s = job.running.halted_s
        return math.inf if halted_s is None else halted_s + self.state.spec.policy.recovery_deadline

    def free(self, now_s: float, tenant: str = "") -> ChipSet:
        """The chips on which any job from the queue may start, or any of that tenant's."""
        kept = self.nominated() if self.nominations else 0
        return self.state.free(now_s, tenant) & ~(self.state.spares | kept)

    def leaving(self) -> ChipSet:
        """Chips whose trays have yet to confirm a stop."""
        state = self.state
        return ~state.shared.staying & union(
            state.gang_chips(job.lease(epoch).shares)
            for epoch, job in state.holder_of.items()
            if job.is_leaving or (job.is_resizable and not state.working_under(epoch))
        )

    def nominated(self) -> ChipSet:
        return union(nomination.chips for nomination in self.nominations.values())

    def account_after_nominations(self, pending: PendingJob) -> Account:
        """So that a job which was evicted for room under a limit cannot take that room back."""
        account = self.state.account_of(pending.profile)
        if pending.job.number in self.nominations:
            return account
        for number, nomination in self.nominations.items():
            job = self.state.jobs.get(number)
            if job and (account.above or job.tenant == account.spec.name) and not job.is_halted:
                by = self.state.account_of(job)
                account = account.after(nomination.option.amounts, job.spec.preemptible, by=by)
        return account

    def ageing(self) -> Ageing:
        """This also brings the index up to date."""
        queue, step_s = self.queue, self.state.spec.policy.ageing
        if len(queue.buckets) <= DEEP_BUCKETS:
            self.index = queue.touched = None
            return Ageing.of(queue, step_s)
        if self.index is None or self.index.is_wasteful:
            self.index = BucketIndex(queue, self.placer, step_s)
        self.index.refresh()
        return self.index.ageing

    def highest_waiting(self, tenant: str) -> int:
        """The priority of a tenant that has a job in the queue."""
        if self.index and (priority := self.index.highest_priority(tenant)) is not None:
            return priority
        return max(each.priority for each in self.queue.buckets if each.tenant == tenant)

    def note_rebalancing(self, at_s: float, now_s: float) -> None:
        self.rebalance_s = min(at_s, self.rebalance_s) if self.rebalance_s > now_s else at_s

    def forget_failures(self) -> None:
        self.cannot_evict.clear()
        self.packings.clear()
        if self.index:
            self.index.forget_failures()

    def has_failed_to_evict(self, profile: JobProfile) -> bool:
        if profile in self.cannot_evict:
            return True
        bucket = self.queue.buckets.get(profile)
        return bool(
            self.index and bucket and not self.nominations and self.index.is_ruled_out(bucket)
        )

    def entitlement(self, pending: PendingJob) -> Entitlement:
        tenant, options = pending.profile.tenant, pending.profile.demand.options
        return min(entitlement_of(self.state, tenant, option) for option in options)

    def claims(self, now_s: float) -> Claims:
        """The coming holds, and the personal reservations, which last until their jobs start."""
        claims = Claims(now_s, [], self.state)
        for hold in self.state.holds.values():
            if hold.start_s > now_s:
                claims.holds.append((hold, self.state.hold_chips[hold.number]))
            elif hold.booking and now_s < hold.end_s:
                claims.bookings.append(hold)
        for number, reservation in self.reservations.items():
            if reservation.is_personal and self.queue.find(number) is reservation.pending:
                claims.add(reservation)
        return claims


def expected_end_s(job: JobRecord) -> float:
    """For a job that holds chips. Without a measured pace, its time limit counts if it has one."""
    if job.is_leaving:
        return 0.0
    if job.steps and job.measured_end_s is not None:
        return min(job.measured_end_s, job.deadline_s)
    if job.spec.time_limit:
        return job.deadline_s
    return min(_predicted_end_s(job), job.deadline_s)  # Its tenant may have a longest time limit.


def _predicted_end_s(job: JobRecord) -> float:
    attempt = job.running
    is_unpredicted = attempt.planned_s is None and (attempt.plan is None or job.has_folder)
    if job.duration_hidden or (is_unpredicted and not job.is_resizable):
        return UNKNOWN_S
    if attempt.speed:
        return attempt.pace.finish_s
    return attempt.pace.changed(attempt.pace.since_s, attempt.healthy_s).finish_s
