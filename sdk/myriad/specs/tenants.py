"""A tenant's terms, and the tree that tenants form."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from myriad.errors import suggest
from myriad.specs.budgets import BudgetSpec
from myriad.specs.jobs import MAX_POOLS, Priority
from myriad.units import format_duration
from myriad.validation import (
    Count,
    Duration,
    Memory,
    Name,
    Spec,
    Whole,
    field_error,
)

_MAX_LEVELS = 8
_LEAST_TIME_LIMIT_S = 300


def _check_slurm_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.:@+-]{0,127}", name):
        raise ValueError(f"{name[:60]!r} is not one name. Use letters, digits and _ . : @ + -")
    return name


SlurmName = Annotated[str, AfterValidator(_check_slurm_name)]


def _check_time_limit(limit_s: float) -> float:
    """It ends every job, so `48` must not pass for hours."""
    if limit_s < _LEAST_TIME_LIMIT_S:
        raise ValueError(f"{format_duration(limit_s)} is under 5 minutes. Write it like 48h or 3d")
    return limit_s


class TenantSpec(Spec):
    """`quota` is guaranteed and `limit` is a ceiling; each is a total or goes by pool.

    A parent's quota includes its children's, and its limits hold for all below it too.
    """

    name: Name
    """What tokens, jobs and bills call it."""
    parent: Name | None = None
    """The tenant above it, if any."""
    quota: Whole = 0
    """Guaranteed chips: a total, or by pool as in `{kunlun: 64}`."""
    pool_quota: dict[Name, Whole] = Field(default_factory=dict, max_length=MAX_POOLS)
    """Internal. A `quota` that goes by pool."""
    limit: Whole | None = None
    """The most chips, with borrowed ones, written like `quota`. None by default."""
    pool_limit: dict[Name, Whole] = Field(default_factory=dict, max_length=MAX_POOLS)
    """Internal. A `limit` that goes by pool."""
    limit_per_user: Count | None = None
    """The most chips that one user's jobs hold. None by default."""
    max_time_limit: Annotated[Duration, AfterValidator(_check_time_limit)] | None = None
    """The longest `time_limit`, and that of jobs without one. Services are exempt."""
    max_priority: Priority | None = None
    """A job that asks for more runs at this. None by default."""
    weight: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0
    """Its part in fair share, beside its siblings."""
    storage: Memory | None = None
    """The most that its models, data, jobs' files and runs may take. Unlimited by default."""
    monthly_budget: BudgetSpec | None = None
    """What it and the tenants below it may use. Unlimited by default."""
    account: SlurmName | None = None
    """Its jobs' Slurm account. By default, that of the server's user."""
    qos: SlurmName | None = None
    """Its jobs' Slurm QOS. By default, the account's."""

    @property
    def total_quota(self) -> int:
        return self.quota + sum(self.pool_quota.values())

    @classmethod
    def _expand(cls, data: Any) -> Any:
        for name in ("quota", "limit"):
            if isinstance(data, dict) and isinstance(data.get(name), Mapping):
                if data.get(f"pool_{name}"):
                    raise field_error(f"pool_{name}", f"given twice, as {name} too. Keep one")
                data[f"pool_{name}"] = data.pop(name)
        return data

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        if self.quota and self.pool_quota:
            raise field_error("quota", "give one total or a figure for each pool, not both")
        if self.limit is not None and self.limit < self.total_quota:
            raise field_error("limit", f"is below the quota of {self.total_quota}")
        for pool, limit in self.pool_limit.items():
            if limit < self.pool_quota.get(pool, 0):
                raise field_error("limit", f"is below the quota in pool {pool!r}")
        return self


def lineages_of(tenants: Sequence[TenantSpec]) -> dict[str, tuple[TenantSpec, ...]]:
    by_name, found = {tenant.name: tenant for tenant in tenants}, {}
    for name, tenant in by_name.items():
        lineage = [tenant]
        # The bound is for a file that has yet to be checked for cycles.
        while (parent := lineage[-1].parent) and len(lineage) <= _MAX_LEVELS:
            lineage.append(by_name[parent])
        found[name] = tuple(lineage)
    return found


def children_of(tenants: Sequence[TenantSpec]) -> dict[str, list[TenantSpec]]:
    """By the name of each tenant that has any."""
    found: dict[str, list[TenantSpec]] = {}
    for tenant in tenants:
        if tenant.parent:
            found.setdefault(tenant.parent, []).append(tenant)
    return found


def check_tree(listed: Sequence[TenantSpec], every: Sequence[TenantSpec]) -> None:
    """`every` has the default tenant too, whether or not the file lists it."""
    names = [tenant.name for tenant in every]
    places = {tenant.name: ("tenants", index) for index, tenant in enumerate(listed)}
    for tenant in listed:
        if tenant.parent and tenant.parent not in names:
            raise field_error(
                (*places[tenant.name], "parent"),
                f"unknown tenant {tenant.parent!r}. To remove a parent, move or remove its "
                f"children too. {suggest(tenant.parent, names)}",
            )
    lineages = lineages_of(every)
    for name, lineage in lineages.items():
        if name in (above := [each.name for each in lineage[1:]]):
            cycle = " → ".join([name, *above[: above.index(name) + 1]])
            raise field_error((*places[name], "parent"), f"the parents form a cycle: {cycle}")
    for name, lineage in lineages.items():
        if len(lineage) > _MAX_LEVELS:
            problem = f"tenants nest at most {_MAX_LEVELS} deep, and form no cycle"
            raise field_error((*places[name], "parent"), problem)
    for name, children in children_of(listed).items():
        if problem := _quota_problem(lineages[name][0], children):
            raise field_error((*places[name], "quota") if name in places else "tenants", problem)


def _quota_problem(parent: TenantSpec, children: Sequence[TenantSpec]) -> str:
    shares = [("", parent.quota, sum(child.total_quota for child in children))]
    if parent.pool_quota:
        for child in (child for child in children if child.quota):
            return f"{parent.name} gives a figure for each pool, so its child {child.name} must too"
        pools = sorted({pool for child in children for pool in child.pool_quota})
        shares = [
            (
                f" in pool {pool!r}",
                parent.pool_quota.get(pool, 0),
                sum(child.pool_quota.get(pool, 0) for child in children),
            )
            for pool in pools
        ]
    for where, quota, promised in shares:
        if promised > quota:
            return (
                f"the children of {parent.name} have quotas of {promised:,} chips{where}, but its "
                f"own, which includes theirs, is {quota:,}. Raise it, or lower theirs"
            )
    return ""
