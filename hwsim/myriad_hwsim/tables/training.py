"""Tables of training runs, each with its layout."""

import functools
import re
from dataclasses import replace
from typing import Any, NamedTuple

from myriad.errors import InvalidInput, suggest
from myriad.files.tables import Row
from myriad_hwsim.arguments import LARGEST_COUNT
from myriad_hwsim.catalog import System
from myriad_hwsim.tables.collectives import Placement
from myriad_hwsim.tables.kind import Context, TableKind
from myriad_hwsim.tables.shapes import shape_named
from myriad_hwsim.training import (
    RECOMPUTES,
    SHARDINGS,
    Layout,
    Ranks,
    TrainingRun,
    estimate_step,
    frameworks,
    layout_problem,
    memory_per_chip,
    supports_precision,
)
from myriad_hwsim.training.frameworks import stand_in_framework, usual_framework
from myriad_hwsim.training.layout import grouping_problem
from myriad_hwsim.training.run import DISPATCHERS, PRECISIONS

_METHODS = {
    **dict.fromkeys(("pretrain", "pretraining", "train"), "pretrain"),
    **dict.fromkeys(("sft", "full", "finetune", "finetuning"), "full"),
    "lora": "lora",
}
_SHARDINGS = {
    **{name: name for name in SHARDINGS},
    "ddp": "none",
    "zero3": "fsdp",
}
_DISPATCHERS = {
    **{name: name for name in DISPATCHERS},
    **dict.fromkeys(("hybridep", "flex"), "deepep"),
}
# Published tables give the experts' settings as clauses of a note. Only a whole clause counts, so
# that "no DeepEP" sets nothing.
_NOTED_SETTINGS = (
    (r"expert tensor parallel(?:ism)? ([1-9]\d{0,3})", "etp", r"\1"),
    (r"deepep|hybridep", "dispatcher", "deepep"),
    (r"plain all-to-all", "dispatcher", "alltoall"),
    (r"all-to-all overlapped", "overlap_dispatch", "true"),
    (r"real routing(?:, dropless)?", "balanced_experts", "false"),
    (r"(?:full sequences, )?not packed", "packed", "false"),
)


class TrainingRow(NamedTuple):
    run: TrainingRun
    layout: Layout
    ranks: Ranks
    notes: list[str]  # what was assumed in place of something that cannot be modelled


def read_run(row: Row, context: Context) -> TrainingRow:
    system = context.catalog[row.text("system")]
    chips = _count(row, "chips")
    ranks = _ranks(system, chips, row.optional_number("nic_gbps_per_chip") or None)
    row = _with_noted_settings(row)
    stack, notes = _read_stack(row, system)
    dispatcher = row.optional_text("dispatcher") and _choice(row, "dispatcher", _DISPATCHERS, "")
    run = TrainingRun(
        shape_named(row.text("model"), context),
        _count(row, "seq_len"),
        _count(row, "global_batch"),
        precision=_choice(row, "precision", {name: name for name in PRECISIONS}, "bf16"),
        method=_choice(row, "task", _METHODS, "pretrain"),
        lora_rank=_count(row, "lora_rank", 16),
        packed=row.optional_flag("packed") is not False,
        framework=stack,
        released=release_year(row.optional_text("framework") or ""),
        dispatcher=dispatcher or None,
        overlaps_dispatch=row.optional_flag("overlap_dispatch") is True,
        balanced_experts=row.optional_flag("balanced_experts") is not False,
    )
    if not supports_precision(system, run.precision):
        notes.append(f"{system.name} has no {run.precision} arithmetic: timed as bf16.")
        run = replace(run, precision="bf16")
    layout = _read_layout(row, chips)
    # Other frameworks pad or split what Megatron would refuse, so most problems are only noted.
    if problem := grouping_problem(run, layout):
        raise InvalidInput(problem)
    if problem := layout_problem(run, layout):
        notes.append(problem)
    return TrainingRow(run, layout, ranks, notes)


def _read_stack(row: Row, system: System) -> tuple[str | None, list[str]]:
    """A job file calls the stack `framework`, so without a `stack` that column may name it too."""
    if stack := (row.optional_text("stack") or "").lower():
        if stack in frameworks():
            return stack, []
        stand_in = stand_in_framework(system.stack).name
        return stand_in, [f"Unknown stack {stack!r:.40}: timed as {stand_in}."]
    if not (release := (row.optional_text("framework") or "").lower()):
        return None, []
    if (named := release.split()[0]) in frameworks():
        return named, []
    usual = usual_framework(system.stack).name
    return None, [f"The framework {release!r:.40} names no stack: timed as {usual}."]


def _with_noted_settings(row: Row) -> Row:
    for clause in (row.optional_text("notes") or "").lower().split(";"):
        words = " ".join(clause.split()).rstrip(".")
        for pattern, column, value in _NOTED_SETTINGS:
            if (found := re.fullmatch(pattern, words)) and not row.optional_text(column):
                row = row.with_text(column, found.expand(value))
    return row


