"""The nodes' cores, memory and GPUs that a job's workers may take. With no workers, it fits."""

from collections.abc import Sequence

from myriad.resources import Cause, JobState, Refusal
from myriad.units import counted, format_bytes
from myriad_kernel.core.host import NodeResources, Resources, Slot, Workers
from myriad_kernel.core.records import Gang, JobRecord
from myriad_kernel.core.state import ClusterState, workers_on
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.placement.slots import choose_slots
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.entitlement import Entitlement, entitlement_of
from myriad_modelbuilder.scheduler.queue.node_refusals import shortage


def jobs_on_nodes(cache: SchedulerCache) -> list[JobRecord]:
    return list(dict.fromkeys(map(cache.state.holder_of.__getitem__, cache.state.hosted)))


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
    return choose_slots(workers, room_for(cache, pending), replicas if job.is_resizable else None)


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
        cache.host_kept = (pending, NodeResources.taken(needs.each, choose_slots(needs, free_then)))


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
                workers.each, choose_slots(workers, room + leaving_room(cache))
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


# Why a job's workers cannot start, now or ever


def never_fits(
    state: ClusterState, tenant: str, preemptible: bool, options: Sequence[Option]
) -> Refusal | None:
    """Why a job's workers could not start even on idle nodes."""
    fewest = min(
        (o.workers for o in options if o.workers), key=lambda each: each.count, default=None
    )
    if fewest is None:
        return None
    if not state.host_capacity.holds(fewest):
        return _too_little(fewest, state.host_capacity, is_all=True)
    if preemptible or state.host_guarantee(tenant).covers(fewest.total):
        return None
    return _cannot_borrow(state, tenant, fewest, Resources())


def host_refusal(cache: SchedulerCache, pending: PendingJob, option: Option) -> Refusal | None:
    state, tenant, workers = cache.state, pending.profile.tenant, option.workers
    if workers is None or has_room(cache, pending, option):
        return None
    if not state.host_capacity.holds(workers):
        return _too_little(workers, state.host_capacity, is_all=True)
    if not may_take_room(cache, pending, option):
        if state.guarantee_covers(tenant, workers):
            return _kept("its tenant's guaranteed room", cache.guarantee_kept[tenant].id)
        return _cannot_borrow(state, tenant, workers, state.host_held(tenant, firm_only=True))
    is_kept = cache.host_kept and kept_from(cache, pending).nodes
    if cache.host_kept and is_kept and unnominated_room(cache, pending).holds(workers):
        return _kept("the free room for workers", cache.host_kept[0].job.id)
    room = room_for(cache, pending).nodes
    free = NodeResources({node: room[node] for node in state.host_capacity.nodes})
    refusal = _too_little(workers, free, is_all=False)
    message = f"{refusal.message} {_cannot_reclaim(cache, tenant, option)}".strip()
    return refusal.model_copy(update={"message": message})


def _kept(what: str, job_id: str) -> Refusal:
    return Refusal(cause=Cause.HOST, message=f"{what} is kept for {job_id}, ahead of it.")


def _cannot_borrow(state: ClusterState, tenant: str, workers: Workers, held: Resources) -> Refusal:
    guarantee = state.host_guarantee(tenant)
    field = _overrun(guarantee - held, workers.total)
    in_use = f" Other such jobs hold {_text(field, held)}." if _amount(field, held) else ""
    return Refusal(
        cause=Cause.HOST,
        message=(
            f"its workers need {_text(field, workers.total)}, but a job that is not preemptible "
            f"cannot borrow, and {_guaranteed(state, tenant, field)}.{in_use}"
        ),
        needed=_amount(field, workers.total),
        available=max(_amount(field, guarantee - held), 0),
        suggestion=f"Make it preemptible, lower its `{field}`, or raise the tenant's quota.",
    )


def _cannot_reclaim(cache: SchedulerCache, tenant: str, option: Option) -> str:
    """Empty unless other tenants hold room, and the job would borrow it too."""
    state = cache.state
    if option.workers is None or all(job.tenant == tenant for job in jobs_on_nodes(cache)):
        return ""
    entitlement, held = entitlement_of(state, tenant, option), state.host_held(tenant)
    if entitlement is Entitlement.GUARANTEED:
        return ""
    if entitlement is Entitlement.BORROWS_CHIPS:
        quota = counted(state.accounts[tenant].spec.total_quota, "chip")
        return f"It cannot reclaim any: tenant {tenant} would be past its quota of {quota}."
    field = _overrun(state.host_guarantee(tenant) - held, option.workers.total)
    return (
        f"It would borrow: {_guaranteed(state, tenant, field)}, and would hold "
        f"{_text(field, held + option.workers.total)}."
    )


def _guaranteed(state: ClusterState, tenant: str, field: str) -> str:
    quota = state.accounts[tenant].spec.total_quota
    return (
        f"tenant {tenant}, with {quota:,} of the {counted(state.total_quota, 'chip')} in quotas, "
        f"is guaranteed {_text(field, state.host_guarantee(tenant), bare=True)} of the "
        f"{_text(field, state.host_capacity.total)}"
    )


def _overrun(left: Resources, needs: Resources) -> str:
    """The field of the spec that asks for more than is left."""
    fields = ("gpus", "cpus", "memory")
    return next(f for f in fields if _amount(f, needs) > max(_amount(f, left), 0))


def _amount(field: str, of: Resources) -> int:
    return {"cpus": of.millicores, "memory": of.memory_bytes, "gpus": of.milligpus}[field]


def _text(field: str, of: Resources, *, bare: bool = False) -> str:
    amount = _amount(field, of)
    if field == "memory":
        return format_bytes(amount) + ("" if bare else " of memory")
    noun = f" {'core' if field == 'cpus' else 'GPU'}{'s' * (amount != 1000)}"
    return f"{amount / 1000:g}{'' if bare else noun}"


def _too_little(workers: Workers, room: NodeResources, *, is_all: bool) -> Refusal:
    """It may be that the GPUs would do, if only their parts could be added up."""
    summed = NodeResources({name: left.summed for name, left in room.nodes.items()})
    if not workers.each.milligpus or not summed.holds(Workers(workers.each.summed, workers.count)):
        return shortage(workers, room, is_all=is_all)
    fitting = room.fitting(workers)
    return Refusal(
        cause=Cause.HOST,
        message=(
            f"it needs {_text('gpus', workers.each)} for each worker. The "
            f"{_text('gpus', summed.total, bare=True)} {'in all' if is_all else 'free'} are split "
            f"among devices, and have room for {fitting:,} of its "
            f"{counted(workers.count, 'worker')}."
        ),
        needed=workers.count,
        available=fitting,
        suggestion="Lower its `gpus`" + ("." if is_all else ", or cancel another real job."),
    )
