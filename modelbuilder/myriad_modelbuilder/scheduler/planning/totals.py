"""A plan's days, energy and cost, with what faults and checkpoints take, and their ranges."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from myriad.resources import Plan, PoolShare
from myriad.specs.jobs import BaseJobSpec, TrainingSpec
from myriad.units import format_amount
from myriad_hwsim.catalog import describe_source
from myriad_hwsim.faults import closed_form, timings
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.workload import length_s

USUAL_FAILURE_RATE = closed_form.RATES["llama3"]
STALL_S = timings.checkpoint_stall_s(timings.Tier.BLOCKING)
# A range spans the published failure rates, in proportion to the usual one.
_RATE_FACTORS = [pick(closed_form.RATES.values()) / USUAL_FAILURE_RATE for pick in (min, max)]
# ByteRobust: a tenth of failures are hangs, which only a time-out finds. Others raise an alarm.
_DETECTION_S = 0.1 * timings.HANG_TIMEOUT_S + 0.9 * timings.PROBE_S
# Bounds the arithmetic for a job that would in effect never get from one checkpoint to the next.
_MOST_FAILURES_AN_INTERVAL = 20
_HOUR_S, _DAY_S = 3600, 86400


class Span(NamedTuple):
    """An estimate, between the ends of its 80% range."""

    low: float
    likely: float
    high: float

    def is_close_to(self, other: "Span") -> bool:
        """Roughly where the order has less than four chances in five of being right."""
        return self.low <= other.likely <= self.high or other.low <= self.likely <= other.high


def with_totals(
    plan: Plan,
    spec: BaseJobSpec,
    pools: Mapping[str, Pool],
    failure_rate: float = USUAL_FAILURE_RATE,
) -> Plan:
    """With chips at rated power. `failure_rate` is per 1,000 eight-chip node-days."""
    held = [(pools[share.pool], share.chips) for share in plan.shares]
    chips, work_s = sum(count for _, count in held), length_s(spec, plan.step_s)
    span, fields = None if work_s is None else Span(work_s, work_s, work_s), {}
    if work_s and isinstance(spec, TrainingSpec):
        steps_s = (plan.step_s_low, plan.step_s, plan.step_s_high)
        rates = (failure_rate * factor for factor in (_RATE_FACTORS[0], 1, _RATE_FACTORS[1]))
        pairs = zip(steps_s, rates, strict=True)
        span = Span(*(_elapsed_s(spec, step_s, chips, rate) for step_s, rate in pairs))
        fields["effective_time"] = work_s / span.likely
    tokens_per_s = plan.tokens_per_s * fields.get("effective_time", 1)
    shares = tuple(with_price(share, pools[share.pool]) for share in plan.shares)
    found = totals(held, tokens_per_s, span, spec.gangs)
    return plan.model_copy(update={"chips": chips, "shares": shares, **fields, **found})


def checkpoint_interval_s(spec: TrainingSpec, step_s: float, mttf_s: float) -> float:
    return max(spec.checkpoint_interval or closed_form.best_interval_s(STALL_S, mttf_s), step_s)


def down_s(chips: int) -> float:
    """From a failure until the job trains again, with no spare kept warm."""
    return _DETECTION_S + timings.requeue_s(chips)


def _elapsed_s(spec: TrainingSpec, step_s: float, chips: int, failure_rate: float) -> float:
    """Daly's mean for Poisson failures, which also holds where they are frequent."""
    work_s, mttf_s = spec.total_steps * step_s, closed_form.mttf_s(chips, failure_rate)
    intervals = math.ceil(work_s / checkpoint_interval_s(spec, step_s, mttf_s))
    each_s = (work_s + (intervals - 1) * STALL_S) / intervals
    exposure, restart = (
        min(s / mttf_s, _MOST_FAILURES_AN_INTERVAL) for s in (each_s, down_s(chips))
    )
    return intervals * each_s * math.exp(restart) * math.expm1(exposure) / exposure


def cost_and_power(held: Sequence[tuple[Pool, int]]) -> tuple[float, float]:
    """Dollars an hour, infinite without a price for every pool, and watts at the wall."""
    return (
        sum(math.inf if pool.price is None else chips * pool.price for pool, chips in held),
        sum(chips * pool.facility_watts_per_chip for pool, chips in held),
    )


def totals(
    held: Sequence[tuple[Pool, int]], tokens_per_s: float, span: Span | None, gangs: int = 1
) -> dict[str, Any]:
    """`held` and the rate are one gang's, and `span` is seconds. Unknown figures are left out."""
    hourly, watts = cost_and_power(held)
    found = {"cost_per_million_tokens": hourly / (tokens_per_s * _HOUR_S / 1e6)}
    if outlay := _purchase_price(held, gangs):
        found["purchase_price"] = outlay
    if span is not None:
        found["energy_kwh"] = gangs * span.likely / _HOUR_S * watts / 1e3
        for end, whole_s in zip(("_low", "", "_high"), span, strict=True):
            found[f"days{end}"] = whole_s / _DAY_S
            found[f"cost{end}"] = gangs * whole_s / _HOUR_S * hourly
    return {name: value for name, value in found.items() if math.isfinite(value)}


def _purchase_price(held: Sequence[tuple[Pool, int]], gangs: int) -> float:
    """Chips are sold by the tray."""
    price = 0.0
    for name, pool in {pool.name: pool for pool, _ in held}.items():
        chips = gangs * sum(count for it, count in held if it.name == name)
        price += (chips + -chips % pool.system.chips_per_tray) * (pool.purchase_price_per_chip or 0)
    return price


def with_price(share: PoolShare, pool: Pool) -> PoolShare:
    return share.model_copy(
        update={"price_per_chip_hour": pool.price, "price_source": _price_source(pool)}
    )


def _price_source(pool: Pool) -> str:
    if pool.purchase_price_per_chip is not None:
        kw = pool.facility_watts_per_chip / 1e3
        life = " (assumed)" * (pool.life_years is None)
        tariff = " (assumed)" * (pool.price_per_kwh is None)
        return (
            f"Owned: ${pool.purchase_price_per_chip:,.0f} a chip, in use all the time for "
            f"{pool.years_in_use:g} years{life}, and {kw:.3g} kW at "
            f"{format_amount(pool.electricity_price)} a kWh{tariff}"
        )
    if pool.price_per_chip_hour is not None:
        return "Your own price"
    figure = pool.system.figures.get("price_per_chip_hour")
    if figure is None:
        return ""
    if figure.source:
        return describe_source(figure.source)
    return f"A guess: {figure.guess}" if figure.guess else "The system's file"
