"""The error of step times on published runs, with each model left out of the fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.harness import (
    Figure,
    Inputs,
    at_least,
    at_most,
    between,
    measured,
    shown,
    span,
)
from benchmarks.support.published import MEASUREMENTS
from myriad_hwsim import memory_per_chip
from myriad_hwsim.calibration import training
from myriad_hwsim.calibration.training_fit import Fitter, Measurement
from myriad_hwsim.training.constants import shipped_fit


def run(inputs: Inputs) -> Iterator[Figure]:
    runs = training.read_measurements(MEASUREMENTS / "training.csv")
    fitter = Fitter(runs)
    slopes = fitter.slopes(fitter.fit(np.ones(len(runs), dtype=bool)))
    models = training.groups_of([training.family(each.run.shape) for each in runs])
    chips = training.groups_of([each.ranks.pool.system.chip.architecture for each in runs])
    misses, on_new_chip = (training.held_out_misses(fitter, by, slopes) for by in (models, chips))
    moe = np.array([each.run.shape.experts is not None for each in runs])
    for kind, rows, most in (("dense", ~moe, 0.1), ("MoE", moe, 0.3)):
        held_out, new_chip, unfitted = (
            training.mean_error(runs, each, rows)
            for each in (misses, on_new_chip, fitter.misses(fitter.priors))
        )
        detail = f"chip left out {shown(new_chip, '%')}; with no fit {shown(unfitted, '%')}"
        yield measured(f"Mean error, {kind} models", held_out, "%", at_most(most), detail)
    inside = training.within_range(runs, misses, models, moe).mean()
    yield measured("Runs inside the 80% range", inside, "%", between(0.7, 0.9), f"of {len(runs)}")
    yield measured(
        "Runs judged to fit in memory", share_fitting(runs, lean=True), "%", at_least(0.95)
    )
    yield measured("The same by a job's stricter test", share_fitting(runs, lean=False), "%")
    regrets = [regret for *_, regret in training.sweep_regrets(runs, misses)]
    what = "The layout ranked first, over the best measured, in the worst `vtrain` sweep"
    yield measured(what, max(regrets), "%", at_most(0.05), span(regrets, "%"))
    ranges = shipped_fit().ranges
    for basis, key in (("`calibrated`", "dense"), ("`datasheet`", "datasheet")):
        detail = f"MoE {shown(ranges['moe'] * ranges[key] / ranges['dense'], '×')}"
        yield measured(
            f"The 80% range of a dense {basis} estimate", ranges[key], "×", detail=detail
        )


def share_fitting(runs: Sequence[Measurement], lean: bool) -> float:
    uses = (memory_per_chip(m.run, m.layout, m.ranks.pool.system, lean=lean) for m in runs)
    return sum(use.fits for use in uses) / len(runs)
