"""Pools, tenants, nodes and holds as clients see them."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping

from myriad.cluster import Hold, NodeStatus, PoolStatus, TenantStatus
from myriad.resources import JobState
from myriad.specs.cluster import ClusterSpec
from myriad_kernel.access import Caller
from myriad_kernel.core.chipset import ChipSet, blocks_touched
from myriad_kernel.core.records import HoldRecord
from myriad_kernel.core.state import ClusterState

_WAITING = (JobState.PENDING, JobState.RECOVERING)


def hold_view(state: ClusterState, hold: HoldRecord, caller: Caller) -> Hold:
    chips = state.hold_chips[hold.number]
    return Hold(
        id=hold.id,
        spec=hold.spec,
        chips=chips.bit_count(),
        start_s=hold.start_s,
        end_s=hold.end_s if math.isfinite(hold.end_s) else None,
        running_jobs=tuple(
            job.id
            for job in state.holders(chips)
            if job.state is JobState.RUNNING and caller.may_see(job.tenant)
        ),
    )


def pool_view(state: ClusterState, name: str, free: ChipSet) -> PoolStatus:
    pool, inventory = state.inventory.pools[name], state.inventory
    chips_free = inventory.within(name, free).bit_count()
    leased = inventory.within(name, state.leased).bit_count()
    broken = blocks_touched(inventory.within(name, ~free), pool.system.chips_per_domain)
    return PoolStatus(
        name=name,
        system=pool.system.name,
        chips=pool.chips,
        chips_free=chips_free,
        chips_leased=leased,
        chips_out_of_service=pool.chips - chips_free - leased,
        domains=pool.domains,
        domains_free=pool.domains - sum(1 for _ in broken),
        price_per_chip_hour=pool.price,
    )


def tenant_views(state: ClusterState, caller: Caller) -> tuple[TenantStatus, ...]:
    waiting = Counter(job.tenant for job in state.jobs.values() if job.state in _WAITING)
    return tuple(
        TenantStatus(
            name=name,
            quota=account.spec.total_quota,
            limit=account.spec.limit,
            chips_leased=account.leased.total(),
            chips_borrowed=account.borrowed,
            jobs_waiting=waiting[name],
        )
        for name, account in state.accounts.items()
        if caller.may_see(name)
    )


def node_views(state: ClusterState, addresses: Mapping[str, str]) -> tuple[NodeStatus, ...]:
    free = state.host_free.nodes
    return tuple(
        NodeStatus(
            name=name,
            address=addresses[name],
            cpus=offered.millicores / 1000,
            cpus_free=max(free[name].millicores, 0) / 1000,
            memory_bytes=offered.memory_bytes,
            memory_free_bytes=max(free[name].memory_bytes, 0),
            gpus=offered.milligpus / 1000,
            gpus_free=max(free[name].milligpus, 0) / 1000,
        )
        for name, offered in state.host_capacity.nodes.items()
    )


def etag(spec: ClusterSpec) -> str:
    return hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:16]
