"""The cluster's spec: its pools of hardware, its tenants and its scheduling policy."""

import re
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from myriad.dates import parse_zone
from myriad.errors import suggest
from myriad.specs.jobs import MAX_POOLS
from myriad.specs.mounts import AllowedMountSpec
from myriad.specs.tenants import SlurmName, check_tree, lineages_of
from myriad.specs.tenants import TenantSpec as TenantSpec
from myriad.units import format_duration
from myriad.validation import (
    Amount,
    AnyCase,
    Count,
    Date,
    Duration,
    EndDate,
    Label,
    Memory,
    Name,
    PlainData,
    Seconds,
    Spec,
    Whole,
    field_error,
    optional_unit,
)

DEFAULT_TENANT = "default"
MAX_SYSTEMS = 256
_MAX_TENANTS = 1000

_PER, _CHIP = "(/|per|an?) ?", "(gpu|chip|card)"
HourlyPrice = Annotated[
    Amount, Field(le=1e9), optional_unit(f"{_PER}({_CHIP}[ /-]?(per )?)?(h|hr|hour)")
]
EnergyPrice = Annotated[Amount, Field(le=1000), optional_unit(f"{_PER}kwh")]
Years = Annotated[float, Field(ge=0.1, le=50), optional_unit("y|yrs?|years?")]


def _check_chip_price(dollars: float) -> float:
    """`35` and `35.000` are meant as thousands. Hardware that is written off may cost nothing."""
    if 0 < dollars < 100:
        raise ValueError(f"${dollars:.2f} is too little for a chip. Write it like 35k or 35,000")
    return dollars


ChipPrice = Annotated[
    Amount, optional_unit(f"each|{_PER}{_CHIP}"), AfterValidator(_check_chip_price)
]


def _check_retention(keep_s: float) -> float:
    """What is older is deleted for good, so `90` and `6m` must not pass for days and months."""
    if keep_s < 86400:
        raise ValueError(f"{format_duration(keep_s)} is under a day. Write it like 90d or 26w")
    return keep_s


def _check_zone(name: str) -> str:
    parse_zone(name)
    return name


def _check_host(host: str) -> str:
    if not re.fullmatch(r"((\*\.)?[a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,45}\])(:\d{1,5})?", host):
        raise ValueError(f"{host[:60]!r} is not a host. Write HOST, HOST:PORT or *.DOMAIN")
    return host


_HostPattern = Annotated[str, AnyCase, AfterValidator(_check_host)]


def _check_node_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,252}", name):
        raise ValueError(f"{name[:60]!r} is not a host's name. Use letters, digits, ., _ and -")
    if re.fullmatch(r"(tray|cabinet|domain|pod)-\d+(\.\.\d+)?|local", name.lower()):
        raise ValueError(f"{name!r} means something else in Myriad. Choose another name")
    return name


NodeName = Annotated[str, AfterValidator(_check_node_name)]


def _check_work_dir(path: str) -> str:
    """It stands in an `#SBATCH` line, where Slurm gives other characters a meaning."""
    if not re.fullmatch(r"/[A-Za-z0-9_.@+/-]{1,1000}", path):
        raise ValueError(
            f"{path[:60]!r} should be a whole path such as /scratch/ada/myriad, of letters, digits "
            "and _ . @ + -"
        )
    return path


class NodeSpec(Spec):
    """A machine of a real pool, and what it offers. Its chips are its devices, or its cores."""

    name: NodeName
    chips: Annotated[Count, Field(le=1024)]
    cpus: Count
    memory: Memory
    # The leaf switch above it, where that is known. Those under one switch are a pod.
    switch: Label = ""
    # What the machine calls each card, since their numbers shift when one is missing.
    devices: Annotated[tuple[Label, ...], Field(max_length=1024)] = ()


