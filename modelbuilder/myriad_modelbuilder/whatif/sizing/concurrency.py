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
_NEARLY_ALL = 0.99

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

    def tokens_per_s(requests: int) -> float:
        return max((plan.tokens_per_s for plan in holding(requests)), default=0)

    if not holding(1):
        missed = f"Misses the target: a lone request takes over {format_duration(tpot_s)} a token."
        plans = [
            it.model_copy(update={"warnings": (missed, *it.warnings)}) for it in under(1).plans
        ]
        return PlanRanking(plans, under(1).refusals)
    most = bisect_left(range(1, _MOST_REQUESTS), True, key=lambda count: not holding(count))
    # Once memory or prefill is full, further requests only wait for their first token.
    enough = _NEARLY_ALL * tokens_per_s(most)
    fewest = 1 + bisect_left(range(1, most), True, key=lambda count: tokens_per_s(count) >= enough)
    return PlanRanking(holding(fewest), {})
