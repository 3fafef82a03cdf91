"""How strong a claim to room on the nodes a waiting job has, and each running one."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from myriad_kernel.core.accounts import Account, Amounts
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.host import NodeResources, Resources
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState, amounts_in
from myriad_modelbuilder.scheduler.placement.placer import Option


class Entitlement(IntEnum):
    """A job takes room only from later ones, or from lower priorities at its own.

    What it evicts has no better claim once it waits, and so never evicts it in turn.
    """

    GUARANTEED = 0
    # Past its tenant's guarantee, where that is too small for a single core or GPU.
    MINIMUM = 1
    BORROWS_HOST = 2
    BORROWS_CHIPS = 3


@dataclass(frozen=True, eq=False)
class Allocation:
    """What is stopped as one: a replica, or else a whole job."""

    job: JobRecord
    leases: tuple[Lease, ...]
    room: NodeResources
    chips: ChipSet

    @property
    def amounts(self) -> Amounts:
        return amounts_in(lease.shares for lease in self.leases)


def entitlement_of(
    state: ClusterState, tenant: str, option: Option, without: Sequence[Allocation] = ()
) -> Entitlement:
    """Of a waiting job, on top of what its tenant holds apart from `without`."""
    account = state.accounts[tenant]
    for allocation in without:
        account = account.after(allocation.amounts, preemptible=True, sign=-1)
    if not account.covers(option.amounts):
        return Entitlement.BORROWS_CHIPS
    if option.workers is None:
        return Entitlement.GUARANTEED
    held = state.host_held(tenant) - sum((each.room for each in without), NodeResources()).total
    fitting = (
        entitlement
        for entitlement, bound in host_bounds(state, tenant).items()
        if (bound - held).covers(option.workers.total)
    )
    return next(fitting, Entitlement.BORROWS_HOST)


def host_bounds(state: ClusterState, tenant: str) -> dict[Entitlement, Resources]:
    """The minimum is a core, that core's part of the memory, and a GPU."""
    guarantee, whole = state.host_guarantee(tenant), state.host_capacity.total
    minimum = Resources(
        max(guarantee.millicores, 1000),
        max(guarantee.memory_bytes, whole.memory_bytes * 1000 // max(whole.millicores, 1000)),
        (max(guarantee.milligpus, 1000),),
    )
    return {Entitlement.GUARANTEED: guarantee, Entitlement.MINIMUM: minimum}


def allocations(
    state: ClusterState, gone: Collection[JobRecord] = ()
) -> dict[Allocation, Entitlement]:
    """What is staying on the nodes. A tenant's bounds cover its most important first."""
    tenants = {state.holder_of[epoch].tenant for epoch in state.hosted}
    found: dict[Allocation, Entitlement] = {}
    for tenant in sorted(tenants):
        jobs = (job for job in state.holders(state.leased) if job.tenant == tenant)
        staying = [job for job in jobs if not job.is_leaving and job not in gone]
        staying.sort(key=lambda job: (job.spec.preemptible, -job.spec.priority, job.number))
        found |= _graded(
            state, tenant, [each for job in staying for each in allocations_of(state, job)]
        )
    return found


def _graded(
    state: ClusterState, tenant: str, parts: list[Allocation]
) -> dict[Allocation, Entitlement]:
    account, graded = Account(state.accounts[tenant].spec), {}
    for allocation in parts:
        if is_covered := account.covers(allocation.amounts):
            account.charge(allocation.amounts, preemptible=True)
        if allocation.room.nodes:
            borrows = Entitlement.BORROWS_HOST if is_covered else Entitlement.BORROWS_CHIPS
            graded[allocation] = borrows
    # The wider bound first, or a lesser job in the guarantee could push a greater one out of both.
    for entitlement, bound in reversed(host_bounds(state, tenant).items()):
        held = Resources()
        for allocation in [each for each in graded if graded[each] == entitlement + 1]:
            if not allocation.job.spec.preemptible or (bound - held).covers(allocation.room.total):
                held += allocation.room.total
                graded[allocation] = entitlement
    return graded


def allocations_of(state: ClusterState, job: JobRecord) -> Iterator[Allocation]:
    # Replicas are stopped singly only for their room on the nodes.
    is_split = job.is_resizable and any(lease.nodes for lease in job.open_leases)
    for leases in zip(job.working_leases) if is_split else [tuple(job.open_leases)]:
        room = sum(
            (state.hosted.get(lease.epoch, NodeResources()) for lease in leases), NodeResources()
        )
        yield Allocation(job, leases, room, union(state.gang_chips(each.shares) for each in leases))
