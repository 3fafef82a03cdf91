"""Refits the training estimator, and judges it on models that were left out of the fit."""

import dataclasses
import json
import math
from collections.abc import Hashable, Sequence
from functools import cached_property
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
from myriad_hwsim.training import framework_of
from myriad_hwsim.training.constants import FIT_FILE, Fit, shipped_fit
from myriad_hwsim.training.likeness import spans, traits, unlike

_COVERAGE = 0.8
# Few runs lie far from all others, so each weaker basis is held to a range that is at least this
# much wider than the one before, as a logarithm.
_LEAST_WIDENING = 1.25
# Runs of one job that differ only in layout are a sweep when there are this many.
_SWEEP_LAYOUTS = 10
_ERROR_QUANTILES = 40


def read_measurements(path: Path, without: Sequence[str] = ()) -> list[Measurement]:
    """The table's runs, as if it lacked the columns in `without`."""
    columns = (*TRAINING.required, "source", "step_s")
    table = read_table(path, (*columns, *TRAINING.optional))
    table.require(*columns)
    context, measurements = Context(load_catalog(), path), []
    for row in table:
        with at_line_of(row):
            run, layout, ranks, _ = read_run(row.without(without), context)
        source, step_s = row.text("source"), row.number("step_s")
        measurements.append(Measurement(source, run, layout, ranks, step_s))
    return measurements


def family(shape: ModelShape) -> Hashable:
    """Models with the same layers are left out together, whatever their vocabulary or name."""
    return shape.layers, shape.hidden, shape.heads, shape.mlp_width, shape.experts


def groups_of(keys: Sequence[Hashable]) -> list[Mask]:
    return [np.array([key == one for key in keys]) for one in dict.fromkeys(keys)]


class Validation:
    """Predicts every run from fits that never saw it. A miss is log(predicted ÷ measured)."""

    def __init__(self, runs: Sequence[Measurement]) -> None:
        self.runs, self.fitter = runs, Fitter(runs)
        self.every = np.ones(len(runs), dtype=bool)
        self.moe = np.array([m.run.shape.experts is not None for m in runs])
        self.sources = np.array([m.source for m in runs])
        self.stacks = np.array([framework_of(m.run, m.ranks.pool.system).name for m in runs])
        self.models = groups_of([family(m.run.shape) for m in runs])
        self._chips = groups_of([m.ranks.pool.system.chip.architecture for m in runs])
        self._traits = [traits(m.run, m.layout, m.ranks.pool) for m in runs]
        self.full_fit = self.fitter.fit(self.every)
        self._model_fits = [self.fitter.fit(~model) for model in self.models]
        self.misses = self.misses_as_read(runs)

    def misses_as_read(self, runs: Sequence[Measurement]) -> Floats:
        """With each model left out, for the same runs read otherwise, such as with less stated."""
        fitter, misses = Fitter(runs), np.zeros(len(runs))
        for model, fit in zip(self.models, self._model_fits, strict=True):
            misses[model] = fitter.misses(fit, model)
        return misses

    def misses_leaving_out(self, groups: list[Mask]) -> Floats:
        misses = np.zeros(len(self.runs))
        for group in groups:
            misses[group] = self.fitter.misses(self.fitter.fit(~group), group)
        return misses

    @cached_property
    def new_source_misses(self) -> Floats:
        return self.misses_leaving_out(groups_of(self.sources.tolist()))

    @cached_property
    def new_chip_misses(self) -> Floats:
        return self.misses_leaving_out(self._chips)

    @cached_property
    def extrapolated(self) -> Mask:
        """Whether each run is unlike all runs of the other models."""
        found = np.zeros(len(self.runs), dtype=bool)
        for model in self.models:
            others = spans(self._traits[row] for row in np.flatnonzero(~model))
            found[model] = [
                bool(unlike(self._traits[row], others)) for row in np.flatnonzero(model)
            ]
        return found

    def ranges(self, rows: Mask) -> dict[str, float]:
        """For each basis, the factor that holds 80% of these rows when they are predicted so."""
        like, weights = rows & ~self.extrapolated, row_weights(self.runs, rows)
        calibrated = _quantile(self.misses, row_weights(self.runs, like))
        extrapolated = max(_quantile(self.new_source_misses, weights), calibrated * _LEAST_WIDENING)
        # A new chip is one draw, however many runs it has.
        draws = np.sum([(it & rows) / max((it & rows).sum(), 1) for it in self._chips], axis=0)
        datasheet = max(_quantile(self.new_chip_misses, draws), extrapolated * _LEAST_WIDENING)
        logs = {"calibrated": calibrated, "extrapolated": extrapolated, "datasheet": datasheet}
        return {basis: round(math.exp(log), 3) for basis, log in logs.items()}

    def within_range(self, misses: Floats) -> Mask:
        """Whether each miss lies in a range that was drawn from the other models' errors alone."""
        held = np.zeros(len(misses), dtype=bool)
        for model in self.models:
            ranges = self.ranges(~model & (self.moe == self.moe[model][0]))
            factors = np.where(self.extrapolated, ranges["extrapolated"], ranges["calibrated"])
            held[model] = (np.exp(np.abs(misses)) <= factors)[model]
        return held

    def mean(self, values: Floats | Mask, rows: Mask) -> float:
        """Within each source, then across them."""
        pairs = zip(self.sources[rows].tolist(), values[rows].tolist(), strict=True)
        return across_sources(pairs)

    def error(self, misses: Floats, rows: Mask) -> float:
        return self.mean(np.abs(np.expm1(misses)), rows)

    def as_fit(self) -> Fit:
        ranges = {"dense": self.ranges(~self.moe), "moe": self.ranges(self.moe)}
        fit = self.fitter.as_fit(self.full_fit)
        errors = left_out_errors(self.runs, self.misses)
        return dataclasses.replace(fit, ranges=ranges, errors=errors, measured=spans(self._traits))


