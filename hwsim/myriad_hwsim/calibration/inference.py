"""Refits the inference estimator, and judges it on models that were left out of the fit."""

import dataclasses
import json
import math
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import numpy as np

from myriad.errors import InvalidInput
from myriad.files.tables import read_table
from myriad_hwsim.calibration.inference_fit import Measurement, fit_constants
from myriad_hwsim.calibration.scoring import across_sources, markdown_table, percent
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.inference.constants import FIT_FILE, Fit, shipped_fit
from myriad_hwsim.tables.estimating import at_line_of
from myriad_hwsim.tables.inference import INFERENCE, read_run
from myriad_hwsim.tables.kind import Context

TARGET = 0.2
_COVERAGE = 0.8
_HEADINGS = {"output_tokens_per_s": "Throughput", "tpot_ms": "Time per token", "ttft_ms": "TTFT"}

# Each measurement with its results as predicted ÷ measured.
Ratios = list[tuple[Measurement, dict[str, float]]]


def read_measurements(path: Path) -> list[Measurement]:
    table = read_table(path, ("source", *INFERENCE.columns))
    table.require("source", *INFERENCE.required)
    context, measurements = Context(load_catalog(), path), []
    for row in table:
        given = {name: row.optional_number(name) or 0 for name in INFERENCE.measured}
        if results := {name: value for name, value in given.items() if value > 0}:
            with at_line_of(row):
                measurements.append(
                    Measurement(row.text("source"), read_run(row, context), results)
                )
    if len({row.run.load.shape for row in measurements}) < 2:
        raise InvalidInput(f"{path}: leaving a model out needs results for at least two.")
    return measurements


def ratios_under(fit: Fit, measurements: Sequence[Measurement]) -> Ratios:
    return [(row, row.ratios(fit)) for row in measurements]


def held_out(measurements: Sequence[Measurement], key: Callable[[Measurement], Hashable]) -> Ratios:
    """Every row, under constants fitted only to rows with another key."""
    ratios = []
    for left_out in dict.fromkeys(map(key, measurements)):
        fit = fit_constants([row for row in measurements if key(row) != left_out])
        ratios += ratios_under(fit, [row for row in measurements if key(row) == left_out])
    return ratios


def mean_error(ratios: Ratios, result: str) -> float:
    """Within each source, then across sources."""
    return across_sources((row.source, abs(of[result] - 1)) for row, of in ratios if result in of)


def range_factor(ratios: Ratios) -> float:
    """Throughput counts too: at a given concurrency it is the inverse of the time per token."""
    logs = [math.log(ratio) for _, of in ratios for name, ratio in of.items() if name != "ttft_ms"]
    return math.exp(np.quantile(np.abs(logs), _COVERAGE)) if logs else Fit().range_factor


def refit(measurements: Path, write: bool) -> None:
    rows = read_measurements(measurements / "inference.csv")
    ratios = held_out(rows, lambda row: row.run.load.shape)
    fit = dataclasses.replace(fit_constants(rows), range_factor=range_factor(ratios))

    def line(name: str, ratios: Ratios) -> list[object]:
        return [name, len(ratios), *(percent(mean_error(ratios, result)) for result in _HEADINGS)]

    def lines_by(key: Callable[[Measurement], str]) -> list[list[object]]:
        names = sorted(set(map(key, rows)))
        return [line(name, [pair for pair in ratios if key(pair[0]) == name]) for name in names]

    table: list[list[object]] = [
        *lines_by(lambda row: row.source),
        line("Held out, across sources", ratios),
        ["Target", "", percent(TARGET), percent(TARGET), percent(math.nan)],
        *lines_by(lambda row: f"Held out: {row.run.load.shape.name}"),
        line("Each architecture held out", held_out(rows, lambda row: row.groups[1])),
        line("Each source held out", held_out(rows, lambda row: row.source)),
        line("Fitted to all rows", ratios_under(fit, rows)),
        line("Priors, with no fit", ratios_under(Fit(), rows)),
    ]
    print("Inference: mean error against measurements, with each model left out of the fit\n")
    print(markdown_table(["Source", "Rows", *_HEADINGS.values()], table))
    print(f"\n80% of held-out results lie within a factor of {fit.range_factor:.2f}.\n")
    if write:
        rounded = json.loads(
            json.dumps(dataclasses.asdict(fit)),
            parse_float=lambda text: float(f"{float(text):.4g}"),
        )
        FIT_FILE.write_text(json.dumps(rounded, indent=2) + "\n", encoding="utf-8")
        shipped_fit.cache_clear()
        print(f"Wrote {FIT_FILE}")
