"""Tables of inference runs with prefill and decode on different workers."""

from typing import Any, NamedTuple

from myriad.errors import InvalidInput
from myriad.files.tables import Row
from myriad_hwsim.arguments import require_choice
from myriad_hwsim.catalog import System
from myriad_hwsim.inference import ServingLoad, Stage, estimate_disaggregated
from myriad_hwsim.inference.constants import Fit, shipped_fit
from myriad_hwsim.inference.disaggregation import most_decoding, per_token, prompts_per_s
from myriad_hwsim.inference.estimate import decode_workers, prefill_workers, serving_basis
from myriad_hwsim.tables.inference import (
    LENGTH_ALIASES,
    LOAD_COLUMNS,
    TIMES,
    estimate_fields,
    first_ranks,
    note_on,
    read_layout,
    read_load,
)
from myriad_hwsim.tables.kind import Context, TableKind
from myriad_hwsim.topology import MAX_CHIPS

_ROLES = ("prefill", "decode")
_RESULTS = (*TIMES, "input_tokens_per_s")
STAGE_COLUMNS = tuple(
    f"{role}_{name}" for role in _ROLES for name in ("workers", "chips", "tp", "dp", "pp", "ep")
)


class DisaggregatedRow(NamedTuple):
    """A run of one phase has only that stage."""

    load: ServingLoad
    system: System
    prefill: Stage | None
    decode: Stage | None

    @property
    def stages(self) -> list[Stage]:
        return [stage for stage in (self.prefill, self.decode) if stage]

    def results(self, fit: Fit) -> dict[str, Any]:
        load, _, prefill, decode = self
        if prefill and decode:
            estimate = estimate_disaggregated(load, prefill, decode, fit)
            requests_per_s = estimate.output_tokens_per_s / load.output_tokens
            return estimate_fields(estimate) | {
                "input_tokens_per_s": requests_per_s * load.input_tokens,
                "kv_transfer_ms": estimate.kv_transfer_ms,
                "fits": estimate.memory.fits and prefill_workers(load, prefill, fit).memory.fits,
            }
        if prefill:
            workers = prefill_workers(load, prefill, fit)
            found = {"input_tokens_per_s": prompts_per_s(workers) * load.input_tokens}
        else:
            workers = decode_workers(load, self.stages[0], fit)
            requests = load.concurrency or most_decoding(workers)
            tpot_s = per_token(workers, requests).total_s
            found = {"tpot_ms": 1e3 * tpot_s, "output_tokens_per_s": requests / tpot_s}
        facts = {"fits": workers.memory.fits, "basis": serving_basis(fit, self.system)}
        return {**dict.fromkeys(_RESULTS), **found, **facts}


def read_disaggregated_run(row: Row, context: Context) -> DisaggregatedRow:
    system, load = context.catalog[row.text("system")], read_load(row, context)
    phase = (row.optional_text("phase") or "both").lower()
    require_choice("phase", phase, ("both", *_ROLES))
    prefill, decode = (
        _read_stage(row, role, load, system) if phase in (role, "both") else None for role in _ROLES
    )
    run = DisaggregatedRow(load, system, prefill, decode)
    used = sum(stage.replicas * stage.layout.chips for stage in run.stages)
    if (chips := row.optional_integer("chips")) not in (None, used):
        raise InvalidInput(f"chips is {chips:,}, but the workers have {used:,} in all.")
    return run


def _read_stage(row: Row, role: str, load: ServingLoad, system: System) -> Stage:
    if (chips := row.optional_integer(f"{role}_chips")) is None:
        raise InvalidInput(
            f"{role}_chips is missing. A run of one phase names it in the column phase, and runs "
            "with prefill and decode together go in a table without these columns."
        )
    replicas, chips = row.optional_integer(f"{role}_workers"), len(first_ranks(system, chips).chips)
    layout = read_layout(row, load.shape, chips, f"{role}_")
    if replicas is not None and not 1 <= replicas <= MAX_CHIPS:
        raise InvalidInput(f"{role}_workers is {replicas:,}, but must be from 1 to {MAX_CHIPS:,}.")
    return Stage((replicas or 1) * chips // layout.chips, layout, first_ranks(system, layout.chips))


def _estimate(row: Row, context: Context) -> dict[str, Any]:
    run = read_disaggregated_run(row, context)
    results = run.results(shipped_fit())
    return {
        "system": run.system.name,
        "chips": sum(stage.replicas * stage.layout.chips for stage in run.stages),
        "model": run.load.shape.name,
        **results,
        "note": note_on(run.load, results["fits"], *(stage.layout for stage in run.stages)),
    }


DISAGGREGATED = TableKind(
    name="disaggregated inference",
    required=("system", "model", "input_tokens", "output_tokens"),
    optional=("chips", "phase", *LOAD_COLUMNS, *STAGE_COLUMNS),
    measured=_RESULTS,
    estimate=_estimate,
    shown=("system", "model", *TIMES),
    aliases=LENGTH_ALIASES,
)
