"""A variant's changes to the cluster, merged by name and checked as a file is, and to the jobs."""

import math
import random
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, TypeVar

from pydantic import BaseModel

from myriad.errors import InvalidInput, suggest
from myriad.specs.any_job import JobSpec
from myriad.specs.cluster import DEFAULT_TENANT, ClusterSpec, PolicySpec, PoolSpec, TenantSpec
from myriad.specs.jobs import GangSpec, SimulatedServeSpec
from myriad.units import counted, format_duration
from myriad.validation import Count, Spec, field_name, validate
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.topology import MAX_CHIPS
from myriad_kernel.core.inventory import build_pools
from myriad_modelbuilder.whatif.compare.spec import JobFilter, JobPatch, Patch
from myriad_modelbuilder.whatif.replay.scenario import JobArrival, Place, within

Named = TypeVar("Named", PoolSpec, TenantSpec)

# These describe one system's hardware, and say nothing true of another's.
_OF_THE_OLD_SYSTEM = (
    *("chips_per_pod", "pod_sizes", "nic_gbps_per_chip", "price_per_chip_hour"),
    *("purchase_price_per_chip", "life_years", "price_per_kwh"),
)
_NEIGHBOURS = 10
_DURATIONS = ("ageing", "fair_share_half_life", "rebalance_after", "recovery_deadline")


class _Growth(Spec):
    add_chips: Count | None = None
    add_cabinets: Count | None = None


def patched_cluster(cluster: ClusterSpec, patch: Patch, place: Place) -> ClusterSpec:
    pools = {pool.name: pool for pool in cluster.pools}
    for index, written in enumerate(patch.pools):
        pool = _pool(cluster, pools, _by_field(written), within(place, "pools", index))
        pools[pool.name] = pool
    tenants = {tenant.name: tenant for tenant in cluster.tenants}
    for index, written in enumerate(patch.tenants):
        here, fields = within(place, "tenants", index), _by_field(written)
        known = {tenant.name: tenant for tenant in cluster.all_tenants} | tenants
        old = _find(known, fields, "tenant", here)
        # A total replaces a figure for each pool, and the other way round.
        replaced = {f"{prefix}{field}" for field in fields for prefix in ("", "pool_")}
        kept = old.model_dump(exclude=replaced, exclude_defaults=True)
        tenants[old.name] = validate(TenantSpec, kept | fields | {"name": old.name}, here)
    policy = cluster.policy.model_dump() | _by_field(patch.policy)
    merged = dict(cluster) | {
        "pools": tuple(pools.values()),
        "tenants": tuple(tenants.values()),
        "policy": validate(PolicySpec, policy, within(place, "policy")),
    }
    result = validate(ClusterSpec, merged, lambda _: place(()))
    try:
        build_pools(result)
    except InvalidInput as error:
        raise InvalidInput(f"{place(('pools',))}: {error}", error.reason) from None
    return result


def differences(old: ClusterSpec, new: ClusterSpec) -> Iterator[str]:
    """Such as `pool main: chips 512 → 640`."""
    yield from _named_differences("pool", old.pools, new.pools)
    if old.tenants or new.tenants:
        yield from _named_differences("tenant", old.all_tenants, new.all_tenants)
    if changed := _changed_fields(old.policy, new.policy):
        yield f"policy: {changed}"
    if old.systems != new.systems:
        yield "other system files"


def _by_field(written: Mapping[str, Any]) -> dict[str, Any]:
    return {field_name(key): value for key, value in written.items()}


def _find(known: Mapping[str, Named], fields: Mapping[str, Any], noun: str, place: Place) -> Named:
    if fields.get("name") is None:
        if len(known) == 1:
            return next(iter(known.values()))
        raise InvalidInput(f"{place(())}: name: missing. Say which {noun}. {suggest('', known)}")
    if (name := str(fields["name"])) not in known:
        raise InvalidInput(f"{place(())}: unknown {noun} {name[:80]!r}. {suggest(name, known)}")
    return known[name]


def _pool(
    cluster: ClusterSpec, pools: Mapping[str, PoolSpec], fields: dict[str, Any], place: Place
) -> PoolSpec:
    added = {key: fields.pop(key) for key in list(fields) if key.startswith("add_")}
    growth = validate(_Growth, added, place)
    is_new = {"name", "system", "chips"} <= fields.keys() and str(fields["name"]) not in pools
    old = validate(PoolSpec, fields, place) if is_new else _find(pools, fields, "pool", place)
    dropped = set(_OF_THE_OLD_SYSTEM)
    if str(fields.get("system", old.system)).lower() == old.system:
        dropped = {"pod_sizes"} if "chips_per_pod" in fields else set()
    merged = old.model_dump(exclude=dropped) | fields | {"name": old.name}
    # Spares are checked against the chips that the pool ends up with.
    pool = validate(PoolSpec, {key: merged[key] for key in merged if key != "spares"}, place)
    try:
        cabinet_chips = load_catalog(cluster.systems)[pool.system].chips_per_cabinet
    except InvalidInput as error:
        raise InvalidInput(f"{place(('system',))}: {error}", error.reason) from None
    chips = pool.chips + (growth.add_chips or 0) + (growth.add_cabinets or 0) * cabinet_chips
    pods = pool.pod_sizes if "pod_sizes" in fields else _resized(pool.pod_sizes, chips)
    return validate(PoolSpec, merged | {"chips": chips, "pod_sizes": pods}, place)