def release_year(text: str) -> float | None:
    """The middle of the month, year or years that a release names: 25.04, 2025-04 or 2025-26."""
    if dated := re.search(r"(?<![\w.])(?:20(\d\d)[-./]|(?:20)?(2\d)\.)(0[1-9]|1[0-2])(?!\d)", text):
        return 2000 + int(dated[1] or dated[2]) + (int(dated[3]) - 0.5) / 12
    if years := re.search(r"(?<![\w.])20([123]\d)(?:[-–](?:20)?([123]\d))?(?!\w)", text):
        return 2000 + (int(years[1]) + int(years[2] or years[1]) + 1) / 2
    return None


def _read_layout(row: Row, chips: int) -> Layout:
    tp, pp, cp, ep, vp, micro_batch = (
        _count(row, column, 1) for column in ("tp", "pp", "cp", "ep", "vp", "micro_batch")
    )
    layout = Layout(
        tp=tp,
        pp=pp,
        dp=_count(row, "dp", max(1, chips // (tp * pp * cp))),
        cp=cp,
        ep=ep,
        vp=vp if pp > 1 else 1,
        micro_batch=micro_batch,
        sharding=_choice(row, "sharding", _SHARDINGS, "zero1"),
        recompute=_choice(row, "recompute", {name: name for name in RECOMPUTES}, "none"),
        sequence_parallel=row.optional_flag("sequence_parallel") is not False,
        flash_attention=row.optional_flag("flash_attention") is not False,
        etp=_count(row, "etp") if row.optional_text("etp") else None,
    )
    if layout.chips != chips:
        raise InvalidInput(f"chips is {chips:,}, but tp × pp × dp × cp is {layout.chips:,}.")
    return layout


def _count(row: Row, column: str, default: int | None = None) -> int:
    count = row.optional_integer(column)
    if count is None:
        count = default or row.integer(column)
    if not 1 <= count <= LARGEST_COUNT:
        raise row.error(f"must be from 1 to {LARGEST_COUNT:,}, not {count:.6g}.", column)
    return count


def _choice(row: Row, column: str, meanings: dict[str, str], default: str) -> str:
    text = re.sub(r"[\s_-]", "", (row.optional_text(column) or default).lower())
    if text not in meanings:
        raise row.error(f"{text!r:.40} is not known. {suggest(text, meanings)}", column)
    return meanings[text]


@functools.lru_cache(maxsize=64)
def _ranks(system: System, chips: int, nic_gbps_per_chip: float | None) -> Ranks:
    """An idle cluster, used as operators use one: 256 chips of NVL72 racks are 4 × 64."""
    fewest = -(-chips // system.chips_per_domain)
    tray = system.chips_per_tray
    even = (n for n in range(fewest, fewest + fewest // 4 + 1) if chips % (n * tray) == 0)
    domains = next(even, None)
    placement = Placement(system, chips, chips // domains if domains else None, nic_gbps_per_chip)
    return Ranks(placement.pool(), placement.group())


def _estimate(row: Row, context: Context) -> dict[str, Any]:
    run, layout, ranks, notes = read_run(row, context)
    estimate, system = estimate_step(run, layout, ranks), ranks.pool.system
    lean = memory_per_chip(run, layout, system, lean=True)
    return {
        "system": system.name,
        "chips": layout.chips,
        "model": run.shape.name,
        "step_s": estimate.step_s,
        "step_s_low": estimate.step_s_low,
        "step_s_high": estimate.step_s_high,
        "fits": lean.fits,
        "fits_with_defaults": estimate.memory.fits,
        "memory_bytes": lean.total_bytes,
        "capacity_bytes": lean.capacity_bytes,
        "compute_s": estimate.compute_s,
        "communication_s": estimate.communication_s,
        "bubble_s": estimate.bubble_s,
        "tokens_per_s": estimate.tokens_per_s,
        "mfu": estimate.mfu,
        "basis": estimate.basis,
        "basis_reason": estimate.basis_reason,
        "note": " ".join(notes) or None,
    }


TRAINING = TableKind(
    name="training",
    required=("system", "chips", "model", "seq_len", "global_batch"),
    optional=(
        *("nic_gbps_per_chip", "task", "precision", "lora_rank", "packed", "stack"),
        *("micro_batch", "tp", "pp", "dp", "cp", "ep", "vp"),
        *("sharding", "recompute", "sequence_parallel", "flash_attention"),
        *("framework", "etp", "dispatcher", "overlap_dispatch", "balanced_experts", "notes"),
    ),
    measured=("step_s",),
    estimate=_estimate,
    shown=("system", "chips", "model", "fits", "step_s"),
    aliases={
        "seq_len": ("sequence_length", "seq_length"),
        "global_batch": ("global_batch_size", "gbs"),
        "micro_batch": ("micro_batch_size", "mbs"),
        "etp": ("expert_tp", "expert_tensor_parallel", "expert_tensor_parallel_size"),
        "step_s": ("step_time", "step_time_s", "step_seconds"),
    },
)
