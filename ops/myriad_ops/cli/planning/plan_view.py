"""Plans as people read them. Shared by `myriad plan`, `myriad job` and `myriad demo`."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from string import digits
from typing import TYPE_CHECKING, Any

from myriad.units import counted, format_amount, format_bytes, format_duration
from myriad_ops.cli.output import console, print_table

if TYPE_CHECKING:
    from myriad.resources import Plan, Refusal, StagePlan
    from myriad.specs.jobs import Layout

# Below this share of the step, a lead is not worth explaining.
_LEVEL = 0.0005
_LAYOUT_TERMS = {
    "tp": "tensor parallel",
    "cp": "context parallel",
    "pp": "pipeline parallel",
    "dp": "data parallel",
    "ep": "expert parallel",
    "adp": "data-parallel attention groups",
    "vp": "virtual pipeline stages",
    "mb": "micro-batch size",
}


def describe_layout(layout: "Layout | None") -> str:
    """Such as `tp4 pp8 dp8 vp5 mb1 zero1`. Whatever is switched off is left out."""
    if layout is None:
        return ""
    degrees = (
        ("tp", layout.tp),
        ("cp", layout.cp),
        ("pp", layout.pp),
        ("dp", layout.dp),
        ("ep", layout.ep),
        ("vp", layout.vp),
        ("mb", layout.micro_batch),
    )
    words = [f"{name}{degree}" for name, degree in degrees if degree and degree > 1]
    if layout.sharding not in (None, "none"):
        words.append(str(layout.sharding))
    if layout.recompute not in (None, "none"):
        words.append(f"recompute:{layout.recompute}")
    return " ".join(words) or "unsplit"


def describe_stage(stage: "StagePlan") -> str:
    groups = f" adp{stage.attention_dp}" if stage.attention_dp > 1 else ""
    return describe_layout(stage.layout) + groups


def print_comparison(plan: "Plan", runner_up: "Plan | None") -> None:
    """Print a plan beside its runner-up, and why it won."""
    plans = [plan] if runner_up is None else [plan, runner_up]
    rows = _SERVING_ROWS if plan.tpot_ms is not None else _TRAINING_ROWS
    print_table(
        ["simulated", "chosen", "runner-up"][: 1 + len(plans)],
        [[label, *map(cell, plans)] for label, cell in rows.items()],
    )
    console().print(explain_choice(plan, runner_up), *plan.warnings, sep="\n")


def ranking_tables(plans: Sequence["Plan"]) -> list[tuple[list[str], list[list[str]]]]:
    """Plans of one job in numbered tables: how each runs, where its time goes, and its cost."""
    tables = _SERVING_TABLES if plans[0].tpot_ms is not None else _TRAINING_TABLES
    return [numbered_table(columns, enumerate(plans, 1)) for columns in tables]


def numbered_table(
    columns: Mapping[str, Callable[[Any], str]], plans: Iterable[tuple[int, "Plan"]]
) -> tuple[list[str], list[list[str]]]:
    rows = [[str(number), *(cell(plan) for cell in columns.values())] for number, plan in plans]
    return [">#", *columns], rows


def print_ranking(plans: Sequence["Plan"]) -> None:
    for index, table in enumerate(ranking_tables(plans)):
        if index:
            console().print()
        print_table(*table)
    if len(plans[0].shares) > 1:
        console().print(f"\n{_describe_efficiency(plans[0])}")


def ranking_legend(plans: Sequence["Plan"]) -> str:
    """What the abbreviations in these plans' tables stand for."""
    shown = {word.rstrip(digits) for plan in plans for word in _layouts(plan).split()}
    terms = [f"{short}: {name}." for short, name in _LAYOUT_TERMS.items() if short in shown]
    return (
        f"{' '.join(terms)}\n"
        "comms: communication that compute does not hide. bubble: pipeline idle time.\n"
        "MFU: the share of the chips' peak FLOP/s that the model uses."
    ).lstrip()