def _resized(pod_sizes: Sequence[int], chips: int) -> tuple[int, ...]:
    """Pods go from the end. Growth fills the last, then adds more, each as large as the largest."""
    if not pod_sizes or chips > MAX_CHIPS:
        return ()
    sizes: list[int] = []
    for size in chain(pod_sizes[:-1], repeat(max(pod_sizes))):
        sizes.append(min(size, chips))
        if not (chips := chips - sizes[-1]):
            break
    return tuple(sizes)


def _named_differences(noun: str, old: Sequence[Named], new: Sequence[Named]) -> Iterator[str]:
    before = {item.name: item for item in old}
    for item in new:
        if item.name not in before:
            fields = item.model_dump(exclude={"name"}, exclude_defaults=True)
            listed = ", ".join(f"{field} {_shown(field, value)}" for field, value in fields.items())
            yield f"new {noun} {item.name}: {listed}"
        elif changed := _changed_fields(before.pop(item.name), item):
            yield f"{noun} {item.name}: {changed}"
    yield from (f"no {noun} {name}" for name in before)


def _changed_fields(old: BaseModel, new: BaseModel) -> str:
    before = dict(old)
    return ", ".join(
        f"{field} {_shown(field, before[field])} → {_shown(field, value)}"
        for field, value in new
        if value != before[field]
    )


def _shown(field: str, value: object) -> str:
    match value:
        case None | () | {} if not value:
            return "none"
        case bool():
            return str(value).lower()
        case float() if field in _DURATIONS:
            return format_duration(value)
        case int() | float():
            return f"{value:,g}"
        case tuple():
            return counted(len(value), "pod") if field == "pod_sizes" else str(list(value))
    return str(value)


def patched_arrivals(
    arrivals: Sequence[JobArrival], patches: Sequence[JobPatch], seed: int = 0
) -> Sequence[JobArrival]:
    for index, patch in enumerate(patches):
        arrivals = [
            replace(arrival, spec=arrival.spec.model_copy(update=_changes(patch, arrival.spec)))
            if selects(patch.where, arrival.spec)
            else arrival
            for arrival in arrivals
        ]
        if patch.demand:
            rng = random.Random(f"demand {seed} {index}")
            arrivals = list(_scaled(arrivals, patch.where, patch.demand, rng))
    return arrivals


def _scaled(
    arrivals: Sequence[JobArrival], where: JobFilter, demand: float, rng: random.Random
) -> Iterator[JobArrival]:
    """Jobs are dropped or copied at random, so the mix and the daily rhythm stay as they are.

    A copy arrives among its original's neighbours, since beside it the two would be a burst.
    """
    times_s = sorted(arrival.at_s for arrival in arrivals if selects(where, arrival.spec))
    for arrival in arrivals:
        count = int(demand + rng.random()) if selects(where, arrival.spec) else 1
        if count:
            yield arrival
        place = bisect_left(times_s, arrival.at_s)
        for copy in range(1, count):
            near_s = times_s[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
            yield replace(
                arrival,
                at_s=rng.uniform(near_s[0], near_s[-1]),
                spec=arrival.spec.model_copy(update={"name": f"{arrival.spec.name}+{copy}"}),
                recorded=arrival.recorded and replace(arrival.recorded, recorded_wait_s=None),
            )


def selects(where: JobFilter, job: JobSpec) -> bool:
    in_range = where.min_chips <= job.chips <= (where.max_chips or job.chips)
    return in_range and where.tenant in (None, job.tenant or DEFAULT_TENANT)


def describe(patch: JobPatch, selected: int) -> str:
    interval_s = patch.checkpoint_interval
    changes = {
        "segment": patch.segment,
        "assumed speedup": patch.speedup and f"{patch.speedup:g}×",
        "demand": patch.demand and f"{patch.demand:g}×",
        "priority": patch.priority,
        "preemptible": None if patch.preemptible is None else str(patch.preemptible).lower(),
        "checkpoint every": interval_s and format_duration(interval_s),
    }
    listed = ", ".join(f"{name} {value}" for name, value in changes.items() if value is not None)
    return f"{counted(selected, 'job')}: {listed or 'no change'}"


def _changes(patch: JobPatch, job: JobSpec) -> dict[str, Any]:
    changes: dict[str, Any] = {"priority": patch.priority, "preemptible": patch.preemptible}
    if patch.segment:
        # A segment must divide the job, and one that is as large as the job is the job.
        whole = job.chips <= patch.segment
        changes["segment"] = job.chips if whole else math.gcd(job.chips, patch.segment)
    if not isinstance(job, SimulatedServeSpec):
        changes["checkpoint_interval"] = patch.checkpoint_interval
    if patch.speedup and isinstance(job, GangSpec):
        # The limit follows, as its owner would have it: else slower chips would time jobs out.
        changes["duration"] = job.duration / patch.speedup
        changes["time_limit"] = job.time_limit and job.time_limit / patch.speedup
    return {field: value for field, value in changes.items() if value is not None}