class PoolSpec(Spec):
    """Chips of one system on one network."""

    name: Name
    """What jobs, quotas and holds call it."""
    driver: Annotated[Literal["simulated", "ray", "slurm"], AnyCase] = "simulated"
    """`ray` is for machines that join, and `slurm` for a partition."""
    system: Annotated[Name, AnyCase]
    """Its hardware, from `myriad systems`."""
    chips: Whole = 0
    """The size of a simulated pool. A real one has what its machines bring."""
    nodes: Annotated[tuple[NodeSpec, ...], Field(max_length=32_768)] = ()
    """Internal. The server keeps it, and a real pool's `chips`, up to date as machines join."""
    chips_per_pod: Count | None = None
    """Those under one set of leaf switches. By default 256, in whole domains."""
    pod_sizes: Annotated[tuple[Count, ...], Field(max_length=32_768)] = ()
    """The chips in each pod, where they differ."""
    oversubscription: Annotated[float, Field(ge=1, le=1000)] = 1.0
    """How many times thinner a pod's uplinks are than its NICs."""
    nic_gbps_per_chip: Annotated[float, Field(ge=0.001, le=1e6)] | None = None
    """By default, the system's."""
    price_per_chip_hour: HourlyPrice | None = None
    """In dollars. By default the system's list price, if it has one."""
    purchase_price_per_chip: ChipPrice | None = None
    """For owned hardware: a server's price with its network, divided by its chips."""
    life_years: Years | None = None
    """Over which the purchase price is written off. By default 4."""
    price_per_kwh: EnergyPrice | None = None
    """Of electricity for owned hardware. By default 0.10."""
    pue: Annotated[float, Field(ge=1, le=10)] = 1.2
    """The facility's power, as a multiple of the servers'."""
    spares: Whole = 0
    """How many of its last chips only replace failed ones."""
    partition: SlurmName | None = None
    """Its Slurm partition. By default, the pool's name."""
    gres: SlurmName | None = None
    """What Slurm calls its chips, such as `gpu:h100`. By default, `gpu`."""
    work_dir: Annotated[str, AfterValidator(_check_work_dir)] | None = None
    """For Slurm: a folder that the server and the nodes share."""
    containers: Annotated[Literal["apptainer", "pyxis"], AnyCase] | None = None
    """What runs a job's `image` on Slurm. Without it, none can."""

    @property
    def is_simulated(self) -> bool:
        return self.driver == "simulated"

    @property
    def has_queue(self) -> bool:
        """Whether another scheduler has the last word on what runs there."""
        return self.driver == "slurm"

    def with_nodes(self, nodes: Iterable[NodeSpec]) -> Self:
        nodes = tuple(nodes)
        return self.model_copy(update={"nodes": nodes, "chips": sum(n.chips for n in nodes)})

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if not self.is_simulated:
            for field in ("spares", "chips_per_pod", "pod_sizes"):
                if getattr(self, field):
                    raise field_error(field, "only a simulated pool has this. Leave it out")
            _check_unique("nodes", self.nodes)
        elif self.nodes:
            raise field_error("nodes", "only a real pool has these. Add `driver: ray`")
        elif not self.chips:
            problem = "should be at least 1" if "chips" in self.model_fields_set else "missing"
            raise field_error("chips", f"{problem}. Give a number, or `driver: ray` for machines")
        elif self.spares >= self.chips:
            raise field_error("spares", f"must be fewer than the pool's {self.chips:,} chips")
        return self

    @model_validator(mode="after")
    def _check_slurm(self) -> Self:
        if self.has_queue and not self.work_dir:
            raise field_error("work_dir", "missing. Name a folder that the compute nodes see too")
        for field in () if self.has_queue else ("partition", "gres", "work_dir", "containers"):
            if getattr(self, field):
                raise field_error(field, "is for Slurm. Add `driver: slurm`, or leave it out")
        return self

    @model_validator(mode="after")
    def _check_prices(self) -> Self:
        if self.purchase_price_per_chip is None:
            for field in ("life_years", "price_per_kwh"):
                if getattr(self, field) is not None:
                    raise field_error(field, "is for owned hardware. Add purchase_price_per_chip")
        elif self.price_per_chip_hour is not None:
            raise field_error("price_per_chip_hour", "give this or a purchase price, not both")
        return self


