"""Refits the inference estimator, and judges it on models that were left out of the fit."""

import dataclasses
import json
import math
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import numpy as np

from myriad.errors import InvalidInput
from myriad.files.tables import Row, read_table
from myriad_hwsim.calibration.inference_fit import Measurement, fit_constants
from myriad_hwsim.calibration.scoring import across_sources, markdown_table, percent
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.inference.constants import FIT_FILE, Fit, shipped_fit
from myriad_hwsim.tables.disaggregated import (
    DISAGGREGATED,
    DisaggregatedRow,
    read_disaggregated_run,
)
from myriad_hwsim.tables.estimating import at_line_of
from myriad_hwsim.tables.inference import INFERENCE, InferenceRow, read_run
from myriad_hwsim.tables.kind import Context, TableKind

_TABLES: dict[str, tuple[TableKind, Callable[[Row, Context], InferenceRow | DisaggregatedRow]]] = {
    "inference.csv": (INFERENCE, read_run),
    "disaggregated.csv": (DISAGGREGATED, read_disaggregated_run),
}
_COVERAGE = 0.8
_HEADINGS = {"output_tokens_per_s": "Throughput", "tpot_ms": "Time per token", "ttft_ms": "TTFT"}

# Each measurement with its results as predicted ÷ measured.
Ratios = list[tuple[Measurement, dict[str, float]]]


def read_measurements(folder: Path) -> list[Measurement]:
    measurements, catalog = [], load_catalog()
    for name, (kind, read) in _TABLES.items():
        table = read_table(folder / name, ("source", *kind.columns))
        table.require("source", *kind.required)
        context = Context(catalog, folder / name)
        for row in table:
            given = {column: row.optional_number(column) or 0 for column in kind.measured}
            if results := {column: value for column, value in given.items() if value > 0}:
                with at_line_of(row):
                    run = read(row, context)
                measurements.append(Measurement(row.text("source"), run, results))
    if len(set(map(model_of, measurements))) < 2:
        raise InvalidInput(f"{folder}: leaving a model out needs serving results for at least two.")
    return measurements


def model_of(row: Measurement) -> Hashable:
    return row.run.load.shape


def ratios_under(fit: Fit, measurements: Sequence[Measurement]) -> Ratios:
    return [(row, row.ratios(fit)) for row in measurements]


def held_out(
    measurements: Sequence[Measurement], key: Callable[[Measurement], Hashable] = model_of
) -> Ratios:
    """Every row, under constants fitted only to rows with another key."""
    ratios = []
    for left_out in dict.fromkeys(map(key, measurements)):
        fit = fit_constants([row for row in measurements if key(row) != left_out])
        ratios += ratios_under(fit, [row for row in measurements if key(row) == left_out])
    return ratios


def apart(ratios: Ratios, is_disaggregated: bool = True) -> Ratios:
    return [pair for pair in ratios if pair[0].is_disaggregated == is_disaggregated]


def errors_in(ratios: Ratios, result: str) -> list[tuple[str, float]]:
    return [(row.source, abs(of[result] - 1)) for row, of in ratios if result in of]


def mean_error(ratios: Ratios, result: str) -> float:
    """Within each source, then across sources."""
    return across_sources(errors_in(ratios, result))


def range_factor(ratios: Ratios) -> float:
    """Throughput counts too: at a given concurrency it is the inverse of the time per token."""
    logs = [math.log(ratio) for _, of in ratios for name, ratio in of.items() if name != "ttft_ms"]
    return math.exp(np.quantile(np.abs(logs), _COVERAGE)) if logs else Fit().range_factor


def refit(measurements: Path, write: bool) -> None:
    rows = read_measurements(measurements)
    ratios = held_out(rows)
    fit = dataclasses.replace(fit_constants(rows), range_factor=range_factor(ratios))
    together = apart(ratios, False)

    def line(name: str, ratios: Ratios) -> list[object]:
        return [name, len(ratios), *(percent(mean_error(ratios, result)) for result in _HEADINGS)]

    def lines_by(ratios: Ratios, key: Callable[[Measurement], str]) -> list[list[object]]:
        names = sorted({key(row) for row, _ in ratios})
        return [line(name, [pair for pair in ratios if key(pair[0]) == name]) for name in names]

    table: list[list[object]] = [
        *lines_by(together, lambda row: row.source),
        line("Across sources", together),
        *lines_by(apart(ratios), lambda row: f"Disaggregated: {row.source}"),
        line("Disaggregated, across sources", apart(ratios)),
        *lines_by(together, lambda row: f"Model: {row.run.load.shape.name}"),
        line("Fitted to all rows", apart(ratios_under(fit, rows), False)),
        line("Priors, with no fit", apart(ratios_under(Fit(), rows), False)),
    ]
    print("Inference: mean error against measurements, with each model left out of the fit\n")
    print(markdown_table(["Source", "Rows", *_HEADINGS.values()], table))
    print(f"\n80% of held-out results lie within a factor of {fit.range_factor:.2f}.\n")
    if write:
        fields = {name: value for name, value in vars(fit).items() if not name.startswith("_")}
        rounded = json.loads(
            json.dumps(fields), parse_float=lambda text: float(f"{float(text):.4g}")
        )
        FIT_FILE.write_text(json.dumps(rounded, indent=2) + "\n", encoding="utf-8")
        shipped_fit.cache_clear()
        print(f"Wrote {FIT_FILE}")
