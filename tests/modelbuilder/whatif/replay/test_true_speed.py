import math
from statistics import correlation

import pytest

from myriad_hwsim.models import builtin_shape
from myriad_hwsim.training.constants import shipped_fit
from myriad_hwsim.training.errors import drawn_error
from myriad_modelbuilder.whatif.replay.true_speed import true_step_factor
from tests.builders import Played, cluster, gang, train


def factor_of(job, seed):
    return true_step_factor(job.spec, job.attempt.plan, seed)


@pytest.mark.parametrize("basis", ["calibrated", "datasheet"])
@pytest.mark.parametrize(("model", "kind"), [("llama3-8b", "dense"), ("qwen3-30b-a3b", "moe")])
def test_errors_are_as_wide_as_the_stated_range_and_partly_shared(model, kind, basis):
    shape, widest = builtin_shape(model), math.log(shipped_fit().ranges[kind][basis])
    one, other = (
        [math.log(drawn_error(shape, "dgx-h100", basis, setting, seed)) for seed in range(1000)]
        for setting in ("8 chips", "16 chips")
    )
    assert 0.68 < sum(abs(log) <= widest for log in one) / len(one) < 0.9
    assert 0.2 < correlation(one, other) < 0.8


@pytest.mark.parametrize("seed", range(4))
def test_a_job_runs_at_its_true_speed_which_is_unknown_until_its_steps_show_it(seed):
    jobs = [train("a", 8, steps=500)]
    exact = Played(cluster(16), jobs)["a"]
    played = Played(
        cluster(16), jobs, seed=seed, prediction_errors=True, until=exact.attempt.ready_s
    )
    job = played["a"]
    assert job.attempt.pace.finish_s == exact.end_s
    assert job.attempt.step_s == exact.attempt.step_s
    factor = factor_of(job, seed)
    assert factor != 1
    true_s = factor * (exact.end_s - job.attempt.ready_s)
    played.go(job.attempt.ready_s + true_s / 2)
    assert job.progress_at(played.now_s) == pytest.approx(0.5)
    assert job.attempt.step_s == pytest.approx(factor * exact.attempt.step_s)
    played.go()
    assert job.end_s == pytest.approx(job.attempt.ready_s + true_s)
    assert job.lost.by_cause_s.keys() == exact.lost.by_cause_s.keys()


def test_the_truth_follows_the_work_and_not_the_policy_or_the_order_of_jobs():
    def factor(policy, *others):
        on = cluster(32, policy={"placement": policy})
        jobs = [*others, train("a", 8, steps=50, layout={"tp": 2, "pp": 1})]
        return Played(on, jobs, seed=3, prediction_errors=True)["a"].attempt.step_factor

    assert factor("predicted") == factor("first_fit", gang("b", 8), gang("c", 3)) != 1


def test_the_true_speed_outlasts_a_fault():
    faults = [{"at": 900, "job": "a"}]
    jobs = [train("a", 8, steps=2000)]
    played = Played(cluster(16), jobs, seed=1, faults=faults, prediction_errors=True)
    job = played["a"]
    assert job.restarts == 1
    worked_s = job.lost.elapsed_s - sum(job.lost.by_cause_s.values())
    assert worked_s == pytest.approx(2000 * job.attempt.plan.step_s * factor_of(job, 1), rel=1e-3)
