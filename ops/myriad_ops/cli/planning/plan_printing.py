"""`myriad plan` in a terminal: the answer first, then the detail, then what it rests on."""

from collections.abc import Callable, Iterable
from typing import Any

from myriad.resources import Plan
from myriad.specs.jobs import SimulatedServeSpec
from myriad.units import format_duration
from myriad_modelbuilder.scheduler.planning.launch.settings import Launch
from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan
from myriad_ops.cli.output import console, note, print_table
from myriad_ops.cli.planning.fleet_view import print_fleets
from myriad_ops.cli.planning.plan_advice import Advice
from myriad_ops.cli.planning.plan_comparison import cost_span
from myriad_ops.cli.planning.plan_view import (
    describe_refusal,
    explain_choice,
    format_figure,
    format_range,
    money,
    numbered_table,
    print_ranking,
    ranking_legend,
)

_FLAGS_WIDTH = 76
_Cell = Callable[[Any], str]


def print_advice(advice: Advice, launch: Launch | None) -> None:
    out, plans = console(), advice.plans
    out.print(f"{advice.question()} All figures are simulated.\n")
    print_table(*numbered_table(_columns(advice), advice.answers.items()))
    _print_lines([*advice.verdict(), *advice.warnings()])
    for pool, refusal in advice.refusals:
        kind = "prefill+decode " * advice.is_fleet
        note(f"No {kind}plan on {pool}: {describe_refusal(refusal, any(advice.limits))}")
    out.print("\nIn detail", style="bold")
    if advice.is_fleet:
        assert isinstance(advice.spec, SimulatedServeSpec)
        print_fleets(advice.spec, [plan for plan in plans if isinstance(plan, FleetPlan)])
    else:
        print_ranking(plans)
        if len({plan.chips for plan in plans}) == 1 < len(plans) and not any(advice.limits):
            out.print(f"\n{explain_choice(plans[0], plans[1])}")
        out.print(f"\n{ranking_legend(plans)}", style="dim")
    if advice.limits.deadline_s:
        out.print("safe chips: enough to be on time at the slow end of the range.", style="dim")
    out.print("\nPrices for a chip-hour", style="bold")
    for pool, price, source in advice.prices():
        out.print(f"{pool}: {price}. {source}")
    _print_lines(advice.assumptions())
    if launch and not any(advice.limits):
        out.print("\nMegatron-LM flags for plan 1:", style="bold")
        print(_packed(launch.flags))
        _print_lines(launch.notes)
    if len(plans[0].shares) == 1 or plans[0].stages:
        targets = "job, vllm" if plans[0].stages else "megatron, torchtitan"
        out.print(f"\nFor a file that starts a plan, add --emit {targets} or sbatch, and --plan N.")


def _print_lines(lines: Iterable[str]) -> None:
    if text := "\n".join(lines):
        console().print(f"\n{text}")


def _packed(flags: Iterable[str]) -> str:
    lines = [" "]
    for flag in flags:
        if len(lines[-1]) + len(flag) > _FLAGS_WIDTH and lines[-1].strip():
            lines.append(" ")
        lines[-1] += f" {flag}"
    return " \\\n".join(lines)


def _columns(advice: Advice) -> dict[str, _Cell]:
    """Of the table of its answers."""
    where: dict[str, _Cell] = {
        "pool": lambda plan: " + ".join(plan.pools),
        ">chips": lambda plan: f"{plan.chips:,}",
    }
    if isinstance(advice.spec, SimulatedServeSpec):
        columns = where | (_FLEET if advice.is_fleet else _REPLICA)
    else:
        columns = where | _WHOLE_JOB | (_TO_BE_SURE if advice.limits.deadline_s else {})
    return columns | (_TO_BUY if any(plan.purchase_price for plan in advice.plans) else {})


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
_TO_BUY: dict[str, _Cell] = {
    ">to buy": lambda plan: money(plan.purchase_price) if plan.purchase_price else "–"
}
