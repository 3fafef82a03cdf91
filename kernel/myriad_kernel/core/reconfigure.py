"""Changing the cluster's spec while jobs run."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import BaseModel

from myriad.errors import Conflict
from myriad.specs.cluster import ClusterSpec, PoolSpec, TenantSpec
from myriad.units import format_duration
from myriad_hwsim.catalog import System
from myriad_kernel.core.inventory import build_pools
from myriad_kernel.core.state import ClusterState


def successor(state: ClusterState, spec: ClusterSpec) -> ClusterState:
    """The state under `spec`, or `Conflict` if the change would pull the ground from a job."""
    pools, tenants = build_pools(spec), {tenant.name for tenant in spec.all_tenants}
    for job in state.jobs.values():
        if job.tenant not in tenants:
            raise Conflict(
                f"Tenant {job.tenant} cannot be removed while it has {job.id}. "
                "Cancel its jobs, or let them end.",
                "TENANT_IN_USE",
            )
        for share in (share for lease in job.open_leases for share in lease.shares):
            new, old = pools.get(share.pool), state.inventory.pools[share.pool]
            if new is None or not _same_chips(new.system, old.system) or share.chips >> new.chips:
                raise Conflict(
                    f"{job.id} runs on hardware of pool {share.pool} that this would remove or "
                    "replace. Drain it first, with `myriad drain`.",
                    "POOL_IN_USE",
                )
    return ClusterState(spec, state.jobs.values(), state.holds.values(), state.counters, state.host)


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
            yield from _field_differences(f"{noun} {item.name}", before.pop(item.name), item)
        else:
            fields = item.model_dump(exclude={"name"}, exclude_defaults=True)
            details = "".join(f", {name} {_shown(value)}" for name, value in fields.items())
            yield f"add {noun} {item.name}{details}"
    yield from (f"remove {noun} {name}" for name in before)


def _field_differences(
    subject: str, old: BaseModel, new: BaseModel, skipped: Sequence[str] = ()
) -> Iterator[str]:
    for name, value in new:
        if name not in skipped and value != (was := getattr(old, name)):
            show = format_duration if name == "keep_history" else _shown
            yield f"{subject}: {name} {show(was)} → {show(value)}"


def _shown(value: object) -> str:
    if isinstance(value, Mapping):
        value = [f"{key} {each}" for key, each in value.items()]
    if isinstance(value, tuple | list):
        return " and ".join(map(str, value)) or "none"
    return "unset" if value is None else str(value)
