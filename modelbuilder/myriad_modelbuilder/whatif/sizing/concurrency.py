"""The most requests that a replica of a given size can serve at once within its target."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import cache

from myriad.resources import Plan
from myriad.specs.jobs import SimulatedServeSpec
from myriad.units import format_duration
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.pools import pool_groups
from myriad_modelbuilder.scheduler.planning.ranking import PlanRanking

_MOST_REQUESTS = 2**16

Ranker = Callable[[SimulatedServeSpec, Mapping[str, Pool]], PlanRanking]


def rank_within(
    tpot_s: float, spec: SimulatedServeSpec, pools: Mapping[str, Pool], rank: Ranker
) -> PlanRanking:
    """Each pool's layouts under the heaviest load at which the best holds `tpot_s` on average."""
    whole = PlanRanking([], {})
    for group in pool_groups(spec, pools):
        plans, refusals = _on_pools(tpot_s, spec, {pool.name: pool for pool in group}, rank)
        whole.plans.extend(plans)
        whole.refusals.update(refusals)
    return whole


def _on_pools(
    tpot_s: float, spec: SimulatedServeSpec, pools: Mapping[str, Pool], rank: Ranker
) -> PlanRanking:
    @cache
    def under(requests: int) -> PlanRanking:
        return rank(spec.model_copy(update={"concurrency": requests}), pools)

    def holding(requests: int) -> list[Plan]:
        return [plan for plan in under(requests).plans if plan.step_s <= tpot_s]

    def is_too_many(requests: int) -> bool:
        return not any(plan.concurrency == requests for plan in holding(requests))

    if not holding(1):
        missed = f"Misses the target: a lone request takes over {format_duration(tpot_s)} a token."
        plans = [
            it.model_copy(update={"warnings": (missed, *it.warnings)}) for it in under(1).plans
        ]
        return PlanRanking(plans, under(1).refusals)
    most = bisect_left(range(1, _MOST_REQUESTS), True, key=is_too_many)
    return PlanRanking(holding(max(most, 1)), {})
