"""Pools, tenants, nodes and holds as clients see them."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping

from myriad.cluster import BudgetStatus, Hold, NodeStatus, PoolStatus, TenantStatus
from myriad.resources import JobState
from myriad.specs.cluster import ClusterSpec
from myriad_hwsim.faults import Event
from myriad_kernel.access import Caller
from myriad_kernel.core.chipset import ChipSet, blocks_touched
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.node.hardware.stacks import STACKS, Stack

_WAITING = (JobState.PENDING, JobState.RECOVERING)


def hold_view(state: ClusterState, hold: HoldRecord, caller: Caller) -> Hold:
    chips = state.hold_chips[hold.number]
    return Hold(
        id=hold.id,
        spec=hold.spec,
        chips=chips.bit_count(),
        start_s=hold.start_s,
        end_s=hold.end_s if math.isfinite(hold.end_s) else None,
        start_unix_s=hold.start_unix_s or 0.0,
        end_unix_s=hold.end_unix_s,
        running_jobs=tuple(
            job.id
            for job in state.holders(chips)
            if job.state is JobState.RUNNING and caller.may_see(job.tenant)
        ),
    )


def pool_view(state: ClusterState, name: str, free: ChipSet, reserved: ChipSet) -> PoolStatus:
    pool, inventory = state.inventory.pools[name], state.inventory
    chips_free = inventory.within(name, free).bit_count()
    leased = inventory.within(name, state.leased).bit_count()
    occupied = inventory.within(name, state.occupied & ~state.leased).bit_count()
    kept = inventory.within(name, reserved).bit_count()
    chips, taken = pool.installed.bit_count(), inventory.within(name, inventory.all & ~free)
    broken = blocks_touched(taken, pool.system.chips_per_domain)
    domains = pool.domains if chips else 0
    spec = next(each for each in state.spec.pools if each.name == name)
    return PoolStatus(
        name=name,
        system=pool.system.name,
        driver=spec.driver,
        chips=chips,
        chips_free=chips_free,
        chips_leased=leased,
        chips_out_of_service=chips - chips_free - leased - occupied - kept,
        chips_reserved=kept,
        chips_occupied=occupied,
        domains=domains,
        domains_free=domains - sum(1 for _ in broken),
        price_per_chip_hour=pool.price,
    )


def tenant_views(
    state: ClusterState, budgets: Mapping[str, BudgetStatus], caller: Caller
) -> tuple[TenantStatus, ...]:
    waiting = Counter(job.tenant for job in state.jobs.values() if job.state in _WAITING)
    for name, count in list(waiting.items()):
        waiting.update(
            {g.spec.name: count for g in state.accounts[name].above if g.spec.name != name}
        )
    return tuple(
        TenantStatus(
            name=account.spec.name,
            parent=account.spec.parent or "",
            quota=account.spec.total_quota,
            limit=account.spec.limit,
            chips_leased=account.leased.total(),
            chips_borrowed=account.borrowed,
            jobs_waiting=waiting[account.spec.name],
            budget=budgets.get(account.spec.name),
        )
        for account in (own.whole for name, own in state.accounts.items() if caller.may_see(name))
    )


def node_views(
    state: ClusterState, addresses: Mapping[str, str], now_s: float
) -> tuple[NodeStatus, ...]:
    return (*_machines(state, addresses, now_s), *_hosts(state, addresses))


def _machines(
    state: ClusterState, addresses: Mapping[str, str], now_s: float
) -> Iterator[NodeStatus]:
    health, free, out = state.health, state.free(now_s), state.out_of_service(now_s)
    unknown, left, drained = health.unknown, health.left, health.machines_with(Event.DRAINED)
    for pool in state.spec.pools:
        for node in pool.nodes:
            chips = state.inventory.nodes[pool.name, node.name]
            states = {
                "unknown": chips & unknown,
                "left": chips & left,
                "drained": chips & drained,
                "degraded": chips & health.unusable,
                "held": chips & out,
            }
            chips_free = (chips & free).bit_count()
            has_gpus = STACKS.get(state.inventory.pools[pool.name].system.stack, Stack()).gpus
            yield NodeStatus(
                name=node.name,
                pool=pool.name,
                state=next((name for name, applies in states.items() if applies), "up"),
                address=addresses.get(node.name, ""),
                chips=node.chips,
                chips_free=chips_free,
                cpus=node.cpus,
                cpus_free=node.cpus * chips_free / node.chips,
                memory_bytes=node.memory,
                memory_free_bytes=node.memory * chips_free // node.chips,
                gpus=node.chips * has_gpus,
                gpus_free=chips_free * has_gpus,
            )


def _hosts(state: ClusterState, addresses: Mapping[str, str]) -> Iterator[NodeStatus]:
    """Those that run the workers of simulated pools' jobs, if there are such pools."""
    free = state.host_free.nodes
    return (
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
        if state.inventory.simulated
    )


def etag(spec: ClusterSpec) -> str:
    return hashlib.sha256(spec.model_dump_json().encode()).hexdigest()[:16]