def explain_choice(plan: "Plan", runner_up: "Plan | None") -> str:
    """One sentence on why `plan` came before `runner_up`."""
    if runner_up is None:
        return "No other layout or pool could run this job."
    lead = plan.tokens_per_s / runner_up.tokens_per_s - 1
    if lead < -_LEVEL:
        return (
            f"The runner-up would be {-lead / (1 + lead):.1%} faster by itself, "
            "but the chosen placement leaves more of the cluster to other jobs."
        )
    if lead < _LEVEL:
        return f"The chosen plan and the runner-up are equally fast, to within {_LEVEL:.2%}."
    if plan.tpot_ms is not None:
        gain = _serving_gain(plan, runner_up)
        return f"The chosen plan serves {lead:.1%} more tokens a second: {gain}."
    return f"The chosen plan is {lead:.1%} faster: {_training_gain(plan, runner_up)}."


def _training_gain(plan: "Plan", other: "Plan") -> str:
    savings_s = {
        "compute": other.compute_s - plan.compute_s,
        "communication": other.communication_s - plan.communication_s,
        "the pipeline bubble": other.bubble_s - plan.bubble_s,
    }
    notable_s = 0.1 * max(savings_s.values())
    ordered = sorted(savings_s.items(), key=lambda item: -item[1])
    gains = [f"{_time(saved)} less on {part}" for part, saved in ordered if saved > notable_s]
    losses = [f"{_time(-saved)} more on {part}" for part, saved in ordered if -saved > notable_s]
    price = f", for {' and '.join(losses)}" if losses else ""
    return f"each step spends {' and '.join(gains)}{price}"


def _serving_gain(plan: "Plan", other: "Plan") -> str:
    at_once, others_at_once = plan.concurrency or 1, other.concurrency or 1
    if at_once / others_at_once > max(1, other.step_s / plan.step_s):
        return f"it holds {at_once:,} requests at once, against {others_at_once:,}"
    if plan.step_s < other.step_s:
        return f"each token takes {_time(other.step_s - plan.step_s)} less"
    return "its first token comes sooner"


def _describe_efficiency(plan: "Plan") -> str:
    if plan.efficiency is None:
        return "Efficiency is unknown: one pool's chips could not run the model by themselves."
    alone = " and ".join(
        f"{share.pool} {share.alone_tokens_per_s:,.0f} tokens/s at a batch of {share.alone_batch:,}"
        for share in plan.shares
    )
    return f"Plan 1 reaches {plan.efficiency:.1%} of its pools' separate speeds added up: {alone}."


def _memory(plan: "Plan") -> str:
    return f"{format_bytes(plan.memory_bytes)} of {format_bytes(plan.memory_capacity_bytes)}"


def _range(plan: "Plan") -> str:
    return f"{_time(plan.step_s_low)}–{_time(plan.step_s_high)}"


def format_figure(value: float | None, missing: str = "–", prefix: str = "") -> str:
    """Three significant digits, or all that come before the point."""
    if value is None:
        return missing
    return prefix + (f"{value:,.{max(0, 2 - math.floor(math.log10(value or 1)))}f}")


def format_range(
    low: float | None,
    high: float | None,
    label: Callable[[float], str] = format_figure,
    between: str = "–",
) -> str:
    return "–" if low is None or high is None else f"{label(low)}{between}{label(high)}"


def money(dollars: float | None) -> str:
    return "unknown" if dollars is None else format_amount(dollars)


def describe_refusal(refusal: "Refusal", has_limits: bool) -> str:
    """A missed deadline or budget is no want of capacity, so it goes without its cause."""
    return f"{refusal.message} {refusal.suggestion}" if has_limits else str(refusal)


def describe_days(days: float) -> str:
    return f"{round(days, 1):,g} days" if days >= 2 else format_duration(days * 86400)


def describe_hardware(plan: "Plan") -> str:
    """Such as `256 chips of hopper`."""
    chips: Counter[str] = Counter()
    for part in plan.stages or plan.shares:
        chips[part.pool] += part.chips * getattr(part, "replicas", 1)
    return " and ".join(f"{counted(count, 'chip')} of {pool}" for pool, count in chips.items())


