"""Plans against each other: whether their order can be trusted, and what would change it."""

import math
from collections.abc import Callable, Mapping

from myriad.resources import Plan
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.totals import Span

_HOUR_S = 3600
# Pools of one system err alike, so only a smaller difference than this leaves them level.
_LEVEL = 0.01


def time_span(plan: Plan) -> Span:
    if plan.effective_time and plan.days_low and plan.days and plan.days_high:
        return Span(plan.days_low, plan.days, plan.days_high)
    return _as_wide_as_step(plan, 1 / plan.tokens_per_s)


def cost_span(plan: Plan) -> Span | None:
    """Of the whole job or, for serving, of a million tokens."""
    if plan.cost_per_million_tokens is None:
        return None
    if plan.effective_time:
        return Span(plan.cost_low or 0, plan.cost or 0, plan.cost_high or 0)
    return _as_wide_as_step(plan, plan.cost_per_million_tokens)


def _as_wide_as_step(plan: Plan, likely: float) -> Span:
    steps_s = (plan.step_s_low, plan.step_s, plan.step_s_high)
    return Span(*(likely * step_s / plan.step_s for step_s in steps_s))


def level_with(
    rank: int, plans: Mapping[int, Plan], span_of: Callable[[Plan], Span | None]
) -> list[int]:
    """The plans that are too close to this one to rank, with it; or none."""
    own = plans.get(rank)
    if own is None or (own_span := span_of(own)) is None:
        return []

    def is_level(other: Plan) -> bool:
        if (span := span_of(other)) is None:
            return False
        if other.pools == own.pools:  # Two sizes err alike, so their ranges say nothing.
            return other.chips == own.chips and span.is_close_to(own_span)
        if _systems(other) == _systems(own):
            return math.isclose(span.likely, own_span.likely, rel_tol=_LEVEL)
        return span.is_close_to(own_span)

    level = [number for number, plan in plans.items() if is_level(plan)]
    return level if len(level) > 1 else []


def _systems(plan: Plan) -> list[str]:
    return [share.system for share in plan.shares]


def matching_price(plan: Plan, cheapest: Plan) -> float:
    """The price of a chip-hour at which the plan would cost what the cheapest does."""
    return _hourly_cost_at_rate_of(plan, cheapest) / (plan.chips or 1)


def payback_s(bought: Plan, rented: Plan, pools: Mapping[str, Pool]) -> float:
    """How long the bought chips must do such work to cost less than renting. May be infinite."""
    (name,) = bought.pools
    pool = pools[name]
    electricity = (bought.chips or 1) * pool.facility_watts_per_chip / 1e3 * pool.electricity_price
    saving = _hourly_cost_at_rate_of(bought, rented) - electricity
    return _HOUR_S * (bought.purchase_price or 0) / saving if saving > 0 else math.inf


def _hourly_cost_at_rate_of(plan: Plan, priced: Plan) -> float:
    """What an hour of `plan`'s work would cost on `priced`."""
    millions = plan.tokens_per_s * (plan.effective_time or 1) * _HOUR_S / 1e6
    return millions * (priced.cost_per_million_tokens or 0)
