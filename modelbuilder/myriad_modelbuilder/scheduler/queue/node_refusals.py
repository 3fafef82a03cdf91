"""Why a job's workers do not fit on the nodes, now or ever."""

from collections.abc import Sequence

from myriad.resources import Cause, Refusal
from myriad.units import counted, format_bytes
from myriad_kernel.core.host import LOCAL_NODE, NodeResources, Resources, Workers
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.entitlement import Entitlement, entitlement_of
from myriad_modelbuilder.scheduler.queue.node_room import (
    has_room,
    jobs_on_nodes,
    kept_from,
    may_take_room,
    room_for,
    unnominated_room,
)


def never_fits(
    state: ClusterState, tenant: str, preemptible: bool, options: Sequence[Option]
) -> Refusal | None:
    """Why a job's workers could not start even on idle nodes."""
    if not (workers := [option.workers for option in options if option.workers]):
        return None
    fewest = min(workers, key=lambda each: each.count)
    if not state.host_capacity.holds(fewest):
        return _too_little(fewest, state.host_capacity, is_all=True)
    if preemptible or state.host_guarantee(tenant).covers(fewest.total):
        return None
    return _cannot_borrow(state, tenant, fewest, Resources())


def node_refusal(cache: SchedulerCache, pending: PendingJob, option: Option) -> Refusal | None:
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
        available=_amount(field, guarantee - held),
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
    return next(f for f in fields if _amount(f, needs) > _amount(f, left))


def _amount(field: str, of: Resources) -> int:
    """Bytes, or thousandths of a core or a GPU. A node that is overcommitted has none."""
    return max({"cpus": of.millicores, "memory": of.memory_bytes, "gpus": of.milligpus}[field], 0)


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
        return _shortage(workers, room, is_all=is_all)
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


def _shortage(workers: Workers, room: NodeResources, *, is_all: bool) -> Refusal:
    """For workers that the room does not hold. It is all that there is, or else what is free."""
    if not room.nodes:
        message = "no node of the Ray cluster has cores for real jobs."
        return Refusal(
            cause=Cause.HOST, message=message, needed=workers.count, suggestion="Add a node."
        )
    but, free = ("but", "") if is_all else ("and", " free")
    is_local, fitting = LOCAL_NODE in room.nodes, room.fitting(workers)
    if is_local or fitting:
        needs = workers.each * workers.count
        node = (
            LOCAL_NODE
            if is_local
            else max(room.nodes, key=lambda n: room.nodes[n].fitting(workers))
        )
        subject, where = "its workers need", "the host"
    else:
        needs = workers.each
        node = max(room.nodes, key=lambda name: _scarcest(needs, room.nodes[name])[1])
        subject, where = "a worker needs", f"node {node}, which comes closest,"
    left = room.nodes[node]
    field, _ = _scarcest(needs, left)
    needed, available = _amount(field, needs), _amount(field, left)
    message = (
        f"{subject} {_text(field, needs)}, {but} {where} has {_text(field, left, bare=True)}{free}."
    )
    if fitting and not is_local:
        needed, available = workers.count, fitting
        message = f"it has {counted(needed, 'worker')}, {but} the nodes have room for {fitting:,}."
    suggestion = (
        f"Lower its `{field}`, or run fewer workers."
        if is_all
        else f"Cancel another real job, or submit this one with a lower `{field}`."
    )
    return Refusal(
        cause=Cause.HOST, message=message, needed=needed, available=available, suggestion=suggestion
    )


def _scarcest(needs: Resources, room: Resources) -> tuple[str, float]:
    """The spec's field of which the room has the smallest share, and that share."""
    asked = (field for field in ("gpus", "memory", "cpus") if _amount(field, needs))
    shares = ((field, _amount(field, room) / _amount(field, needs)) for field in asked)
    return min(shares, key=lambda each: each[1])