def _cost(plan: "Plan") -> str:
    if plan.cost is None:
        return "unknown" if plan.cost_per_million_tokens is None else "–"
    return format_amount(plan.cost)


def _time(seconds: float, digits: int = 3) -> str:
    """Steps are compared in seconds however long they are, and never in minutes."""
    if seconds < 0.9995:
        return format_duration(seconds)
    return f"{seconds:,.{max(0, digits - len(f'{seconds:.0f}'))}f}s"


def _pools(plan: "Plan") -> str:
    return "\n".join(f"{share.pool} ({share.chips:,} × {share.system})" for share in plan.shares)


def _layouts(plan: "Plan") -> str:
    """A line for each pool, with its part of the layers or of the batch."""
    if len(plan.stages) == 1:
        return describe_stage(plan.stages[0])
    if plan.stages:
        return "\n".join(f"{it.role}: {it.replicas} × {describe_stage(it)}" for it in plan.stages)
    lines = []
    for share in plan.shares:
        work = [describe_layout(share.layout or plan.layout)]
        if share.layers is not None:
            work.append(counted(share.layers, "layer"))
        if share.batch is not None:
            work.append(f"batch {share.batch:,}")
        lines.append(", ".join(work))
    return "\n".join(lines)


def _part(plan: "Plan", part_s: float) -> str:
    return f"{_time(part_s)} ({part_s / plan.step_s:.0%})"


_Rows = dict[str, Callable[["Plan"], str]]
_WHERE: _Rows = {
    "pool": _pools,
    "layout": _layouts,
    "spans": lambda plan: f"{counted(plan.domains, 'domain')}, {counted(plan.pods, 'pod')}",
    "memory per chip": _memory,
}
_TRAINING_ROWS: _Rows = {
    **_WHERE,
    "step time": lambda plan: _time(plan.step_s, digits=4),
    "  compute": lambda plan: _part(plan, plan.compute_s),
    "  communication": lambda plan: _part(plan, plan.communication_s),
    "  pipeline bubble": lambda plan: _part(plan, plan.bubble_s),
    "tokens/s": lambda plan: f"{plan.tokens_per_s:,.0f}",
    "MFU": lambda plan: f"{plan.mfu:.1%}",
}
_SERVING_ROWS: _Rows = {
    **_WHERE,
    "time to first token": lambda plan: _time((plan.ttft_ms or 0) / 1e3),
    "time per token": lambda plan: _time((plan.tpot_ms or 0) / 1e3),
    "requests at once": lambda plan: f"{plan.concurrency or 1:,}",
    "tokens/s per replica": lambda plan: f"{plan.tokens_per_s:,.0f}",
}

_PLACE: _Rows = {
    "pool": lambda plan: "\n".join(plan.pools),
    ">chips": lambda plan: "\n".join(f"{share.chips:,}" for share in plan.shares),
    "layout": _layouts,
}
_BREAKDOWN: _Rows = {
    ">80% range": _range,
    ">compute": lambda plan: _time(plan.compute_s),
    ">comms": lambda plan: _time(plan.communication_s),
    ">bubble": lambda plan: _time(plan.bubble_s),
    ">memory per chip": _memory,
    "basis": lambda plan: plan.basis,
}
_TOTALS: _Rows = {
    ">tokens/s": _TRAINING_ROWS["tokens/s"],
    ">MFU": _TRAINING_ROWS["MFU"],
    ">days": lambda plan: format_figure(plan.days),
    ">energy kWh": lambda plan: format_figure(plan.energy_kwh),
    ">cost": _cost,
    ">cost/1M tokens": lambda plan: money(plan.cost_per_million_tokens),
}
_TRAINING_TABLES = ({**_PLACE, ">step": _TRAINING_ROWS["step time"]}, _BREAKDOWN, _TOTALS)
_SERVING_TABLES = (
    {
        **_PLACE,
        ">concurrency": _SERVING_ROWS["requests at once"],
        ">first token": _SERVING_ROWS["time to first token"],
        ">each later token": _SERVING_ROWS["time per token"],
    },
    _BREAKDOWN,
    _TOTALS,
)
