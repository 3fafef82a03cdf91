"""What a plan takes over a whole job: days, energy and money."""

from collections.abc import Mapping

from myriad.resources import Plan
from myriad.specs.jobs import BaseJobSpec
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.workload import length_s

_HOUR_S = 3600


def with_totals(plan: Plan, spec: BaseJobSpec, pools: Mapping[str, Pool]) -> Plan:
    """The plan with its totals, without faults or checkpoints and with chips at rated power.

    Cost is unknown unless every pool has a price, and a job with no end has only a rate.
    """
    held = [(pools[share.pool], share.chips) for share in plan.shares]
    watts = sum(chips * pool.system.watts_per_chip * pool.pue for pool, chips in held)
    hourly = None
    if all(pool.price is not None for pool, _ in held):
        hourly = sum(chips * (pool.price or 0) for pool, chips in held)

    totals: dict[str, float] = {}
    if hourly is not None:
        totals["cost_per_million_tokens"] = hourly / (plan.tokens_per_s * _HOUR_S / 1e6)
    if (whole_s := length_s(spec, plan.step_s)) is not None:
        gang_hours = spec.gangs * whole_s / _HOUR_S
        totals |= {"days": whole_s / (24 * _HOUR_S), "energy_kwh": gang_hours * watts / 1e3}
        if hourly is not None:
            totals["cost"] = gang_hours * hourly
    return plan.model_copy(update=totals)
