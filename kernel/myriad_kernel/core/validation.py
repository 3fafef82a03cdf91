"""The kernel's own check of each decision, so that no scheduler can break an invariant."""

from myriad.resources import JobState
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import (
    Ask,
    BadDecision,
    Decision,
    Grow,
    Postpone,
    Preempt,
    Rebook,
    Reject,
    Replace,
    Requeue,
    Resize,
    Shrink,
    Start,
)
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.host import NodeResources, Slot
from myriad_kernel.core.leases import Gang
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.shared_chips import chip_part
from myriad_kernel.core.state import ClusterState, amounts_in, keeps_workers, workers_on


def validate_decision(state: ClusterState, decision: Decision, now_s: float) -> None:
    match decision:
        case Ask(job, request):
            wants_chips = job.is_waiting or job.lacks_replicas
            _require(wants_chips and not job.request, job, "it is not waiting")
            _require(request.pool in state.queueing_pools, job, "that pool has no queue")
            amounts, account = ((request.pool, request.chips),), state.account_of(job)
            _require(account.allows(amounts, job.spec.preemptible), job, "its tenant may not ask")
        case Start(job, gangs) if job.request:
            _require(job.is_waiting and len(gangs) == 1, job, "it is not waiting")
            _check_chips(state, job, gangs, state.granted_chips(job.request))
        case Start(job, gangs):
            _require(job.is_waiting, job, "it is not waiting")
            _require(not job.is_blocked, job, "a job in its `after` has yet to succeed")
            _require(not state.spent_budget(job), job, "its tenant's budget is spent")
            _require(len(gangs) == job.spec.gangs, job, "the chips are not the whole job")
            _check_taking(state, job, gangs, now_s)
            _check_slots(state, job, gangs, decision.slots)
        case Grow(job, gang) if job.request:
            _require(job.lacks_replicas, job, "it lacks no replica")
            _check_chips(state, job, (gang,), state.granted_chips(job.request))
        case Grow(job, gang, slots):
            _require(job.lacks_replicas, job, "it lacks no replica")
            _check_taking(state, job, (gang,), now_s)
            _check_slots(state, job, (gang,), slots)
        case Shrink(job, leases):
            working = job.working_leases
            are_replicas = job.is_resizable and all(lease in working for lease in leases)
            _require(are_replicas, job, "these are not working replicas")
        case Resize(job):
            _require(job.state is JobState.RUNNING, job, "it is not running")
            _require(job.may_change_size, job, "it keeps its size")
        case Replace(job, gangs):
            _require(job.is_halted or job.state is JobState.RUNNING, job, "it holds no chips")
            _require(job.may_move, job, "it may not be restarted")
            _require(not job.open_leases[0].is_on_machines, job, "it runs where its chips are")
            chips = _check_chips(
                state, job, gangs, state.free(now_s, job.tenant) | state.chips_of[job.number]
            )
            held = amounts_in(lease.shares for lease in job.open_leases)
            _require(amounts_in(gangs) == held, job, "a replacement must keep to its pools")
            active = chips & ~state.gang_chips(decision.idle)
            _require(not active & state.health.down, job, "some of the chips are down")
            _require(keeps_workers(job, gangs), job, "it would have more workers than slots")
        case Requeue(job):
            _require(job.is_halted, job, "it is not halted")
        case Reject(job):
            _require(job.is_waiting, job, "it is not waiting")
        case Postpone(job):
            _require(not job.state.ended, job, "it has ended")
        case Rebook(hold):
            _check_rebooking(state, hold)
        case Preempt(jobs, forced=forced):
            for job in jobs:
                _require(job.is_halted or job.state is JobState.RUNNING, job, "it holds no chips")
                _require(forced or job.spec.preemptible, job, "it is not preemptible")


def _check_rebooking(state: ClusterState, hold: HoldRecord) -> None:
    chips = state.chips_under(hold)
    is_open = hold.booking and hold.number in state.holds
    _require(bool(is_open), hold, "it is not a reservation")
    others = union(state.hold_chips[it.number] for it in state.holds_during(hold) if it.booking)
    _require(not chips & ~state.hold_chips[hold.number] & others, hold, "the chips are reserved")


def _check_taking(
    state: ClusterState, job: JobRecord, gangs: tuple[Gang, ...], now_s: float
) -> None:
    usable, new = state.free(now_s, job.tenant), gangs
    _require(gangs[0][0].pool not in state.queueing_pools, job, "it has not been granted nodes")
    if state.shared and (part := chip_part(job, state.inventory.pools[gangs[0][0].pool])) < 1:
        usable |= state.shared.with_room(job, part) & ~state.out_of_service(now_s, job.tenant)
        new = tuple(gang for gang in gangs if not state.gang_chips(gang) & state.leased)
    _check_chips(state, job, gangs, usable)
    allowed = not new or state.account_of(job).allows(amounts_in(new), job.spec.preemptible)
    _require(allowed, job, "its tenant may not take the chips")


def _check_slots(
    state: ClusterState, job: JobRecord, gangs: tuple[Gang, ...], slots: tuple[Slot, ...]
) -> None:
    workers = workers_on(job, gangs)
    _require(len(slots) == workers.count, job, "not every worker has a node")
    if not slots:
        return
    needed = len(workers.each.milligpus_by_device)
    for _, devices in slots:
        is_right = len(devices) == len(set(devices)) == needed and min(devices, default=0) >= 0
        _require(is_right, job, "a worker does not have the GPUs that it asked for")
    allowed = job.spec.preemptible or state.guarantee_covers(job.tenant, workers)
    _require(allowed, job, "it is not preemptible, and would borrow room on the nodes")
    free = state.host_free.nodes
    for node, taken in NodeResources.taken(workers.each, slots).nodes.items():
        fits = node in state.host_capacity.nodes and free[node].covers(taken)
        _require(fits, job, f"node {node} has no room for its workers")


def _check_chips(
    state: ClusterState, job: JobRecord, gangs: tuple[Gang, ...], usable: ChipSet
) -> ChipSet:
    spec, chips = job.spec, union(map(state.gang_chips, gangs))
    _require(not chips & ~usable, job, "some of the chips are not free")
    size = sum(share.count for share in gangs[0])
    is_whole = spec.chips <= size <= spec.most_chips and chips.bit_count() == size * len(gangs)
    _require(is_whole, job, "the chips are not the whole job")
    for gang in gangs:
        _require(sum(share.count for share in gang) == size, job, "a gang is uneven")
        _require(_keeps_segments(gang, spec.segment), job, "a segment spans domains")
        pools = {share.pool for share in gang}
        right_pools = pools == set(spec.named_pools) if spec.named_pools else len(pools) == 1
        _require(right_pools, job, "these are not its pools")
    return chips


def _keeps_segments(gang: Gang, segment: int | None) -> bool:
    return segment is None or all(
        count % segment == 0
        for share in gang
        for count in share.counts_by(share.domain_chips).values()
    )


def _require(condition: bool, subject: JobRecord | HoldRecord, problem: str) -> None:
    if not condition:
        raise BadDecision(f"{subject.id}: {problem}")
