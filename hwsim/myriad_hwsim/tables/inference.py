"""Tables of inference runs, each with its lengths, concurrency and layout."""

import functools
import math
from typing import Any, NamedTuple

from myriad.errors import InvalidInput
from myriad.files.tables import Row
from myriad_hwsim.catalog import System
from myriad_hwsim.inference import ServingLayout, ServingLoad, serving_layout_problem
from myriad_hwsim.inference.constants import engine_key, shipped_fit
from myriad_hwsim.inference.estimate import estimate_with
from myriad_hwsim.models import ModelShape
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.tables.collectives import Placement
from myriad_hwsim.tables.kind import Context, TableKind
from myriad_hwsim.tables.shapes import shape_named

_AS_MANY_AS_FIT = ("max", "maximum")


class InferenceRow(NamedTuple):
    load: ServingLoad
    layout: ServingLayout
    ranks: Ranks


def read_run(row: Row, context: Context) -> InferenceRow:
    system, shape = context.catalog[row.text("system")], shape_named(row.text("model"), context)
    saturated = (row.optional_text("concurrency") or "max").lower() in _AS_MANY_AS_FIT
    load = ServingLoad(
        shape,
        row.integer("input_tokens"),
        row.integer("output_tokens"),
        None if saturated else row.optional_integer("concurrency"),
        precision=(row.optional_text("precision") or "bf16").lower(),
        framework=row.optional_text("stack"),
    )
    ranks = _ranks(system, row.integer("chips"))
    return InferenceRow(load, _read_layout(row, shape, len(ranks.chips)), ranks)


def _read_layout(row: Row, shape: ModelShape, chips: int) -> ServingLayout:
    tp, pp, ep = (row.optional_integer(column) for column in ("tp", "pp", "ep"))
    given = ServingLayout(*(1 if count is None else count for count in (tp, pp, ep)))
    width = max(1, chips // given.pp)
    attention_tp = tp or width
    # With experts, tp may describe attention alone, and be less than a stage.
    fills = attention_tp == width or (shape.experts and width % attention_tp == 0)
    if chips % given.pp or not fills:
        raise InvalidInput(
            f"chips is {chips:,}, but tp × pp is {given.chips:,}. A row describes one replica."
        )
    if ep is None:  # Engines give each chip whole experts where they can.
        ep = math.gcd(width, shape.experts.count) if shape.experts else 1
    return ServingLayout(
        width, given.pp, ep, None if attention_tp == width else width // attention_tp
    )


@functools.lru_cache(maxsize=64)
def _ranks(system: System, chips: int) -> Ranks:
    placement = Placement(system, chips)
    return Ranks(placement.pool(), placement.group())


def _estimate(row: Row, context: Context) -> dict[str, Any]:
    (load, layout, ranks), fit = read_run(row, context), shipped_fit()
    estimate = estimate_with(fit, load, layout, ranks)
    notes = [serving_layout_problem(load, layout)]
    if load.framework and engine_key(load.framework) not in fit.engines:
        notes.append(f"the stack {load.framework!r:.40} was not measured, so a mean one is timed")
    if not estimate.memory.fits:
        notes.append("timed as if it fitted in memory")
    return {
        "system": ranks.pool.system.name,
        "chips": layout.chips,
        "model": load.shape.name,
        "output_tokens_per_s": estimate.output_tokens_per_s,
        "ttft_ms": estimate.ttft_ms,
        "tpot_ms": estimate.tpot_ms,
        "tpot_ms_low": estimate.tpot_ms_low,
        "tpot_ms_high": estimate.tpot_ms_high,
        "concurrency": estimate.concurrency,
        "max_concurrency": estimate.memory.max_concurrency,
        "fits": estimate.memory.fits,
        "attention_dp": estimate.memory.attention_dp,
        "compute_s": estimate.compute_s,
        "communication_s": estimate.communication_s,
        "bubble_s": estimate.bubble_s,
        "mfu": estimate.mfu,
        "basis": estimate.basis,
        "note": "; ".join(filter(None, notes)) or None,
    }


INFERENCE = TableKind(
    name="inference",
    required=("system", "chips", "model", "input_tokens", "output_tokens"),
    optional=("concurrency", "precision", "tp", "pp", "ep", "stack"),
    measured=("output_tokens_per_s", "ttft_ms", "tpot_ms"),
    estimate=_estimate,
    shown=("system", "model", "output_tokens_per_s", "ttft_ms", "tpot_ms"),
    aliases={"input_tokens": ("isl", "input_len"), "output_tokens": ("osl", "output_len")},
)
