"""Refits the training estimator, and judges it on models that were left out of the fit."""

import dataclasses
import json
import math
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from myriad.files.tables import read_table
from myriad_hwsim.calibration.scoring import across_sources, markdown_table, percent
from myriad_hwsim.calibration.training_fit import Fitter, Floats, Mask, Measurement, row_weights
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.models import ModelShape
from myriad_hwsim.tables.estimating import at_line_of
from myriad_hwsim.tables.kind import Context
from myriad_hwsim.tables.training import TRAINING, read_run
from myriad_hwsim.training import memory_per_chip
from myriad_hwsim.training.constants import FIT_FILE, shipped_fit

_COVERAGE = 0.8
# Runs of one job that differ only in layout are a sweep when there are this many.
_SWEEP_LAYOUTS = 10


def read_measurements(path: Path) -> list[Measurement]:
    columns = (*TRAINING.required, "source", "step_s")
    table = read_table(path, (*columns, *TRAINING.optional))
    table.require(*columns)
    context, measurements = Context(load_catalog(), path), []
    for row in table:
        with at_line_of(row):
            run, layout, ranks, _ = read_run(row, context)
        source, step_s = row.text("source"), row.number("step_s")
        measurements.append(Measurement(source, run, layout, ranks, step_s))
    return measurements


def family(shape: ModelShape) -> Hashable:
    """Models with the same layers are left out together, whatever their vocabulary or name."""
    return shape.layers, shape.hidden, shape.heads, shape.mlp_width, shape.experts


def groups_of(keys: Sequence[Hashable]) -> list[Mask]:
    return [np.array([key == one for key in keys]) for one in dict.fromkeys(keys)]


def held_out_misses(fitter: Fitter, groups: list[Mask], slopes: Floats) -> Floats:
    """Each row's log error under constants fitted to the rows outside its group."""
    misses = np.zeros(len(groups[0]))
    for group in groups:
        misses[group] = fitter.misses(fitter.fit(~group, slopes))[group]
    return misses


def range_factor(misses: Floats, weights: Floats) -> float:
    factor = np.quantile(np.abs(misses), _COVERAGE, weights=weights, method="inverted_cdf")
    return round(math.exp(factor), 3)


def within_range(
    runs: Sequence[Measurement], misses: Floats, models: list[Mask], moe: Mask
) -> Mask:
    """Whether each row lies in a range that was drawn from the other models' errors alone."""
    held = np.zeros(len(misses), dtype=bool)
    for model in models:
        others = row_weights(runs, ~model & (moe == moe[model][0]))
        held[model] = np.exp(np.abs(misses[model])) <= range_factor(misses, others)
    return held


def mean_error(runs: Sequence[Measurement], misses: Floats, rows: Mask) -> float:
    errors = np.abs(np.expm1(misses))
    return across_sources((runs[row].source, errors[row]) for row in np.flatnonzero(rows).tolist())


def sweep_regrets(runs: Sequence[Measurement], misses: Floats) -> list[tuple[str, int, float]]:
    """For each sweep, how much slower than its best layout the one ranked first measured."""
    measured_s = np.array([run.step_s for run in runs])
    regrets = []
    for sweep in groups_of([(m.source, m.run, m.ranks.pool) for m in runs]):
        if sweep.sum() >= _SWEEP_LAYOUTS:
            first, times_s = runs[int(sweep.argmax())], measured_s[sweep]
            chosen_s = times_s[np.argmin(times_s * np.exp(misses[sweep]))]
            name = f"{first.source}: {first.run.shape.name} on {first.layout.chips} chips"
            regrets.append((name, int(sweep.sum()), chosen_s / times_s.min() - 1))
    return regrets


def refit(measurements: Path, write: bool) -> None:
    runs = read_measurements(measurements / "training.csv")
    fitter = Fitter(runs)
    fit = fitter.fit(np.ones(len(runs), dtype=bool))
    slopes = fitter.slopes(fit)
    models = groups_of([family(m.run.shape) for m in runs])
    architectures = groups_of([m.ranks.pool.system.chip.architecture for m in runs])
    misses = held_out_misses(fitter, models, slopes)
    unseen_chip = held_out_misses(fitter, architectures, slopes)
    moe = np.array([m.run.shape.experts is not None for m in runs])
    ranges = {
        "dense": range_factor(misses, row_weights(runs, ~moe)),
        "moe": range_factor(misses, row_weights(runs, moe)),
        "datasheet": range_factor(unseen_chip, _once_each(architectures, ~moe)),
    }
    comparisons = {
        "Fitted to all rows": fitter.misses(fit),
        "Priors, with no fit": fitter.misses(fitter.priors),
        "Chip architecture left out": unseen_chip,
    }
    print(f"Training: step time, with each of {len(models)} models left out of the fit\n")
    held = within_range(runs, misses, models, moe)
    print(_accuracy_table(runs, misses, held, moe, comparisons) + "\n")
    sweeps = [(name, rows, percent(regret)) for name, rows, regret in sweep_regrets(runs, misses)]
    print(markdown_table(["Sweep", "Layouts", "First choice over the best"], sweeps) + "\n")
    print("80% ranges, as factors:", ", ".join(f"{k} {v}" for k, v in ranges.items()) + "\n")
    if write:
        text = json.dumps(dataclasses.asdict(fitter.as_fit(fit, ranges)), indent=2)
        FIT_FILE.write_text(text + "\n", encoding="utf-8")
        shipped_fit.cache_clear()
        print(f"Wrote {FIT_FILE}")


def _once_each(groups: list[Mask], used: Mask) -> Floats:
    """Weights by which a new chip is one draw, however many runs it has."""
    return np.asarray(sum((rows & used) / max((rows & used).sum(), 1) for rows in groups))


def _accuracy_table(
    runs: Sequence[Measurement],
    misses: Floats,
    held: Mask,
    moe: Mask,
    comparisons: dict[str, Floats],
) -> str:
    fits = np.array(
        [memory_per_chip(m.run, m.layout, m.ranks.pool.system, lean=True).fits for m in runs]
    )

    def errors(misses: Floats, rows: Mask) -> list[str]:
        return [percent(mean_error(runs, misses, rows & kind)) for kind in (~moe, moe)]

    def line(name: str, rows: Mask) -> list[object]:
        shares = (percent(float(judged[rows].mean())) for judged in (held, fits))
        return [name, rows.sum(), *errors(misses, rows), *shares]

    every, sources = np.ones(len(runs), dtype=bool), np.array([m.source for m in runs])
    lines: list[Sequence[object]] = [
        *(line(source, sources == source) for source in sorted(set(sources))),
        line("Held out, all sources", every),
        ["Target", "", "10%", "30%", "70–90%", "95%"],
        *([name, len(runs), *errors(other, every), "", ""] for name, other in comparisons.items()),
    ]
    return markdown_table(["Source", "Runs", "Dense", "MoE", "In range", "Judged to fit"], lines)
