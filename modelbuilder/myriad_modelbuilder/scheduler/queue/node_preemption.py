"""Whom to stop so that a job's workers have room on the nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from myriad.resources import JobState
from myriad_kernel.core.decisions import Preempt, Shrink
from myriad_kernel.core.host import NodeResources
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.buckets import JobProfile, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.entitlement import (
    Allocation,
    Entitlement,
    entitlement_of,
)
from myriad_modelbuilder.scheduler.queue.node_room import kept_from, leaving_room, unnominated_room


class NodeEviction:
    """For one option of a waiting job. The jobs in `gone` count as stopped, and are not `held`."""

    def __init__(
        self,
        cache: SchedulerCache,
        pending: PendingJob,
        option: Option,
        now_s: float,
        held: Mapping[Allocation, Entitlement],
        gone: Collection[JobRecord] = (),
    ) -> None:
        assert option.workers is not None
        self._cache, self._pending, self._option, self._now_s = cache, pending, option, now_s
        self._workers, self._tenant = option.workers, pending.profile.tenant
        self._held, self._gone = held, gone

    def victims(self) -> list[Allocation] | None:
        """The weakest claims and lowest priorities, and none that could be spared.

        None if even all that the job may evict would not make room.
        """
        running = [each for each in self._held if each.job.state is JobState.RUNNING]
        running = [each for each in running if each.job.spec.preemptible]
        lesser = [
            each for each in running if each.job.tenant == self._tenant and self._is_lesser(each)
        ]
        claim = self._claim(lesser)
        victims = [each for each in running if self._outranks(claim, each)]
        if not victims and not self._gone:
            return None
        room = sum((each.room for each in victims), self._room(claim))
        if not room.holds(self._workers):
            return None
        # Its tenant's own jobs come round again, since only the claim may have needed them.
        for allocation in [*sorted(victims, key=self._dearest_first), *lesser]:
            rest = [each for each in victims if each is not allocation]
            spared = room - allocation.room
            if allocation in victims and spared.holds(self._workers) and self._may_evict(rest):
                room, victims = spared, rest
        return victims

    def _room(self, claim: Entitlement) -> NodeResources:
        """A tenant's own job that will have to borrow does not hold up a reclaim."""
        cache, pending = self._cache, self._pending
        room = unnominated_room(cache, pending) + leaving_room(cache)
        for lease in (lease for job in self._gone for lease in job.working_leases):
            room += cache.state.hosted.get(lease.epoch, NodeResources())
        if cache.host_kept is None:
            return room
        first = cache.host_kept[0]
        own = [each for each in self._held if each.job.tenant == first.profile.tenant]
        at_best = min(
            entitlement_of(cache.state, first.profile.tenant, option, own)
            for option in first.profile.demand.options
        )
        return room if claim < at_best else room - kept_from(cache, pending)

    def _may_evict(self, victims: Sequence[Allocation]) -> bool:
        claim = self._claim(victims)
        return all(self._outranks(claim, each) for each in victims)

    def _claim(self, victims: Sequence[Allocation]) -> Entitlement:
        own = [each for each in victims if each.job.tenant == self._tenant]
        return entitlement_of(self._cache.state, self._tenant, self._option, own)

    def _outranks(self, claim: Entitlement, allocation: Allocation) -> bool:
        if allocation.job.tenant == self._tenant:
            return self._is_lesser(allocation)
        theirs = self._held[allocation]
        are_both_borrowing = claim is theirs is not Entitlement.GUARANTEED
        return claim < theirs or (are_both_borrowing and self._is_lesser(allocation))

    def _is_lesser(self, allocation: Allocation) -> bool:
        job, profile = allocation.job, self._pending.profile
        if job.tenant == profile.tenant and not profile.may_preempt_own(job):
            return False
        return self._cache.priority_of(job, self._now_s) < profile.priority

    def _dearest_first(self, allocation: Allocation) -> tuple[float, ...]:
        job, now_s = allocation.job, self._now_s
        return (self._held[allocation], -self._cache.priority_of(job, now_s), -job.unsaved_s(now_s))


def causes_eviction_loop(
    cache: SchedulerCache,
    pending: PendingJob,
    option: Option,
    victims: Sequence[Allocation],
    held: Mapping[Allocation, Entitlement],
) -> bool:
    """Whether a victim would come straight back, and all begin again.

    It would if it outranked the job once the other victims of its tenant had gone. So would one
    with a stronger claim, by evicting a rival that had evicted the job.
    """
    state, profile = cache.state, pending.profile
    own = [each for each in victims if each.job.tenant == profile.tenant]
    claim = entitlement_of(state, profile.tenant, option, own)
    for job in {each.job for each in victims if each.room.nodes and each not in own}:
        gone = [each for each in victims if each.job.tenant == job.tenant]
        options = cache.profile_of(job).demand.options
        if any(entitlement_of(state, job.tenant, each, gone) < claim for each in options):
            return True
    if _frees_a_stronger_claim(cache, claim, [each for each in victims if each not in own]):
        return True
    epochs = {lease.epoch for each in victims for lease in each.leases}
    if all(claim <= held[each] for each in held if each.leases[0].epoch in epochs):
        return False

    def outranks(rival: JobProfile, option: Option) -> bool:
        theirs = (each for each in held if rival.may_preempt_own(each.job))
        lesser = [each for each in theirs if each.job.spec.priority < rival.priority]
        at_best = entitlement_of(state, rival.tenant, option, lesser)
        return (at_best, -rival.priority) < (claim, -profile.priority)

    rivals = (rival for rival in cache.queue.buckets if rival.tenant != profile.tenant)
    return any(outranks(rival, o) for rival in rivals for o in rival.demand.options if o.workers)


def _frees_a_stronger_claim(
    cache: SchedulerCache, claim: Entitlement, victims: Sequence[Allocation]
) -> bool:
    """Whether a waiting job of a victim's tenant would come to outrank the claim."""
    if claim is Entitlement.GUARANTEED or not victims:
        return False
    gone: dict[str, list[Allocation]] = defaultdict(list)
    for allocation in victims:
        gone[allocation.job.tenant].append(allocation)
    waiting = {(it.tenant, it.demand) for it in cache.queue.buckets if it.tenant in gone}
    return any(
        entitlement_of(cache.state, tenant, option, gone[tenant])
        < claim
        <= entitlement_of(cache.state, tenant, option)
        for tenant, demand in waiting
        for option in demand.options
        if option.workers
    )


def stop(victims: Sequence[Allocation], for_job: JobRecord) -> Iterator[Preempt | Shrink]:
    """A serving job goes on with the replicas that it keeps."""
    reason = f"Preempted by {for_job.id}, for room on a node."
    leases: dict[JobRecord, list[Lease]] = defaultdict(list)
    for allocation in victims:
        leases[allocation.job] += allocation.leases
    whole = tuple(job for job in leases if len(leases[job]) == len(job.working_leases))
    if whole:
        yield Preempt(whole, reason)
    yield from (Shrink(job, tuple(leases[job]), reason) for job in leases if job not in whole)
