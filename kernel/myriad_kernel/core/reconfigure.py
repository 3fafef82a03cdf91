"""Changing the cluster's spec while jobs run."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace

from pydantic import BaseModel

from myriad.errors import Conflict
from myriad.specs.cluster import ClusterSpec, NodeSpec, PoolSpec, TenantSpec
from myriad.units import format_duration
from myriad_hwsim.catalog import System
from myriad_hwsim.topology import Pool
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.inventory import build_pools
from myriad_kernel.core.leases import Share
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState


def successor(state: ClusterState, spec: ClusterSpec, is_trial: bool = True) -> ClusterState:
    """The state under `spec`, or `Conflict` if the change would pull the ground from a job.

    Unless `is_trial`, the jobs are its own from now on, and `state` is of no more use.
    """
    jobs, renumbered = dict(state.jobs), []
    pools, tenants = build_pools(spec), {tenant.name for tenant in spec.all_tenants}
    before, after = (
        {(p.name, p.work_dir, p.partition) for p in s.pools} for s in (state.spec, spec)
    )
    moved = {name for name, _, _ in before - after}
    for hold in state.holds.values():
        if (booking := hold.booking) and not (booking.tenant in tenants and booking.pool in pools):
            raise Conflict(
                f"{hold.id} keeps chips of pool {booking.pool} for tenant {booking.tenant}, so "
                f"neither can be removed. First run `myriad unreserve {hold.id}`.",
                "RESERVED",
            )
    for job in state.jobs.values():
        if job.tenant not in tenants:
            raise Conflict(
                f"Tenant {job.tenant} cannot be removed while it has {job.id}. "
                "Cancel its jobs, or let them end.",
                "TENANT_IN_USE",
            )
        asked = {share.pool for it in job.open_leases if it.request for share in it.shares}
        for pool in (asked | {job.request.pool} if job.request else asked) & moved:
            raise Conflict(
                f"{job.id} is in Slurm's queue for pool {pool}. Cancel it first, or let it end.",
                "POOL_IN_USE",
            )
        for lease in job.open_leases:
            old, gang = state.inventory.pools, lease.shares
            if (
                new := tuple(_carried_over(job, each, old[each.pool], pools) for each in gang)
            ) != gang:
                renumbered.append((job.number, lease.epoch, new))
    for number, epoch, gang in renumbered:
        if is_trial and jobs[number] is state.jobs[number]:
            jobs[number] = deepcopy(jobs[number])
        jobs[number].lease(epoch).shares = gang
    return ClusterState(
        spec, jobs.values(), state.holds.values(), state.counters, state.host, state.observations
    )


def with_node(spec: ClusterSpec, pool_name: str, node: NodeSpec) -> ClusterSpec:
    """A machine keeps its place in its pool, and is in no other."""

    def joined(pool: PoolSpec) -> PoolSpec:
        nodes = {each.name: each for each in pool.nodes} | {node.name: node}
        return pool.with_nodes(nodes.values())

    pools = (
        joined(pool)
        if pool.name == pool_name and not pool.is_simulated
        else _without(pool, node.name)
        for pool in spec.pools
    )
    return spec.model_copy(update={"pools": tuple(pools)})


def following_cards(hold: HoldRecord, pool: str, old: NodeSpec, new: NodeSpec) -> HoldRecord:
    """A hold stays with its card, whatever its number now. One that is missing goes by its id."""
    machine = f"{pool}/{new.name}/"
    ids = {f"card-{number}": id for number, id in enumerate(old.devices)}
    names = {id: f"card-{number}" for number, id in enumerate(new.devices)}

    def followed(target: str) -> str:
        if not target.lower().startswith(machine.lower()):
            return target
        card = target[len(machine) :]
        id = ids.get(card.lower(), card)
        return machine + names.get(id, id)

    targets = tuple(map(followed, hold.spec.targets))
    return replace(hold, spec=hold.spec.model_copy(update={"targets": targets}))


def with_nodes(spec: ClusterSpec, pool_name: str, nodes: Sequence[NodeSpec]) -> ClusterSpec:
    pools = (pool.with_nodes(nodes) if pool.name == pool_name else pool for pool in spec.pools)
    return spec.model_copy(update={"pools": tuple(pools)})


def without_node(spec: ClusterSpec, name: str) -> ClusterSpec:
    return spec.model_copy(update={"pools": tuple(_without(pool, name) for pool in spec.pools)})


def _without(pool: PoolSpec, name: str) -> PoolSpec:
    if pool.is_simulated or pool.has_queue:
        return pool
    return pool.with_nodes(node for node in pool.nodes if node.name != name)


def _carried_over(job: JobRecord, share: Share, old: Pool, pools: Mapping[str, Pool]) -> Share:
    """The same chips in the new pool. A machine's have new numbers when others come and go."""
    new = pools.get(share.pool)
    if new and not share.nodes:
        if (
            new.nodes is None
            and _same_chips(new.system, old.system)
            and not share.chips >> new.chips
        ):
            return share
    elif new and new.nodes and new.system.name == old.system.name:
        nodes = {node.name: (tray, node.chips) for tray, node in enumerate(new.nodes)}
        wanted = list(zip(share.nodes, share.by_tray.values(), strict=True))
        if all(name in nodes and max(places) < nodes[name][1] for name, places in wanted):
            size = new.system.chips_per_tray
            return Share.of(new, [nodes[n][0] * size + at for n, places in wanted for at in places])
    raise Conflict(
        f"{job.id} runs on hardware of pool {share.pool} that this would remove or replace. "
        "Drain it first, with `myriad drain`.",
        "POOL_IN_USE",
    )