class PolicySpec(Spec):
    """How the scheduler orders, places and recovers jobs."""

    placement: Annotated[Literal["predicted", "best_fit", "first_fit"], AnyCase] = "predicted"
    """`best_fit`, which is like Slurm's tree, and `first_fit` are baselines."""
    sizing: Annotated[Literal["joint", "greedy"], AnyCase] = "joint"
    """`greedy` gives a job with a range the fastest free size, for good."""
    backfill: bool = True
    """Whether a short job may pass one that waits for more chips."""
    patience: Annotated[float, Field(ge=0, le=10)] = 0.05
    """The share of its length that a training job waits for fewer pods."""
    ageing: Duration = 6 * 3600.0
    """The wait that is worth one step of priority."""
    fair_share_half_life: Duration = 86400.0
    """How quickly past use is forgotten."""
    rebalance_after: Duration | None = None
    """How long a borrower runs before others may take their share. Off by default."""
    max_grace: Seconds = 600.0
    """The longest `grace` that a job gets, in real time."""
    recovery_deadline: Seconds = 600.0
    """How long a job keeps its healthy chips after a fault."""
    expected_failure_rate: Annotated[float, Field(ge=1e-6, le=1e6)] = 3.79
    """Faults in 1,000 days of an eight-chip node, for timing checkpoints."""
    warm_spares: bool = True
    """Whether failed trays are replaced without a requeue."""
    tiered_checkpoints: bool = True
    """Whether checkpoints also go to other trays' memory."""
    step_watchdog: bool = True
    """Whether a slow job's chips are probed."""
    early_drain: bool = True
    """Whether jobs leave a tray whose errors are rising."""


class ClusterSpec(Spec):
    pools: Annotated[tuple[PoolSpec, ...], Field(min_length=1, max_length=MAX_POOLS)]
    """The hardware."""
    tenants: Annotated[tuple[TenantSpec, ...], Field(max_length=_MAX_TENANTS)] = ()
    """The teams that share it. Without any, `default` owns it all."""
    policy: PolicySpec = Field(default_factory=PolicySpec)
    """How jobs are ordered, placed and recovered."""
    systems: Annotated[tuple[PlainData, ...], Field(max_length=MAX_SYSTEMS)] = ()
    """System files that add to the hardware catalogue."""
    between_pools_gbytes_per_s_per_chip: Annotated[float, Field(ge=0.001, le=1e6)] = 5.0
    """The bandwidth between pools, which is assumed."""
    allow_commands: Annotated[tuple[Name, ...], Field(max_length=_MAX_TENANTS)] = ()
    """The tenants that may run their own programs."""
    allow_unsandboxed: Annotated[tuple[Name, ...], Field(max_length=_MAX_TENANTS)] = ()
    """Those of them that have no sandbox, and so can act as admins."""
    allow_mounts: Annotated[tuple[AllowedMountSpec, ...], Field(max_length=1000)] = ()
    """The nodes' folders that programs may mount."""
    allow_hosts: Annotated[tuple[_HostPattern, ...], Field(max_length=1000)] = ()
    """The hosts that webhooks and apps' tools may call."""
    keep_history: Annotated[Duration, AfterValidator(_check_retention)] = 90 * 86400.0
    """How long logs, events, apps' runs and the audit log are kept."""
    time_zone: Annotated[Label, AfterValidator(_check_zone)] | None = None
    """In which months begin, such as `Europe/Berlin`. The server's by default."""

    @property
    def zone(self) -> tzinfo | None:
        return parse_zone(self.time_zone) if self.time_zone else None

    @property
    def chips(self) -> int:
        return sum(pool.chips for pool in self.pools)

    @property
    def all_tenants(self) -> tuple[TenantSpec, ...]:
        """The tenants with `default`, which owns everything unless others are listed."""
        if any(tenant.name == DEFAULT_TENANT for tenant in self.tenants):
            return self.tenants
        default = TenantSpec(name=DEFAULT_TENANT, quota=0 if self.tenants else self.chips)
        return (default, *self.tenants)

    def lineages(self) -> dict[str, tuple[TenantSpec, ...]]:
        """For each tenant's name: itself, its parent, and so on up."""
        return lineages_of(self.all_tenants)

    def with_nodes_of(self, known: "ClusterSpec") -> Self:
        """Machines join by themselves, so no cluster file adds one to a pool or takes one away."""
        nodes = {(pool.name, pool.driver): pool.nodes for pool in known.pools}
        pools = tuple(
            pool
            if pool.is_simulated
            else pool.with_nodes(nodes.get((pool.name, pool.driver), pool.nodes))
            for pool in self.pools
        )
        return self.model_copy(update={"pools": pools})

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        _check_unique("pools", self.pools)
        _check_unique("tenants", self.tenants)
        names = [tenant.name for tenant in self.all_tenants]
        for name in set(self.allow_commands).difference(names):
            raise field_error("allow_commands", f"unknown tenant {name!r}. {suggest(name, names)}")
        for name in set(self.allow_unsandboxed).difference(self.allow_commands):
            raise field_error("allow_unsandboxed", f"{name!r} must be in allow_commands too")
        for name in {name for each in self.allow_mounts for name in each.tenants}.difference(names):
            raise field_error("allow_mounts", f"unknown tenant {name!r}. {suggest(name, names)}")
        chips = {pool.name: pool.chips for pool in self.pools}
        for index, tenant in enumerate(self.tenants):
            for field, figures in (("quota", tenant.pool_quota), ("limit", tenant.pool_limit)):
                for pool in figures.keys() - chips.keys():
                    problem = f"unknown pool {pool!r}. {suggest(pool, chips)}"
                    raise field_error(("tenants", index, field), problem)
        check_tree(self.tenants, self.all_tenants)
        # A parent's figures include its children's.
        by_pool = {tenant.name for tenant in self.tenants if tenant.pool_quota}
        topmost = [tenant for tenant in self.tenants if tenant.parent not in by_pool]
        # A real pool's machines may have yet to join.
        for each in filter(lambda each: each.is_simulated, self.pools):
            promised = sum(tenant.pool_quota.get(each.name, 0) for tenant in topmost)
            _check_promise(promised, each.chips, f"pool {each.name!r}")
        if all(each.is_simulated for each in self.pools):
            promised = sum(tenant.total_quota for tenant in self.tenants if not tenant.parent)
            _check_promise(promised, self.chips, "the cluster")
        return self


