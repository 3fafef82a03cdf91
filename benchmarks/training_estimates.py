"""The error of step times on published runs, with each model left out of the fit."""

from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs, at_most, between, measured, shown, span
from benchmarks.support.published import MEASUREMENTS
from myriad_hwsim import memory_per_chip
from myriad_hwsim.calibration.training import Validation, read_measurements, sweep_regrets

_ENOUGH_RUNS = 5


def run(inputs: Inputs) -> Iterator[Figure]:
    it = Validation(read_measurements(MEASUREMENTS / "training.csv"))
    # A job file says no more than this of the software.
    plain = it.misses_as_read(
        read_measurements(MEASUREMENTS / "training.csv", ("framework", "notes"))
    )
    others = {
        "source left out": it.new_source_misses,
        "chip left out": it.new_chip_misses,
        "no fit": it.fitter.misses(it.fitter.priors),
    }
    inside, plain_inside = it.within_range(it.misses), it.within_range(plain)
    for kind, rows, most in (("dense", ~it.moe, 0.07), ("MoE", it.moe, 0.2)):
        detail = "; ".join(f"{k} {shown(it.error(each, rows), '%')}" for k, each in others.items())
        error, what = it.error(it.misses, rows), f"Mean error, {kind} models"
        yield measured(what, error, "%", at_most(most), detail)
        detail = f"{shown(it.mean(plain_inside, rows), '%')} inside the range"
        yield measured(
            f"{what}, with no release or notes", it.error(plain, rows), "%", None, detail
        )
        detail = f"{shown(inside[rows].mean(), '%')} of {rows.sum()} runs, not by source"
        what = f"Inside the 80% range, {kind} models"
        yield measured(what, it.mean(inside, rows), "%", between(0.7, 0.9), detail)
        calibrated, *wider = it.ranges(rows).items()
        detail = "; ".join(f"`{basis}` {shown(factor, '×')}" for basis, factor in wider)
        yield measured(f"The `calibrated` range, {kind} models", calibrated[1], "×", None, detail)
    for stack in sorted(set(it.stacks[it.moe])):
        if (rows := it.moe & (it.stacks == stack)).sum() >= _ENOUGH_RUNS:
            detail = (
                f"{rows.sum()} runs; {shown(it.error(plain, rows), '%')} with no release or notes"
            )
            what = f"Mean error, MoE under `{stack}`"
            yield measured(what, it.error(it.misses, rows), "%", at_most(0.2), detail)
    regrets = [regret for *_, regret in sweep_regrets(it.runs, it.misses)]
    what = "The layout ranked first, over the best measured, in the worst `vtrain` sweep"
    yield measured(what, max(regrets), "%", at_most(0.05), span(regrets, "%"))
    tests = (True, "as tuned runs", at_most(0.05)), (False, "by a job's stricter test", None)
    for lean, test, target in tests:
        uses = [memory_per_chip(m.run, m.layout, m.ranks.pool.system, lean=lean) for m in it.runs]
        refused = sum(not use.fits for use in uses) / len(uses)
        yield measured(f"These runs refused for memory, {test}", refused, "%", target)
