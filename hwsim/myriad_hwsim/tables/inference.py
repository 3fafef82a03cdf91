"""Tables of inference runs, each with its lengths, concurrency and layout."""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

from myriad.errors import InvalidInput
from myriad.files.tables import Row
from myriad_hwsim.catalog import System
from myriad_hwsim.inference import (
    ServingEstimate,
    ServingLayout,
    ServingLoad,
    serving_layout_problem,
)
from myriad_hwsim.inference.constants import Fit, shipped_fit
from myriad_hwsim.inference.engines import engine_key
from myriad_hwsim.inference.estimate import estimate_with
from myriad_hwsim.inference.rules import context_problem
from myriad_hwsim.models import ModelShape
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.tables.collectives import Placement
from myriad_hwsim.tables.kind import Context, TableKind
from myriad_hwsim.tables.shapes import shape_named

_AS_MANY_AS_FIT = ("max", "maximum")
_NO_SPECULATION = ("", "none", "no", "off", "false")
_BATCHING_SPELLINGS = {"steady-state": "closed-loop", "closedloop": "closed-loop"}
# As engines' options and model cards write them.
_PRECISION_SPELLINGS = {
    "bfloat16": "bf16",
    "float16": "fp16",
    "half": "fp16",
    "w8a8": "int8",
    **dict.fromkeys(("fp8_e4m3", "fp8_e5m2"), "fp8"),
    **dict.fromkeys(("w4a16", "awq", "gptq"), "int4"),
    "auto": "",
}
LOAD_COLUMNS = (
    *("concurrency", "precision", "stack", "kv_precision", "batching"),
    *("speculative", "draft_tokens", "acceptance", "prefix_reuse"),
)
LENGTH_ALIASES = {"input_tokens": ("isl", "input_len"), "output_tokens": ("osl", "output_len")}
TIMES = ("output_tokens_per_s", "ttft_ms", "tpot_ms")


