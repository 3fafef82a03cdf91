"""The parts of a `Plan` that every kind of job fills in alike: where it runs, and its totals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from myriad.resources import Plan, PoolShare
from myriad.specs.jobs import BaseJobSpec
from myriad.specs.jobs import Layout as PlanLayout
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout, Ranks
from myriad_modelbuilder.scheduler.planning.workload import length_s

_HOUR_S = 3600


def plan_layout(layout: Layout) -> PlanLayout:
    return PlanLayout(**{name: getattr(layout, name) for name in PlanLayout.model_fields})


def pool_share(ranks: Ranks, **work: Any) -> PoolShare:
    pool = ranks.pool
    return PoolShare(pool=pool.name, system=pool.system.name, chips=len(ranks.chips), **work)


def footprint(sides: Sequence[Ranks]) -> dict[str, Any]:
    """The fields that say where a plan runs."""
    return {
        "pools": tuple(ranks.pool.name for ranks in sides),
        "domains": sum(_distinct(ranks.pool.domain_of(ranks.chips)) for ranks in sides),
        "pods": sum(_distinct(ranks.pool.pod_of(ranks.chips)) for ranks in sides),
    }


def uplink_rates(
    sides: Sequence[Ranks], bytes_per_step: Sequence[Mapping[int, float]], step_s: float
) -> dict[tuple[str, int], float]:
    return {
        (ranks.pool.name, pod): sent / step_s
        for ranks, by_pod in zip(sides, bytes_per_step, strict=True)
        for pod, sent in by_pod.items()
    }


def with_totals(plan: Plan, spec: BaseJobSpec, pools: Mapping[str, Pool]) -> Plan:
    """Without faults or checkpoints, and with chips at rated power."""
    rates = cost_and_power([(pools[share.pool], share.chips) for share in plan.shares])
    whole_s = length_s(spec, plan.step_s)
    return plan.model_copy(update=totals(*rates, plan.tokens_per_s, whole_s, spec.gangs))


def cost_and_power(held: Sequence[tuple[Pool, int]]) -> tuple[float, float]:
    """Dollars an hour, infinite without a price for every pool, and watts at the wall."""
    return (
        sum(math.inf if pool.price is None else chips * pool.price for pool, chips in held),
        sum(chips * pool.system.watts_per_chip * pool.pue for pool, chips in held),
    )


def totals(
    hourly: float, watts: float, tokens_per_s: float, whole_s: float | None, gangs: int = 1
) -> dict[str, Any]:
    """The rates are those of one gang. Unknown figures are left out."""
    found = {"cost_per_million_tokens": hourly / (tokens_per_s * _HOUR_S / 1e6)}
    if whole_s is not None:
        hours, days = gangs * whole_s / _HOUR_S, whole_s / (24 * _HOUR_S)
        found |= {"days": days, "energy_kwh": hours * watts / 1e3, "cost": hours * hourly}
    return {name: value for name, value in found.items() if math.isfinite(value)}


def _distinct(numbers: NDArray[np.int64]) -> int:
    return int(np.count_nonzero(np.bincount(numbers)))
