"""Plans for a real pool, corrected by the steps that were measured on it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from myriad.resources import Plan, PoolCorrections
from myriad_hwsim.catalog.system import Observed
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Ranks


def corrected(pool: Pool, corrections: Iterable[PoolCorrections]) -> Pool:
    its = next((each for each in corrections if each.pool == pool.name), None)
    return _with_factors(pool, its) if its else pool


def corrected_ranks(ranks: Ranks, corrections: Iterable[PoolCorrections]) -> Ranks:
    pool = corrected(ranks.pool, corrections)
    return ranks if pool is ranks.pool else Ranks(pool, ranks.chips, ranks.conditions)


def with_observed_basis(plan: Plan, pool: Pool) -> Plan:
    """Runs on the very pool say more than any published ones do."""
    if (observed := pool.system.observed) is None:
        return plan
    low_s, high_s = plan.step_s / observed.range_factor, plan.step_s * observed.range_factor
    return plan.model_copy(update={"basis": "observed", "step_s_low": low_s, "step_s_high": high_s})


@lru_cache(maxsize=256)
def _with_factors(pool: Pool, corrections: PoolCorrections) -> Pool:
    observed = Observed(*(getattr(corrections, name) for name in Observed._fields))
    return replace(pool, system=replace(pool.system, observed=observed))