def left_out_errors(
    runs: Sequence[Measurement], misses: Floats
) -> dict[str, dict[str, list[float]]]:
    """Quantiles of the part of an error that one model's runs on one system share, and of the
    part that is each run's own. They are scaled so that the two add up to the whole variance.
    """
    pairs = groups_of([(family(m.run.shape), m.ranks.pool.system.name) for m in runs])
    means, sizes = np.zeros(len(runs)), np.zeros(len(runs))
    for pair in pairs:
        means[pair], sizes[pair] = -misses[pair].mean(), pair.sum()
    # A run's distance from the mean of a few, of which it is one, understates its own part.
    own = (-misses - means) * np.sqrt(sizes / np.maximum(sizes - 1, 1))
    moe, found = np.array([m.run.shape.experts is not None for m in runs]), {}
    for kind, rows in (("dense", ~moe), ("moe", moe)):
        weights, own_weights = row_weights(runs, rows), row_weights(runs, rows & (sizes > 1))
        if own_weights.any() and (of_means := _variance(means, weights)):
            # Each mean still holds some of its runs' own parts.
            left = max(_variance(misses, weights) - _variance(own, own_weights), 0.0)
            centre = np.average(means, weights=weights)
            shared = centre + (means - centre) * math.sqrt(left / of_means)
            found[kind] = {
                "shared": _quantiles(shared, weights),
                "own": _quantiles(own, own_weights),
            }
    return found


def _variance(values: Floats, weights: Floats) -> float:
    return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights))


def _quantiles(values: Floats, weights: Floats) -> list[float]:
    levels = (np.arange(_ERROR_QUANTILES) + 0.5) / _ERROR_QUANTILES
    found = np.quantile(values, levels, weights=weights, method="inverted_cdf")
    return [round(float(value), 4) for value in found]


def _quantile(misses: Floats, weights: Floats) -> float:
    return float(np.quantile(np.abs(misses), _COVERAGE, weights=weights, method="inverted_cdf"))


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
    validation = Validation(read_measurements(measurements / "training.csv"))
    fit = validation.as_fit()
    print(f"Training: step time, with each of {len(validation.models)} models left out\n")
    print(_accuracy_table(validation) + "\n")
    regrets = sweep_regrets(validation.runs, validation.misses)
    sweeps = [(name, rows, percent(regret)) for name, rows, regret in regrets]
    print(markdown_table(["Sweep", "Layouts", "First choice over the best"], sweeps) + "\n")
    ranges = [(kind, *factors.values()) for kind, factors in fit.ranges.items()]
    print(markdown_table(["80% range", *fit.ranges["dense"]], ranges) + "\n")
    if write:
        FIT_FILE.write_text(json.dumps(dataclasses.asdict(fit), indent=2) + "\n", encoding="utf-8")
        shipped_fit.cache_clear()
        print(f"Wrote {FIT_FILE}")


def _accuracy_table(it: Validation) -> str:
    held, kinds = it.within_range(it.misses), (~it.moe, it.moe)

    def errors(name: str, misses: Floats, rows: Mask) -> list[object]:
        return [name, rows.sum(), *(percent(it.error(misses, rows & kind)) for kind in kinds)]

    def line(name: str, rows: Mask) -> list[object]:
        shares = (percent(it.mean(held, rows & kind)) for kind in kinds)
        return [*errors(name, it.misses, rows), *shares]

    comparisons = {
        "Fitted to all rows": it.fitter.misses(it.full_fit),
        "Priors, with no fit": it.fitter.misses(it.fitter.priors),
        "Source left out": it.new_source_misses,
        "Chip architecture left out": it.new_chip_misses,
    }
    lines = [
        *(line(source, it.sources == source) for source in sorted(set(it.sources))),
        *(line(f"Stack {stack}", it.stacks == stack) for stack in sorted(set(it.stacks))),
        line("Calibrated", ~it.extrapolated),
        line("Extrapolated", it.extrapolated),
        line("All sources", it.every),
        *([*errors(name, misses, it.every), "", ""] for name, misses in comparisons.items()),
    ]
    return markdown_table(["", "Runs", "Dense", "MoE", "Dense in range", "MoE in range"], lines)
