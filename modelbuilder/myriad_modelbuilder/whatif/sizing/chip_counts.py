"""The chips that a training job needs to meet a deadline, or can have within a budget.

Speed is no smooth function of chips, since some counts divide a batch or a model badly. Powers of
two nearly always divide well, so they bracket the answer, and the counts between are then tried.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from myriad.resources import Cause, Plan, Refusal
from myriad.specs.jobs import TrainingSpec
from myriad.units import counted, format_amount, format_duration
from myriad_hwsim.topology import MAX_CHIPS, Pool
from myriad_hwsim.training import TrainingRun
from myriad_modelbuilder.scheduler.planning.pools import pool_groups
from myriad_modelbuilder.scheduler.planning.ranking import PlanRanking
from myriad_modelbuilder.scheduler.planning.workload import task_of

_DAY_S = 86400
_COUNTS_IN_A_DOUBLING = 8
# Twice the chips for less of a gain in speed than this is where a job has stopped scaling.
_LEAST_SPEED_UP = 1.2
# A count between two powers of two is taken to be at most this much more efficient than they are.
_LEEWAY = 0.97
_WORTHWHILE_SAVING = 0.05
# Where the search starts. It walks either way from there.
_FIRST_MFU, _FIRST_LENGTH_S = 0.5, 30 * _DAY_S

Ranker = Callable[[TrainingSpec, Mapping[str, Pool]], PlanRanking]


class Limits(NamedTuple):
    deadline_s: float | None = None
    budget: float | None = None
    last_day: date | None = None  # if the deadline was given as a date

    def is_on_time(self, days: float | None) -> bool:
        return days is not None and days * _DAY_S <= (self.deadline_s or math.inf)


class SizedPlan(Plan):
    """With a deadline, it also has the fewest chips on which even `days_high` meets it."""

    safe_chips: int | None = None
    safe_cost: float | None = None
    safe_purchase_price: float | None = None


def size_job(
    spec: TrainingSpec,
    pools: Mapping[str, Pool],
    rank: Ranker,
    limits: Limits,
    counts: Sequence[int] = (),
    must_buy: bool = False,
) -> PlanRanking:
    """A plan for each pool: the cheapest first under a deadline, and else the fastest.

    With `counts`, no others are tried. With `must_buy`, nobody owns the pools that have a purchase
    price yet, so the budget must cover that too.
    """
    plans: list[Plan] = []
    refusals = {}
    for group in pool_groups(spec, pools):
        found = _Search(spec, group, rank, limits, counts, must_buy).answer()
        if isinstance(found, Refusal):
            refusals["+".join(pool.name for pool in group)] = found
        else:
            plans.append(found)
    plans.sort(key=_by_cost if limits.deadline_s else _days)
    return PlanRanking(plans, refusals)


def _days(plan: Plan) -> float:
    return plan.days or math.inf


def _chips(plan: Plan) -> int:
    return plan.chips or 0


def _chip_days(plan: Plan) -> float:
    return _chips(plan) * _days(plan)


def _by_cost(plan: Plan) -> tuple[float, float]:
    return math.inf if plan.cost is None else plan.cost, plan.energy_kwh or 0


class _Search:
    def __init__(
        self,
        spec: TrainingSpec,
        group: Sequence[Pool],
        rank: Ranker,
        limits: Limits,
        counts: Sequence[int],
        must_buy: bool,
    ) -> None:
        self._must_buy = must_buy
        self._spec, self._group, self._rank, self._limits = spec, group, rank, limits
        self._room, self._is_given = sum(pool.chips for pool in group), bool(counts)
        self._counts = sorted(counts) or _usual_counts(spec, group)
        self._doublings = sorted(counts) or _doublings(self._counts)
        self._found: dict[int, Plan | Refusal] = {}

    def answer(self) -> SizedPlan | Refusal:
        limits = self._limits
        if limits.budget and (bare := [pool.name for pool in self._group if pool.price is None]):
            return Refusal(
                cause=Cause.CAPACITY,
                message="it has no price, so no budget can be applied to it.",
                suggestion=f"Give --price {bare[0]}=DOLLARS, for one chip and one hour.",
            )
        if not limits.deadline_s:
            plan = self._fastest_affordable()
            return SizedPlan(**dict(plan)) if plan else self._refusal()
        if (plan := self._cheapest_on_time()) is None:
            return self._refusal()
        safe = self._fewest(lambda it: it.days_high or math.inf, _chips(plan))
        if safe and not plan.purchase_price and _chip_days(safe) < _chip_days(plan):
            plan = safe  # Nobody would pay more to be late half of the time.
        extra = {
            f"safe_{it}": getattr(safe, it, None) for it in ("chips", "cost", "purchase_price")
        }
        return SizedPlan(**dict(plan), **extra)

    def _outlay(self, plan: Plan) -> float:
        return max(_by_cost(plan)[0], (plan.purchase_price or 0) * self._must_buy)

    def _affords(self, plan: Plan) -> bool:
        return self._outlay(plan) <= (self._limits.budget or math.inf)

    def _will_do(self, plan: Plan) -> bool:
        return self._limits.is_on_time(plan.days) and self._affords(plan)

    def _cheapest_on_time(self) -> Plan | None:
        """The fewest chips or, where they are rented, the next power of two if that is better."""
        if (fewest := self._fewest(_days)) is None:
            return None
        if not self._affords(fewest):  # More chips may need less recomputation.
            larger = self._climb(_chips(fewest) + 1, _is_cheaper)
            return next(filter(self._will_do, larger), None)
        rounder = self._at(next(n for n in self._doublings if n >= _chips(fewest)))
        if fewest.purchase_price or not rounder or not self._will_do(rounder):
            return fewest
        saving = 1 - _chip_days(rounder) / _chip_days(fewest)
        is_sure = self._limits.is_on_time
        is_safer = is_sure(rounder.days_high) and not is_sure(fewest.days_high)
        return rounder if saving > (0 if is_safer else _WORTHWHILE_SAVING) else fewest

    def _fewest(self, days_of: Callable[[Plan], float], least: int = 0) -> Plan | None:
        def meets(plan: Plan | None) -> bool:
            return plan is not None and self._limits.is_on_time(days_of(plan))

        start = least or self._descend(lambda plan: not meets(plan))
        tried = []
        for plan in self._climb(start, self._still_scales):
            tried.append(plan)
            if meets(plan):
                break
        if not tried:
            return None
        chip_s = min(_chips(plan) * days_of(plan) * _DAY_S for plan in tried[-2:])
        least = max(least, math.floor(_LEEWAY * chip_s / (self._limits.deadline_s or math.inf)))
        least = max(least, _chips(tried[-2]) if tried[1:] else start)
        between = (self._at(n) for n in self._counts if least <= n <= _chips(tried[-1]))
        return next(filter(meets, between), None)

    def _fastest_affordable(self) -> Plan | None:
        affords = self._affords

        def goes_on(plan: Plan, before: Plan) -> bool:
            may_fit = affords(plan) or _is_cheaper(plan, before)
            return may_fit and self._still_scales(plan, before)

        tried = list(self._climb(self._descend(affords), goes_on))
        if tried[1:] and affords(tried[-2]) and not self._still_scales(tried[-1], tried[-2]):
            return tried[-2]
        if (best := min(filter(affords, tried), key=_days, default=None)) is None:
            return None
        between = [n for n in self._counts if _chips(best) < n < 2 * _chips(best)]
        plans = filter(None, map(self._at, between))
        return min([best, *filter(affords, plans)], key=_days)

    def _descend(self, is_low_enough: Callable[[Plan], bool]) -> int:
        """From the first guess down to such a plan, or to where memory runs out."""
        guess = self._first_guess()
        lower = [n for n in self._doublings if n <= guess] or self._doublings[:1]
        for count in reversed(lower):
            plan, found = self._at(count), self._found[count]
            if isinstance(found, Refusal) and found.cause in (Cause.MEMORY, Cause.SOFTWARE):
                return count
            if plan and is_low_enough(plan):
                return count
        return lower[0]

    def _climb(self, start: int, goes_on: Callable[[Plan, Plan], bool]) -> Iterator[Plan]:
        """The plans of the doublings from `start` up, the last being the first that disappoints."""
        before = None
        for count in (n for n in self._doublings if n >= start):
            plan, found = self._at(count), self._found[count]
            if plan:
                yield plan
                if before and not goes_on(plan, before):
                    return
                before = plan
            elif isinstance(found, Refusal) and found.cause == Cause.SOFTWARE:
                return

    def _still_scales(self, plan: Plan, before: Plan) -> bool:
        doublings = math.log2(_chips(plan) / _chips(before))
        return self._is_given or _days(before) / _days(plan) >= _LEAST_SPEED_UP**doublings

    def _first_guess(self) -> float:
        run = task_of(self._spec)
        assert isinstance(run, TrainingRun)
        peak = self._group[0].system.chip.flops_per_s["bf16"]
        length_s = self._limits.deadline_s or _FIRST_LENGTH_S
        return run.model_flops * self._spec.total_steps / (_FIRST_MFU * peak * length_s)

    def _at(self, chips: int) -> Plan | None:
        if chips not in self._found:
            sized = self._spec.model_copy(update={"chips": chips})
            plans, refusals = self._rank(sized, {pool.name: pool for pool in self._group})
            self._found[chips] = plans[0] if plans else next(iter(refusals.values()))
        found = self._found[chips]
        return found if isinstance(found, Plan) else None

    def _refusal(self) -> Refusal:
        limits, plans = self._limits, [it for it in self._found.values() if isinstance(it, Plan)]
        if not plans:
            refusals = [it for _, it in sorted(self._found.items()) if isinstance(it, Refusal)]
            return next((it for it in reversed(refusals) if it.cause == Cause.MEMORY), refusals[0])
        if on_time := [plan for plan in plans if limits.is_on_time(plan.days)]:
            best = min(on_time, key=self._outlay)
            is_bought = self._outlay(best) != best.cost
            way = "rent with --price" if is_bought else "give your own --price"
            return Refusal(
                cause=Cause.CAPACITY,
                message=f"the cheapest plan{' that is on time' * bool(limits.deadline_s)} costs "
                f"{format_amount(self._outlay(best))}{' to buy' * is_bought}, "
                f"on {counted(_chips(best), 'chip')}.",
                suggestion=f"Raise the budget, train on fewer tokens, or {way}.",
            )
        best = min(plans, key=_days)
        # The search may have begun far past the size at which the job stops scaling.
        for count in reversed([n for n in self._doublings if n < _chips(best)]):
            if (smaller := self._at(count)) is None or self._still_scales(best, smaller):
                break
            best = smaller
        is_full = self._counts[-1] in self._found and self._room < MAX_CHIPS // 2
        why, advice = "more chips gain little", "raise global_batch so that more can share it"
        if self._is_given:
            why, advice = "no larger count was given", "leave out --chips"
        elif is_full:
            why, advice = f"there are {self._room:,}", "plan with --system to see how many it needs"
        return Refusal(
            cause=Cause.CAPACITY,
            message=f"it takes {format_duration(_days(best) * _DAY_S)} on "
            f"{counted(_chips(best), 'chip')}, and {why}.",
            suggestion=f"Move the deadline, or {advice}.",
        )


def _is_cheaper(plan: Plan, before: Plan) -> bool:
    return _by_cost(plan) < _by_cost(before)


def _usual_counts(spec: TrainingSpec, group: Sequence[Pool]) -> list[int]:
    """Parts of a tray and whole trays, about a tenth apart, that suit the job's pins."""
    pins, room = spec.layout, sum(pool.chips for pool in group)
    pinned = math.prod(degree or 1 for degree in (pins.tp, pins.cp, pins.pp, pins.dp))
    step = math.lcm(pinned, spec.segment or 1)
    unit = math.lcm(step, *(pool.system.chips_per_tray for pool in group))
    multiples = range(1, 2 * _COUNTS_IN_A_DOUBLING)
    counts = {unit * n << power for n in multiples for power in range(room.bit_length())}
    counts |= {step << power for power in range(unit.bit_length())} | {room // unit * unit}
    if len(group) == 1 and (slices := group[0].system.fabric.slice_sizes):
        counts = {n for n in counts if n in slices or n > slices[-1]}
    return sorted(n for n in counts if 0 < n <= room) or [step]


def _doublings(counts: Sequence[int]) -> list[int]:
    """The smallest count times the powers of two, and the largest."""
    ratios = ((n, n // counts[0]) for n in counts if n % counts[0] == 0)
    return sorted({n for n, ratio in ratios if ratio.bit_count() == 1} | {counts[-1]})
