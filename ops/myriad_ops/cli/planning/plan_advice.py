"""What plans mean for whoever must choose one, in the words of the command, report and console."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from myriad.resources import Plan, Refusal
from myriad.specs.jobs import ModelJobSpec, SimulatedServeSpec, TrainingSpec
from myriad.units import counted, format_amount, format_duration
from myriad_modelbuilder.scheduler.planning.totals import STALL_S, down_s
from myriad_modelbuilder.whatif.sizing.chip_counts import Limits, SizedPlan
from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan
from myriad_ops.cli.planning.fleet_view import describe_demand, describe_model
from myriad_ops.cli.planning.plan_search import Hardware, Refusals, roomier_plan
from myriad_ops.cli.planning.plan_view import (
    describe_days,
    describe_hardware,
    format_figure,
    format_range,
    money,
)
from myriad_ops.cli.planning.planned_job import ASSUMED_TPOT_S

_DAY_S = 86400
_Cell = Callable[[Any], str]


class Span(NamedTuple):
    low: float
    likely: float
    high: float

    def is_close_to(self, other: "Span") -> bool:
        """Roughly where the order has less than four chances in five of being right."""
        return self.low <= other.likely <= self.high or other.low <= self.likely <= other.high


@dataclass(frozen=True)
class Advice:
    spec: ModelJobSpec
    plans: Sequence[Plan]  # best first
    refusals: Sequence[tuple[str, Refusal]]
    limits: Limits
    failure_rate: float
    assumes_tpot: bool
    roomier: Plan | None  # to fall back on, if the first plan has little memory to spare

    @cached_property
    def answers(self) -> dict[int, Plan]:
        """By rank: the best plan on each kind of hardware, and at each size that was asked for."""
        firsts: dict[object, int] = {}
        for rank, plan in enumerate(self.plans, 1):
            firsts.setdefault((plan.pools, self.is_fleet or plan.chips), rank)
        answers = {rank: self.plans[rank - 1] for rank in firsts.values()}
        if self.is_fleet:  # Of the many pairs of pools, one that wins is enough.
            return {n: plan for n, plan in answers.items() if n == 1 or len(plan.pools) == 1}
        return answers

    @property
    def is_fleet(self) -> bool:
        return bool(getattr(self.spec, "request_rate", None))

    @property
    def is_by_cost(self) -> bool:
        return self.is_fleet or self.limits.deadline_s is not None

    @property
    def is_comparison(self) -> bool:
        return len(self.answers) > 1 or any(self.limits) or self.is_fleet

    @cached_property
    def too_close(self) -> list[int]:
        """The plans that cannot be told from the first by what ranks them, with the first."""
        rivals = self.answers if self.is_comparison else dict(enumerate(self.plans, 1))
        return _level_with(1, rivals, cost_span if self.is_by_cost else _time_span)

    def document(self) -> dict[str, object]:
        return {
            "plans": self.plans,
            "refusals": [
                {"pool": pool, **it.model_dump(mode="json")} for pool, it in self.refusals
            ],
            "best_of_each": list(self.answers),
            "too_close_to_rank": self.too_close,
            "verdict": self.verdict(),
            "assumptions": self.assumptions(),
            "simulated": True,
        }

    def question(self) -> str:
        spec, (deadline_s, budget) = self.spec, self.limits
        if isinstance(spec, SimulatedServeSpec):
            if self.is_fleet:
                return describe_demand(spec)
            tokens = f"{spec.input_tokens:,} tokens in and {spec.output_tokens:,} out"
            replicas = counted(spec.replicas, "replica")
            return f"{describe_model(spec)}, {replicas}, {tokens}."
        assert isinstance(spec, TrainingSpec)
        steps, batch = counted(spec.total_steps, "step"), counted(spec.global_batch, "sequence")
        work = f"{spec.precision}, {steps}, each of {batch} of {spec.seq_len:,} tokens"
        work += f" ({_tokens(spec.total_steps * spec.global_batch * spec.seq_len)} in all)"
        terms = [f" The deadline is {describe_days(deadline_s / _DAY_S)}."] if deadline_s else []
        terms += [f" The budget is {format_amount(budget)}."] if budget else []
        return f"{spec.model.name}, {work}.{''.join(terms)}"

    def columns(self) -> dict[str, _Cell]:
        """Of the table of `answers`."""
        where: dict[str, _Cell] = {
            "pool": lambda plan: " + ".join(plan.pools),
            ">chips": lambda plan: f"{plan.chips:,}",
        }
        if isinstance(self.spec, TrainingSpec):
            return where | _WHOLE_JOB | (_TO_BE_SURE if self.limits.deadline_s else {})
        return where | (_FLEET if self.is_fleet else _REPLICA)

    def verdict(self) -> list[str]:
        if not self.plans:
            return []
        lines = [self._headline(), *self._closeness(), *self._other_way(), *self._risks()]
        unpriced = [rank for rank, plan in self.answers.items() if not cost_span(plan)]
        if 0 < len(unpriced) < len(self.answers):
            lines.append(f"Cost is not compared for {_named(unpriced)}, for want of a price.")
        if self.assumes_tpot:
            lines.insert(
                1,
                f"The job sets no time for a token, so {format_duration(ASSUMED_TPOT_S)} is "
                "assumed. To change that, set `target: {tpot: 20ms}`"
                f"{'' if self.is_fleet else ' or a `concurrency`'}.",
            )
        return lines

    def prices(self) -> list[tuple[str, str, str]]:
        """Each pool, its price for a chip-hour, and where that comes from."""
        shares = {share.pool: share for plan in self.plans for share in plan.shares}
        return [
            (
                pool,
                money(share.price_per_chip_hour),
                share.price_source or f"None is published. Give --price {pool}=DOLLARS",
            )
            for pool, share in shares.items()
        ]

    def warnings(self) -> list[str]:
        """The first plan's in full. The others' are named by their first words."""
        if not self.plans:
            return []
        ranks = defaultdict(list)
        for rank, plan in enumerate(self.plans[1:], 2):
            for warning in plan.warnings:
                ranks[warning.partition(":")[0].rstrip(".")].append(rank)
        lines = [f"Plan 1: {warning}" for warning in self.plans[0].warnings]
        if lines and self.plans[0].effective_time and not self.plans[0].shares[1:]:
            lines[-1] += f" {self._fallback()}"
        lines += [f"{_named(it).capitalize()}: {text}." for text, it in ranks.items()]
        return lines + self._changed_batch()

    def _fallback(self) -> str:
        if self.roomier is None:
            return "No layout of these chips has more room."
        slower = max(0, self.roomier.step_s / self.plans[0].step_s - 1)
        fields = self.roomier.layout.model_dump(exclude_none=True)
        layout = ", ".join(f"{name}: {value}" for name, value in fields.items())
        return f"`layout: {{{layout}}}` has more room, and takes {slower:.1%} longer."

    def _changed_batch(self) -> list[str]:
        spec, best = self.spec, self.plans[0]
        at_once = (best.layout.dp or 1) * (best.layout.micro_batch or 1)
        if not isinstance(spec, TrainingSpec) or best.shares[1:] or not spec.global_batch % at_once:
            return []
        batch = -(-spec.global_batch // at_once) * at_once
        return [f"Plan 1 starts with a batch of {batch:,}, so that its replicas have equal work."]

    def assumptions(self) -> list[str]:
        lines = []
        if isinstance(self.spec, TrainingSpec) and self.plans:
            best, every_s = self.plans[0], self.spec.checkpoint_interval
            every = f"every {format_duration(every_s)}" if every_s else "at the best interval"
            lines.append(
                f"Days and cost include faults and checkpoints, which take "
                f"{1 - (best.effective_time or 1):.1%} of plan 1's time: {self.failure_rate:g} "
                "failures in 1,000 days of an eight-chip node, a restart of "
                f"{format_duration(down_s(best.chips or 1))} after each, and a pause of "
                f"{STALL_S:.0f}s for a checkpoint {every}. Spare chips are taken to be at hand."
            )
        if any("list price" in source for *_, source in self.prices()):
            lines.append(
                "List prices are for renting by the hour. A long contract can cost a fraction of "
                "that, and change the order: give your own with --price."
            )
        if any(plan.purchase_price for plan in self.plans):
            lines.append(
                "Owned chips cost their purchase price spread over their life, plus electricity "
                "at rated power. That holds only if other work keeps them busy for all of that "
                "life. Interest, staff and buildings are left out."
            )
        return lines

    def _headline(self) -> str:
        best = self.plans[0]
        title = "Cheapest" if self.is_by_cost and cost_span(best) else "Fastest"
        if self.is_by_cost and not cost_span(best):
            title = "Least power, with no price known"
        elif self.limits.deadline_s:
            title += " on time"
        elif self.limits.budget:
            title += " within the budget"
        facts = []
        if isinstance(best, FleetPlan) and best.cost_per_hour is not None:
            facts = [f"{format_amount(best.cost_per_hour)} an hour"]
        elif isinstance(self.spec, TrainingSpec):
            facts = [f"about {describe_days(best.days or 0)}"]
            facts += [] if best.cost is None else [format_amount(best.cost)]
        bought = best.purchase_price
        outlay = f" Its chips cost {money(bought)} to buy, and it pays its share." if bought else ""
        cost = f", for {' and '.join(facts)}" if facts else ""
        return f"{title}: plan 1, {describe_hardware(best)}{cost}.{outlay}"

    def _closeness(self) -> list[str]:
        by = "cost" if self.is_by_cost else "speed"
        if self.too_close:
            return [
                f"{_named(self.too_close).capitalize()} are too close to rank by {by}: their "
                "ranges overlap too much. Time a short run of each, or choose on other grounds."
            ]
        span = cost_span if self.is_by_cost else _time_span
        best, plans = self.plans[0], self.answers.items()
        rivals = [rank for rank, plan in plans if plan.pools != best.pools and span(plan)]
        if not rivals:
            return []
        return [f"Its lead in {by} over {_named(rivals)} is clear, even with the ranges."]

    def _other_way(self) -> list[str]:
        """Of plans that are ranked by speed, the cheapest."""
        spans = {rank: span for rank, plan in self.answers.items() if (span := cost_span(plan))}
        if self.is_by_cost or len(spans) < 2:
            return []
        rank = min(spans, key=lambda rank: spans[rank].likely)
        level = _level_with(rank, self.answers, cost_span)
        cheapest = f"Cheapest: plan {rank}, {describe_hardware(self.answers[rank])}."
        tie = f" {_named(level).capitalize()} are too close to rank by cost." if level else ""
        return [cheapest + tie]

    def _risks(self) -> list[str]:
        best, budget, lines = self.plans[0], self.limits.budget, []
        if isinstance(best, SizedPlan) and not self.limits.is_on_time(best.days_high):
            sure = "No size that was tried meets it even then."
            if best.safe_chips:
                cost = "" if best.safe_cost is None else f", for {format_amount(best.safe_cost)}"
                cost += ", which is also less" * ((best.safe_cost or 0) < (best.cost or 0))
                sure = f"To be on time even then, take {counted(best.safe_chips, 'chip')}{cost}."
            slowest = describe_days(best.days_high or 0)
            lines.append(f"At the slow end of its range plan 1 is late, at {slowest}. {sure}")
        if budget and best.cost_high and best.cost_high > budget:
            most = format_amount(best.cost_high)
            lines.append(f"At the slow end of its range plan 1 costs {most}, over the budget.")
        if budget and (best.purchase_price or 0) > budget:
            lines.append(
                "The budget covers the job's share of the chips' life, not their purchase."
            )
        if best.basis in ("datasheet", "extrapolated"):
            lines.append(f"No measured run is like plan 1 ({best.basis}), so its range is wide.")
        return lines


def advise(
    spec: ModelJobSpec,
    plans: Sequence[Plan],
    refusals: Refusals,
    hardware: Hardware,
    limits: Limits | None,
    assumes_tpot: bool,
) -> Advice:
    rate, roomier = hardware.failure_rate, roomier_plan(spec, plans, hardware)
    return Advice(spec, plans, refusals, limits or Limits(), rate, assumes_tpot, roomier)


def _time_span(plan: Plan) -> Span:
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


def _level_with(
    rank: int, plans: dict[int, Plan], span_of: Callable[[Plan], Span | None]
) -> list[int]:
    """Two sizes of one system err alike, so their ranges say nothing of their order."""
    own = plans.get(rank)
    rivals = {
        n: it for n, it in plans.items() if own and (it.pools != own.pools or it.chips == own.chips)
    }
    spans = {number: span for number, plan in rivals.items() if (span := span_of(plan))}
    level = [n for n, span in spans.items() if rank in spans and span.is_close_to(spans[rank])]
    return level if len(level) > 1 else []


def _named(ranks: Sequence[int]) -> str:
    *others, last = ranks
    if len(others) > 1 and list(ranks) == list(range(ranks[0], last + 1)):
        return f"plans {ranks[0]} to {last}"
    return f"plans {', '.join(map(str, others))} and {last}" if others else f"plan {last}"


def _tokens(count: int) -> str:
    for name, scale in (("trillion", 1e12), ("billion", 1e9), ("million", 1e6)):
        if count >= scale:
            return f"{float(f'{count / scale:.3g}'):,g} {name}"
    return f"{count:,}"


def _cost_range(plan: Plan) -> str:
    span = cost_span(plan)
    return format_range(span.low, span.high, money) if span else "–"


_WHOLE_JOB: dict[str, _Cell] = {
    ">days": lambda plan: format_figure(plan.days),
    ">range of days": lambda plan: format_range(plan.days_low, plan.days_high),
    ">cost": lambda plan: money(plan.cost),
    ">range of cost": _cost_range,
}
_TO_BE_SURE: dict[str, _Cell] = {
    ">safe chips": lambda plan: f"{plan.safe_chips:,}" if plan.safe_chips else "none"
}
_PER_TOKEN: dict[str, _Cell] = {
    ">cost/1M tokens": lambda plan: money(plan.cost_per_million_tokens),
    ">range of cost": _cost_range,
}
_REPLICA: dict[str, _Cell] = {
    ">each token": lambda plan: format_duration(plan.step_s),
    ">tokens/s": lambda plan: f"{plan.tokens_per_s:,.0f}",
    **_PER_TOKEN,
}
_FLEET: dict[str, _Cell] = {
    ">each token": _REPLICA[">each token"],
    ">cost/hour": lambda plan: money(plan.cost_per_hour),
    **_PER_TOKEN,
}
