from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from myriad_hwsim.calibration.training import (
    Validation,
    family,
    left_out_errors,
    read_measurements,
    sweep_regrets,
)
from myriad_hwsim.calibration.training_fit import Fitter
from myriad_hwsim.models import builtin_shape
from myriad_hwsim.training import machine_for
from myriad_hwsim.training.constants import shipped_fit
from myriad_hwsim.training.estimate import step_time
from myriad_hwsim.training.likeness import spans, traits

RUNS = read_measurements(Path(__file__).parents[3] / "measurements" / "training.csv")
SOME = [run for run in RUNS if run.source in ("korthikanti22", "megatron-sc21")]


def test_one_shape_under_two_names_is_left_out_once():
    def families(*names):
        return len({family(builtin_shape(name)) for name in names})

    assert families("gpt3-175b", "gpt3-175b-maxtext", "mcore-gpt-177b") == 1
    assert families("deepseek-v3", "deepseek-v3-mtp") == families("llama2-70b", "llama3-70b") == 1
    assert families("llama3-8b", "llama3-70b") == 2


def test_a_left_out_model_cannot_sway_its_own_estimate():
    true = Validation(SOME)
    group = true.models[0]
    slower = [
        replace(m, step_s=m.step_s * (1.1 if out else 1))
        for m, out in zip(SOME, group, strict=True)
    ]
    swayed = Validation(slower)
    assert true.misses[group] - swayed.misses[group] == pytest.approx(np.log(1.1))


def test_the_shipped_fit_describes_the_measured_runs():
    measured = spans(traits(m.run, m.layout, m.ranks.pool) for m in RUNS)
    assert shipped_fit().measured == measured
    for factors in shipped_fit().ranges.values():
        assert 1 < factors["calibrated"] < factors["extrapolated"] < factors["datasheet"]


def test_errors_are_divided_into_the_part_that_is_shared_and_each_runs_own():
    rng, pairs = (
        np.random.default_rng(0),
        [(family(m.run.shape), m.ranks.pool.system) for m in RUNS],
    )
    shared = {pair: rng.normal(0, 0.2) for pair in dict.fromkeys(pairs)}
    misses = np.array([shared[pair] + rng.normal(0, 0.05) - 0.3 for pair in pairs])
    found = left_out_errors(RUNS, misses)["dense"]
    assert np.std(found["shared"]) == pytest.approx(0.2, rel=0.3)
    assert np.std(found["own"]) == pytest.approx(0.05, rel=0.2)
    assert np.mean(found["shared"]) == pytest.approx(0.3, abs=0.1)


def test_the_written_constants_reproduce_the_fit():
    fitter = Fitter(SOME)
    logs = fitter.fit(np.ones(len(SOME), dtype=bool))
    assert np.abs(fitter.misses(logs)).mean() < np.abs(fitter.misses(fitter.priors)).mean() / 2
    fit = fitter.as_fit(logs)
    for m, miss in zip(SOME, fitter.misses(logs), strict=True):
        time = step_time(m.run, m.layout, m.ranks, machine_for(m.run, m.ranks.pool.system, fit))
        assert time.step_s == pytest.approx(m.step_s * np.exp(miss), rel=0.002)


def test_the_first_choice_in_each_sweep_measured_near_the_best():
    def miss(m):
        time = step_time(m.run, m.layout, m.ranks, machine_for(m.run, m.ranks.pool.system))
        return np.log(time.step_s / m.step_s)

    regrets = [regret for *_, regret in sweep_regrets(RUNS, np.array([miss(m) for m in RUNS]))]
    assert len(regrets) == 3
    assert max(regrets) <= 0.05