def _check_unique(field: str, items: Sequence[NodeSpec | PoolSpec | TenantSpec]) -> None:
    seen = set()
    for index, item in enumerate(items):
        if item.name in seen:
            raise field_error((field, index, "name"), f"{item.name!r} is used twice")
        seen.add(item.name)


def _check_promise(promised: int, installed: int, where: str) -> None:
    if promised > installed:
        raise field_error(
            "tenants",
            f"quotas guarantee {promised:,} chips, but {where} has {installed:,}. "
            "Lower them; a tenant can borrow up to its limit",
        )


class _Period(Spec):
    starts_in: Seconds = 0.0
    """How long until it starts."""
    duration: Duration | None = None
    """How long it lasts. A hold without an end lasts until it is removed."""
    at: Date | None = None
    """Its start, in place of `starts_in`. Not for replays."""
    until: EndDate | None = None
    """Its end, in place of `duration`. Not for replays."""

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.at and self.starts_in:
            raise field_error("at", "give a date or a time until it starts, not both")
        if self.until and self.duration:
            raise field_error("until", "give a date or a duration, not both")
        return self


class HoldSpec(_Period):
    """Takes hardware out of service.

    `cordon` starts nothing new there, `drain` also stops preemptible jobs, and `maintenance`
    stops every job. A target is a pool or a part of one, such as `kunlun/tray-4..7`.
    """

    targets: Annotated[tuple[Label, ...], Field(min_length=1, max_length=10_000)]
    """Pools or parts of them, such as `kunlun/tray-4..7`."""
    mode: Annotated[Literal["cordon", "drain", "maintenance"], AnyCase] = "cordon"
    """`drain` also stops preemptible jobs, and `maintenance` all jobs."""
    note: Label = ""
    """The reason, which every tenant sees."""


class ReservationSpec(_Period):
    """Keeps chips for a tenant and those below it over a period. Until then they are lent."""

    tenant: Name
    """It and the tenants below it may use the chips."""
    pool: Name | None = None
    """Needed if there are several."""
    chips: Count
    """How many are kept."""
    note: Label = ""
    """What it is for."""

    @model_validator(mode="after")
    def _check_end(self) -> Self:
        if not (self.duration or self.until):
            raise field_error("duration", "missing. Say how long it lasts, or give `until`")
        return self


class FaultSpec(Spec):
    """A simulated fault in a part such as `kunlun/tray-3/card-2` or `kunlun/cabinet-0`."""

    target: Label
    """The part, such as `kunlun/tray-3/card-2`."""
    kind: Label = "card"
    """Such as `card`, `leak` or `hang`."""
    xid: Count | None = None
    """A card's or a link's error code. A card's is 79 by default."""
    speed: float | None = None
    """A slow chip's share of full speed, 0.7 by default."""
    warning: Seconds = 0.0
    """How long correctable errors rise before it strikes."""
    repair: Seconds | None = None
    """How long it lasts. By default, until it is repaired by hand."""