def _same_chips(new: System, old: System) -> bool:
    """A calibration may revise a system's figures under a running job, but not its shape."""
    fields = ("name", "chips_per_tray", "chips_per_cabinet", "chips_per_domain")
    return all(getattr(new, field) == getattr(old, field) for field in fields)


def differences(old: ClusterSpec, new: ClusterSpec) -> list[str]:
    """One line for each thing that differs."""
    lines = [
        *_list_differences("pool", old.pools, new.pools),
        *_list_differences("tenant", old.all_tenants, new.all_tenants),
        *_field_differences("policy", old.policy, new.policy),
    ]
    if old.systems != new.systems:
        lines.append("change the system files")
    lines += _field_differences("cluster", old, new, ("pools", "tenants", "policy", "systems"))
    return lines


def _list_differences(
    noun: str, old: Sequence[PoolSpec | TenantSpec], new: Sequence[PoolSpec | TenantSpec]
) -> Iterator[str]:
    before = {item.name: item for item in old}
    for item in new:
        if item.name in before:
            yield from _field_differences(
                f"{noun} {item.name}", before.pop(item.name), item, ("nodes",)
            )
        else:
            fields = item.model_dump(exclude={"name", "nodes"}, exclude_defaults=True)
            details = "".join(f", {name} {_shown(name, value)}" for name, value in fields.items())
            yield f"add {noun} {item.name}{details}"
    yield from (f"remove {noun} {name}" for name in before)


def _field_differences(
    subject: str, old: BaseModel, new: BaseModel, skipped: Sequence[str] = ()
) -> Iterator[str]:
    for name, value in new:
        if name not in skipped and value != (was := getattr(old, name)):
            yield f"{subject}: {name} {_shown(name, was)} → {_shown(name, value)}"


def _shown(name: str, value: object) -> str:
    if name in ("keep_history", "max_time_limit") and isinstance(value, float):
        return format_duration(value)
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, Mapping):
        value = [f"{key} {each}" for key, each in value.items()]
    if isinstance(value, tuple | list):
        return " and ".join(map(str, value)) or "none"
    return "unset" if value is None else str(value)
