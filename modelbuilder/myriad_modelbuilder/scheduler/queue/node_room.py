"""The nodes' cores, memory and GPUs that a job's workers may take. With no workers, it fits."""

from collections import Counter
from collections.abc import Iterable, Sequence

from myriad.resources import JobState
from myriad_kernel.core.host import NodeResources, Resources, Slot, Workers
from myriad_kernel.core.leases import Gang
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import workers_on
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache


def jobs_on_nodes(cache: SchedulerCache) -> list[JobRecord]:
    state = cache.state
    return list(dict.fromkeys(state.holder_of[e] for e, room in state.hosted.items() if room.nodes))


def may_take_room(cache: SchedulerCache, pending: PendingJob, option: Option) -> bool:
    """A job that is not preemptible cannot borrow, nor pass one that waits for its guarantee."""
    tenant = pending.profile.tenant
    if option.workers is None or pending.profile.preemptible:
        return True
    is_next = cache.guarantee_kept.get(tenant, pending.job) is pending.job
    return is_next and cache.state.guarantee_covers(tenant, option.workers)


def has_room(cache: SchedulerCache, pending: PendingJob, option: Option) -> bool:
    """Whether the nodes can take the job's workers now, without delaying a job ahead of it."""
    if option.workers is None:
        return True
    return may_take_room(cache, pending, option) and room_for(cache, pending).holds(option.workers)


def will_have_room(cache: SchedulerCache, pending: PendingJob, option: Option) -> bool:
    """The same, once the workers that have been told to stop are gone."""
    if option.workers is None:
        return True
    room = room_for(cache, pending) + leaving_room(cache)
    return may_take_room(cache, pending, option) and room.holds(option.workers)


def slots_for(
    cache: SchedulerCache, pending: PendingJob, gangs: Sequence[Gang]
) -> tuple[Slot, ...]:
    job = pending.job
    if not (workers := workers_on(job, gangs)).count:
        return ()
    replicas = [node for lease in job.working_leases for node in lease.nodes]
    room = room_for(cache, pending)
    return _choose_slots(workers, room, apart_from=replicas if job.is_resizable else None)


def keep_room(cache: SchedulerCache, pending: PendingJob) -> None:
    """Smaller jobs must not starve the first that waits, unless only a cancel could help it."""
    if cache.host_kept:
        return
    free_then = sum((_held_by(cache, job) for job in _ending(cache)), cache.state.host_free)
    fitting = (
        o.workers
        for o in pending.profile.demand.options
        if o.workers and free_then.holds(o.workers)
    )
    if needs := next(fitting, None):
        cache.host_kept = (
            pending,
            NodeResources.taken(needs.each, _choose_slots(needs, free_then)),
        )


def keep_guarantee(cache: SchedulerCache, pending: PendingJob) -> None:
    """The same among a tenant's jobs that are not preemptible."""
    state, tenant = cache.state, pending.profile.tenant
    firm = (job for job in _ending(cache) if job.tenant == tenant and not job.spec.preemptible)
    freed = sum((_held_by(cache, job) for job in firm), NodeResources()).total
    left_then = state.host_guarantee(tenant) - state.host_held(tenant, firm_only=True) + freed
    if any(o.workers and left_then.covers(o.workers.total) for o in pending.profile.demand.options):
        cache.guarantee_kept.setdefault(tenant, pending.job)


def room_for(cache: SchedulerCache, pending: PendingJob) -> NodeResources:
    """What is free, less what is nominated for other jobs or kept for one."""
    return unnominated_room(cache, pending) - kept_from(cache, pending)


def unnominated_room(cache: SchedulerCache, pending: PendingJob) -> NodeResources:
    room = cache.state.host_free
    for number, nomination in cache.nominations.items():
        if (workers := nomination.option.workers) and number != pending.job.number:
            room -= NodeResources.taken(
                workers.each, _choose_slots(workers, room + leaving_room(cache))
            )
    return room


def kept_from(cache: SchedulerCache, pending: PendingJob) -> NodeResources:
    """A job may ignore what is kept for another tenant's job that has a weaker claim."""
    if cache.host_kept is None:
        return NodeResources()
    first, kept = cache.host_kept
    if first.job is pending.job or cache.nominations.keys() & {
        first.job.number,
        pending.job.number,
    }:
        return NodeResources()
    is_own = first.profile.tenant == pending.profile.tenant
    return (
        kept
        if is_own or cache.entitlement(first) <= cache.entitlement(pending)
        else NodeResources()
    )


def leaving_room(cache: SchedulerCache) -> NodeResources:
    state = cache.state
    stopping = (
        needs
        for epoch, needs in state.hosted.items()
        if not state.working_under(epoch) and not state.holder_of[epoch].is_halted
    )
    return sum(stopping, NodeResources())


def _ending(cache: SchedulerCache) -> list[JobRecord]:
    return [job for job in jobs_on_nodes(cache) if job.is_leaving or not job.is_resizable]


def _held_by(cache: SchedulerCache, job: JobRecord) -> NodeResources:
    leases = job.working_leases if job.state is JobState.RUNNING else job.open_leases
    return sum((cache.state.hosted[lease.epoch] for lease in leases), NodeResources())


def _choose_slots(
    workers: Workers, room: NodeResources, apart_from: Iterable[str] | None = None
) -> tuple[Slot, ...]:
    """Each on the fullest node that holds it, which keeps large gaps and GPUs for those in need.

    Replicas first avoid each other's nodes, so that losing one leaves some of them.
    """
    free, one = dict(room.nodes), Workers(workers.each, 1)
    crowding, chosen = Counter(apart_from or ()), []
    for _ in range(min(workers.count, room.fitting(workers))):
        node = min(
            (name for name, left in free.items() if left.fitting(one)),
            key=lambda name: (crowding[name], free[name].milligpus, free[name].millicores, name),
        )
        devices = _fullest_devices(free[node], workers.each)
        free[node] -= workers.each.on(devices)
        crowding[node] += apart_from is not None
        chosen.append(Slot(node, devices))
    return tuple(chosen)


def _fullest_devices(free: Resources, each: Resources) -> tuple[int, ...]:
    """Shares go together, which leaves whole GPUs for the workers that need them."""
    shares, left = each.milligpus_by_device, free.milligpus_by_device
    enough = (device for device in range(len(left)) if shares and left[device] >= shares[0])
    return tuple(sorted(enough, key=left.__getitem__)[: len(shares)])
