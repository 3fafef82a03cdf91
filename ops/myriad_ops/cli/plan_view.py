"""Plans as people read them. Shared by `myriad plan`, `myriad job` and `myriad demo`."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from myriad.units import counted, format_bytes, format_duration
from myriad_ops.cli.output import console, print_table

if TYPE_CHECKING:
    from myriad.resources import Plan, PoolShare
    from myriad.specs.jobs import Layout

# Below this share of the step, a lead is not worth explaining.
_LEVEL = 0.0005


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


def describe_share(share: "PoolShare") -> str:
    """One pool's part of a plan that spans several."""
    work = [describe_layout(share.layout)]
    if share.layers is not None:
        work.append(counted(share.layers, "layer"))
    if share.batch is not None:
        work.append(counted(share.batch, "sequence"))
    return f"{share.pool}: {', '.join(work)}"


def print_comparison(plan: "Plan", runner_up: "Plan | None") -> None:
    """Print a plan beside its runner-up, and why it won."""
    plans = [plan] if runner_up is None else [plan, runner_up]
    rows = _SERVING_ROWS if plan.tpot_ms is not None else _TRAINING_ROWS
    print_table(
        ["simulated", "chosen", "runner-up"][: 1 + len(plans)],
        [[label, *map(cell, plans)] for label, cell in rows.items()],
    )
    console().print(explain_choice(plan, runner_up))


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
        return "The two are level, within a twentieth of a percent."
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
    gain = max(savings_s, key=savings_s.__getitem__)
    loss = min(savings_s, key=savings_s.__getitem__)
    reason = f"each step spends {format_duration(savings_s[gain])} less on {gain}"
    if -savings_s[loss] > 0.1 * savings_s[gain]:
        reason += f", for {format_duration(-savings_s[loss])} more on {loss}"
    return reason


def _serving_gain(plan: "Plan", other: "Plan") -> str:
    at_once, others_at_once = plan.concurrency or 1, other.concurrency or 1
    if at_once / others_at_once > other.step_s / plan.step_s:
        return f"it holds {at_once:,} requests at once, against {others_at_once:,}"
    return f"each token takes {format_duration(abs(other.step_s - plan.step_s))} less"


def _pools(plan: "Plan") -> str:
    return "\n".join(f"{share.pool} ({share.chips:,} × {share.system})" for share in plan.shares)


def _layouts(plan: "Plan") -> str:
    if len(plan.shares) > 1:
        return "\n".join(map(describe_share, plan.shares))
    return describe_layout(plan.layout)


def _part(plan: "Plan", part_s: float) -> str:
    return f"{format_duration(part_s)} ({part_s / plan.step_s:.0%})"


_Rows = dict[str, Callable[["Plan"], str]]
_WHERE: _Rows = {
    "pool": _pools,
    "layout": _layouts,
    "spread": lambda plan: f"{counted(plan.domains, 'domain')}, {counted(plan.pods, 'pod')}",
    "memory a chip": lambda plan: (
        f"{format_bytes(plan.memory_bytes)} of {format_bytes(plan.memory_capacity_bytes)}"
    ),
}
_TRAINING_ROWS: _Rows = {
    **_WHERE,
    "step time": lambda plan: format_duration(plan.step_s),
    "  compute": lambda plan: _part(plan, plan.compute_s),
    "  communication": lambda plan: _part(plan, plan.communication_s),
    "  bubble": lambda plan: _part(plan, plan.bubble_s),
    "tokens/s": lambda plan: f"{plan.tokens_per_s:,.0f}",
    "MFU": lambda plan: f"{plan.mfu:.1%}",
}
_SERVING_ROWS: _Rows = {
    **_WHERE,
    "time to first token": lambda plan: format_duration((plan.ttft_ms or 0) / 1e3),
    "time per token": lambda plan: format_duration((plan.tpot_ms or 0) / 1e3),
    "requests at once": lambda plan: f"{plan.concurrency or 1:,}",
    "tokens/s a replica": lambda plan: f"{plan.tokens_per_s:,.0f}",
}
