"""The error of step times on published runs, with each model left out of the fit.

A model is left out with any that has the same layers under another name. Errors and shares are
averaged within each source first. The estimator's form, its starting values and which constants to
fit were chosen with all runs in view.

Four runs in five should fall between an estimate divided by its range's factor and multiplied by
it. The factors are quantiles of left-out errors, in which a source weighs as 30 runs at most. Each
model's runs are judged by a range drawn from the other models alone. Most runs that the stricter
test of memory refuses kept activations on the host, or do not state what they recomputed.

The largest misses, and their likely causes:

- DeepSeek-V3 on GB200 under NeMo 25.04 gets half the measured time. Later releases are three times
  as fast on those chips.
- Some MoE runs under Bridge get from half the measured time to 1.7 times it. One layout's speed
  doubles or halves between releases, with settings that the source does not state.
- Llama 3 on 8,192 and 16,384 chips is 16% too fast. Meta's own framework is timed as Megatron-Core.
- `megatron-h100`'s 32B and 70B are too slow. They get too few micro-batches to hide the gradient
  traffic, at a micro-batch size that the source does not state.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from benchmarks.harness import Figure, Inputs, at_most, between, measured, shown, span
from benchmarks.support.published import MEASUREMENTS
from myriad_hwsim import memory_per_chip
from myriad_hwsim.calibration.training import Validation, read_measurements, sweep_regrets
from myriad_hwsim.calibration.training_fit import Measurement

_ENOUGH_RUNS = 5


def run(inputs: Inputs) -> Iterator[Figure]:
    # A job file says no more than the second of the software.
    runs, plain_runs = (
        read_measurements(MEASUREMENTS / "training.csv", without)
        for without in ((), ("framework", "notes"))
    )
    if inputs.quick:
        runs, plain_runs = map(_a_few, (runs, plain_runs))
    it = Validation(runs)
    plain = it.misses_as_read(plain_runs)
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


def _a_few(runs: list[Measurement]) -> list[Measurement]:
    """A sweep of layouts, and a dense and a MoE run, each with two like it to be predicted from."""
    swept = next(each.run for each in runs if each.source == "vtrain")
    few = [each for each in runs if each.run == swept][:10]
    for name, wider in product(("llama3-8b", "qwen3-30b-a3b"), (0, 128, 256)):
        first = next(each for each in runs if each.run.shape.name == name)
        shape = replace(first.run.shape, mlp_width=first.run.shape.mlp_width + wider)
        few.append(replace(first, run=replace(first.run, shape=shape)))
    return few
