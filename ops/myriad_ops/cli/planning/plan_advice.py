"""What plans mean for whoever must choose one, in the words of the command, report and console."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from myriad.resources import Plan, Refusal
from myriad.specs.jobs import ModelJobSpec, SimulatedServeSpec, TrainingSpec
from myriad.units import counted, format_amount, format_duration
from myriad_modelbuilder.scheduler.planning.totals import STALL_S, down_s
from myriad_modelbuilder.scheduler.planning.workload import task_of
from myriad_modelbuilder.whatif.sizing.chip_counts import Limits, SizedPlan
from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan
from myriad_ops.cli.planning.fleet_view import describe_demand, describe_model
from myriad_ops.cli.planning.plan_comparison import (
    cost_span,
    level_with,
    matching_price,
    payback_s,
    time_span,
)
from myriad_ops.cli.planning.plan_search import Hardware, Refusals, roomier_plan
from myriad_ops.cli.planning.plan_view import (
    describe_days,
    describe_hardware,
    money,
)
from myriad_ops.cli.planning.planned_job import ASSUMED_TPOT_S

_DAY_S = 86400
_MONTH_S = 730 * 3600
# Far above published batches, which have tens of millions of tokens.
_MOST_TOKENS_A_STEP = 10**9


@dataclass(frozen=True)
class Advice:
    spec: ModelJobSpec
    plans: Sequence[Plan]  # best first
    refusals: Sequence[tuple[str, Refusal]]
    limits: Limits
    hardware: Hardware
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
        return level_with(1, rivals, cost_span if self.is_by_cost else time_span)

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
        spec, (deadline_s, budget, last_day) = self.spec, self.limits
        if isinstance(spec, SimulatedServeSpec):
            if self.is_fleet:
                return describe_demand(spec)
            tokens = f"{spec.input_tokens:,} tokens in and {spec.output_tokens:,} out"
            replicas = counted(spec.replicas, "replica")
            return f"{describe_model(spec)}, {replicas}, {tokens}."
        assert isinstance(spec, TrainingSpec)
        steps, batch = counted(spec.total_steps, "step"), counted(spec.global_batch, "sequence")
        work = f"{spec.precision}, {steps}, each of {batch} of {spec.seq_len:,} tokens"
        work += f" ({_in_words(spec.total_steps * spec.global_batch * spec.seq_len)} in all)"
        day = f"{last_day.day} {last_day:%B %Y}, in " if last_day else ""
        left = describe_days((deadline_s or 0) / _DAY_S)
        terms = [f" The deadline is {day}{left}."] if deadline_s else []
        terms += [f" The budget is {format_amount(budget)}."] if budget else []
        return f"{spec.model.name}, {work}. {self._model_size()}{''.join(terms)}"

    def _model_size(self) -> str:
        """So that a config which was misread shows at once."""
        shape = task_of(self.spec).shape
        active = f", of which a token uses {_in_words(shape.active_parameters)}"
        return f"It has {_in_words(shape.parameters)} parameters{active * bool(shape.experts)}."

    def verdict(self) -> list[str]:
        if not self.plans:
            return []
        lines = [self._headline(), *self._closeness(), *self._other_way(), *self._risks()]
        lines += [*self._rent_or_buy(), *self._matching_prices()]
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
        elif lines and (clear := [n for n, it in enumerate(self.plans, 1) if not it.warnings]):
            lines[-1] += f" Plan {clear[0]} has no such warning."
        lines += [f"{_named(it).capitalize()}: {text}." for text, it in ranks.items()]
        return lines + self._about_batch()

    def _fallback(self) -> str:
        if self.roomier is None:
            return "No layout of these chips has more room."
        slower = max(0, self.roomier.step_s / self.plans[0].step_s - 1)
        fields = self.roomier.layout.model_dump(exclude_none=True)
        layout = ", ".join(f"{name}: {value}" for name, value in fields.items())
        return f"`layout: {{{layout}}}` has more room, and takes {slower:.1%} longer."

    def _about_batch(self) -> list[str]:
        spec, best = self.spec, self.plans[0]
        if not isinstance(spec, TrainingSpec):
            return []
        if (tokens := spec.global_batch * spec.seq_len) > _MOST_TOKENS_A_STEP:
            return [f"A step has {_in_words(tokens)} tokens, as global_batch counts sequences."]
        at_once = (best.layout.dp or 1) * (best.layout.micro_batch or 1)
        if best.shares[1:] or not spec.global_batch % at_once:
            return []
        batch = -(-spec.global_batch // at_once) * at_once
        return [f"Plan 1 starts with a batch of {batch:,}, so that its replicas have equal work."]

    def assumptions(self) -> list[str]:
        lines = []
        if isinstance(self.spec, TrainingSpec) and self.plans:
            best, every_s = self.plans[0], self.spec.checkpoint_interval
            rate = self.hardware.failure_rate
            every = f"every {format_duration(every_s)}" if every_s else "at the best interval"
            lines.append(
                f"Days and cost include faults and checkpoints, which take "
                f"{1 - (best.effective_time or 1):.1%} of plan 1's time: {rate:g} "
                "failures in 1,000 days of an eight-chip node, a restart of "
                f"{format_duration(down_s(best.chips or 1))} after each, and a pause of "
                f"{STALL_S:.0f}s for a checkpoint {every}. Spare chips are taken to be at hand."
            )
            if task_of(self.spec).shape.experts:
                lines.append(
                    "Tokens are taken to spread evenly over the experts, as in published "
                    "benchmarks. A router that favours some makes steps longer."
                )
        if isinstance(self.spec, SimulatedServeSpec) and any(map(cost_span, self.plans)):
            lines.append("The cost of 1M tokens counts output tokens, and includes their prompts.")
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
            monthly = format_amount(best.cost_per_hour * _MONTH_S / 3600)
            facts = [f"{format_amount(best.cost_per_hour)} an hour, or {monthly} a month"]
        elif isinstance(self.spec, TrainingSpec):
            facts = [f"about {describe_days(best.days or 0)}"]
            facts += [] if best.cost is None else [format_amount(best.cost)]
        outlay = ""
        if best.purchase_price:
            outlay = f" That is its share of servers that cost {money(best.purchase_price)} to buy."
        cost = f", for {' and '.join(facts)}" if facts else ""
        return f"{title}: plan 1, {describe_hardware(best)}{cost}.{outlay}"

    def _closeness(self) -> list[str]:
        by = "cost" if self.is_by_cost else "speed"
        if self.too_close:
            return [
                f"{_named(self.too_close).capitalize()} are too close to rank by {by}: their "
                "ranges overlap too much. Time a short run of each, or choose on other grounds."
            ]
        span = cost_span if self.is_by_cost else time_span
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
        level = level_with(rank, self.answers, cost_span)
        cheapest = f"Cheapest: plan {rank}, {describe_hardware(self.answers[rank])}."
        tie = f" {_named(level).capitalize()} are too close to rank by cost." if level else ""
        return [cheapest + tie]

    def _rent_or_buy(self) -> list[str]:
        """The cheapest plan that buys, against the cheapest that rents."""
        bought, rented = self._cheapest(is_bought=True), self._cheapest(is_bought=False)
        if not (self.hardware.is_on_offer and bought and rented):
            return []
        months = payback_s(bought[1], rented[1], self.hardware.pools) / _MONTH_S
        pool = self.hardware.pools[bought[1].pools[0]]
        life = 12 * pool.years_in_use
        buying, renting = f"Buying plan {bought[0]}", f"renting plan {rented[0]}"
        if idle := -(bought[1].chips or 0) % pool.system.chips_per_tray:
            buying += f", with {counted(idle, 'chip')} of a server left idle,"
        if months > life:
            return [f"{buying} costs more than {renting}, even if it is busy for all its life."]
        return [
            f"{buying} costs less than {renting} only if you keep it busy for at least "
            f"{counted(math.ceil(months), 'month')} of its {life:g}."
        ]

    def _matching_prices(self) -> list[str]:
        """For hardware that has no quotation yet, the rent to ask for."""
        rank, best = self._cheapest(is_bought=False) or self._cheapest(is_bought=True) or (0, None)
        prices = [
            f"{format_amount(matching_price(plan, best))} for {pool.name}"
            for number, plan in self.answers.items()
            if best and number > rank and not plan.purchase_price
            if (pool := self.hardware.pools[plan.pools[0]]).price_per_chip_hour is None
        ]
        if not prices:
            return []
        return [f"To match plan {rank}, a chip-hour would have to cost {', '.join(prices)}."]

    def _cheapest(self, is_bought: bool) -> tuple[int, Plan] | None:
        plans = self.answers.items() if self.is_by_cost else ()
        priced = ((n, it) for n, it in plans if cost_span(it) and not it.pools[1:])
        return next((pair for pair in priced if bool(pair[1].purchase_price) == is_bought), None)

    def _way_to_be_sure(self, best: SizedPlan) -> str:
        if not best.safe_chips:
            return "No size that was tried meets it even then."
        outlay, price = best.safe_cost, f", for {money(best.safe_cost)}"
        if best.purchase_price and self.hardware.is_on_offer:
            outlay = best.safe_purchase_price
            price = f", which cost {money(outlay)} to buy"
        price += ", over the budget" * ((outlay or 0) > (self.limits.budget or math.inf))
        chips = counted(best.safe_chips, "chip")
        return f"To be on time even then, take {chips}{'' if outlay is None else price}."

    def _risks(self) -> list[str]:
        best, budget, lines = self.plans[0], self.limits.budget, []
        if isinstance(best, SizedPlan) and not self.limits.is_on_time(best.days_high):
            sure = self._way_to_be_sure(best)
            slowest = describe_days(best.days_high or 0)
            lines.append(f"At the slow end of its range plan 1 is late, at {slowest}. {sure}")
        if budget and best.cost_high and best.cost_high > budget:
            most = format_amount(best.cost_high)
            lines.append(f"At the slow end of its range plan 1 costs {most}, over the budget.")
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
    roomier = roomier_plan(spec, plans, hardware)
    return Advice(spec, plans, refusals, limits or Limits(), hardware, assumes_tpot, roomier)


def _named(ranks: Sequence[int]) -> str:
    *others, last = ranks
    if len(others) > 1 and list(ranks) == list(range(ranks[0], last + 1)):
        return f"plans {ranks[0]} to {last}"
    return f"plans {', '.join(map(str, others))} and {last}" if others else f"plan {last}"


def _in_words(count: int) -> str:
    for name, scale in (("trillion", 1e12), ("billion", 1e9), ("million", 1e6)):
        if count >= scale:
            return f"{float(f'{count / scale:.3g}'):,g} {name}"
    return f"{count:,}"