class InferenceRow(NamedTuple):
    load: ServingLoad
    layout: ServingLayout
    ranks: Ranks
    copies: int = 1  # of that layout, which share the load

    @property
    def system(self) -> System:
        return self.ranks.pool.system

    def results(self, fit: Fit) -> dict[str, Any]:
        load, layout, ranks, copies = self
        busy: float = copies
        if copies > 1 and load.concurrency:
            each = -(-load.concurrency // copies)
            busy = load.concurrency / each
            load = replace(load, concurrency=each)
        fields = estimate_fields(estimate_with(fit, load, layout, ranks))
        return fields | {
            "output_tokens_per_s": fields["output_tokens_per_s"] * busy,
            "concurrency": round(fields["concurrency"] * busy),
            "max_concurrency": fields["max_concurrency"] * copies,
        }


def read_run(row: Row, context: Context) -> InferenceRow:
    system, load = context.catalog[row.text("system")], read_load(row, context)
    chips = len(first_ranks(system, row.integer("chips")).chips)
    layout = read_layout(row, load.shape, chips)
    return InferenceRow(load, layout, first_ranks(system, layout.chips), chips // layout.chips)


def read_load(row: Row, context: Context) -> ServingLoad:
    def word(column: str) -> str:
        return (row.optional_text(column) or "").lower()

    def precision(column: str) -> str:
        return _PRECISION_SPELLINGS.get(word(column), word(column))

    saturated = (word("concurrency") or "max") in _AS_MANY_AS_FIT
    batching = "-".join(word("batching").replace("_", " ").split())
    draft_tokens = row.optional_integer("draft_tokens")
    acceptance = row.optional_number("acceptance")
    if draft_tokens is None and word("speculative").isdecimal():
        draft_tokens = row.integer("speculative")
    if draft_tokens is None:
        draft_tokens = int(word("speculative") not in _NO_SPECULATION or acceptance is not None)
    return ServingLoad(
        shape_named(row.text("model"), context),
        row.integer("input_tokens"),
        row.integer("output_tokens"),
        None if saturated else row.optional_integer("concurrency"),
        precision=precision("precision") or "bf16",
        framework=row.optional_text("stack"),
        kv_precision=precision("kv_precision") or None,
        draft_tokens=draft_tokens,
        acceptance=ServingLoad.acceptance if acceptance is None else acceptance,
        prefix_reuse=row.optional_number("prefix_reuse") or 0.0,
        batching=_BATCHING_SPELLINGS.get(batching, batching)
        or ("offline" if saturated else "closed-loop"),
    )


def read_layout(row: Row, shape: ModelShape, chips: int, prefix: str = "") -> ServingLayout:
    """A table's `tp` is attention's, so a stage has `tp` × `dp` chips.

    A dense model's groups share nothing, so its layout is that of one group.
    """
    tp, dp, pp, ep = counts = [row.optional_integer(prefix + it) for it in ("tp", "dp", "pp", "ep")]
    for name, count in zip(("tp", "dp", "pp", "ep"), counts, strict=True):
        if count is not None and count < 1:
            raise InvalidInput(f"{prefix}{name} is {count}, but must be at least 1.")
    width = max(1, chips // (pp or 1))
    attention_tp = tp or max(1, width // (dp or 1))
    # With experts, a tp of less than a stage implies the dp.
    groups = dp or (max(1, width // attention_tp) if shape.experts else 1)
    if attention_tp * groups * (pp or 1) != chips:
        product = attention_tp * (dp or 1) * (pp or 1)
        raise InvalidInput(
            f"{prefix}chips is {chips:,}, but {'tp × dp × pp' if dp else 'tp × pp'} is "
            f"{product:,}. A row describes one {'worker of each kind' if prefix else 'replica'}."
        )
    if not shape.experts:
        return ServingLayout(attention_tp, pp or 1, ep or 1)
    if ep is None:  # Engines give each chip whole experts where they can.
        ep = math.gcd(width, shape.experts.count)
    return ServingLayout(width, pp or 1, ep, groups if dp or groups > 1 else None)


@functools.lru_cache(maxsize=256)
def first_ranks(system: System, chips: int) -> Ranks:
    placement = Placement(system, chips)
    return Ranks(placement.pool(), placement.group())


def note_on(load: ServingLoad, fits: bool, *layouts: ServingLayout) -> str | None:
    notes = [context_problem(load), *(serving_layout_problem(load, it) for it in layouts)]
    if load.framework and engine_key(load.framework) not in shipped_fit().engines:
        notes.append(f"the stack {load.framework!r:.40} was not measured, so a mean one is timed")
    if not fits:
        notes.append("timed as if it fitted in memory")
    return "; ".join(filter(None, dict.fromkeys(notes))) or None


def estimate_fields(estimate: ServingEstimate) -> dict[str, Any]:
    names = [*TIMES, "tpot_ms_low", "tpot_ms_high", "concurrency"]
    names += ["compute_s", "communication_s", "bubble_s", "mfu", "basis"]
    in_memory = ("max_concurrency", "fits", "attention_dp")
    fields = {name: getattr(estimate, name) for name in names}
    return fields | {name: getattr(estimate.memory, name) for name in in_memory}


def _estimate(row: Row, context: Context) -> dict[str, Any]:
    load, layout, _, copies = run = read_run(row, context)
    results = run.results(shipped_fit())
    return {
        "system": run.system.name,
        "chips": layout.chips * copies,
        "model": load.shape.name,
        **results,
        "note": note_on(load, results["fits"], layout),
    }


INFERENCE = TableKind(
    name="inference",
    required=("system", "chips", "model", "input_tokens", "output_tokens"),
    optional=(*LOAD_COLUMNS, "tp", "dp", "pp", "ep"),
    measured=TIMES,
    estimate=_estimate,
    shown=("system", "model", *TIMES),
    aliases=LENGTH_ALIASES,
)
