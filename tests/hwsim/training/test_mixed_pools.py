from dataclasses import replace

import pytest

from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.models import builtin_shape
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout, Ranks, TrainingRun, estimate_step, split_layers
from myriad_hwsim.training.mixed import BatchSplit, LayerSplit, estimate_mixed

RUN = TrainingRun(builtin_shape("llama3-70b"), 8192, 64)
HALF = Layout(tp=8, pp=2, dp=2)
FULL_RATE = 50e9


def ranks(chips, system="dgx-h100"):
    return Ranks(Pool(system, load_catalog()[system], chips), range(chips))


def halves_of_a_pipeline(vp=1):
    stages, half = split_layers(RUN, 4), replace(HALF, vp=vp)
    return LayerSplit((half, half), (stages[:2], stages[2:]))


def step_s(split, rate, run=RUN, systems=("dgx-h100", "dgx-h100")):
    return estimate_mixed(run, split, [ranks(32, it) for it in systems], rate).time.step_s


@pytest.mark.parametrize("vp", [1, 4])
def test_a_pipeline_over_like_pools_and_a_fast_bridge_runs_as_on_one_pool(vp):
    whole_s = estimate_step(RUN, replace(HALF, pp=4, vp=vp), ranks(64)).step_s
    assert step_s(halves_of_a_pipeline(vp), FULL_RATE) == pytest.approx(whole_s, rel=0.01)


def test_replicas_on_like_pools_and_a_fast_bridge_run_as_on_one_pool():
    whole_s = estimate_step(RUN, replace(HALF, dp=4), ranks(64)).step_s
    split = BatchSplit((HALF, HALF), (32, 32))
    assert step_s(split, FULL_RATE) == pytest.approx(whole_s, rel=0.02)


def test_gradients_cannot_cross_faster_than_the_bridge_carries_them():
    rate = 1e7
    wire_s = 2 * RUN.shape.parameters / (32 * rate)
    assert wire_s < step_s(BatchSplit((HALF, HALF), (32, 32)), rate) < 1.5 * wire_s


def test_adapters_hardly_feel_the_bridge():
    lora, split = replace(RUN, method="lora"), BatchSplit((HALF, HALF), (32, 32))
    assert step_s(split, 1e9, lora) == pytest.approx(step_s(split, FULL_RATE, lora), rel=0.01)


def test_interleaving_crosses_the_bridge_more_often():
    def penalty_s(vp):
        return step_s(halves_of_a_pipeline(vp), 1e8) - step_s(halves_of_a_pipeline(vp), FULL_RATE)

    assert penalty_s(4) > 2 * penalty_s(1) > 0


def test_the_slower_pool_sets_the_pace():
    systems = ("kunlun-64", "dgx-h100")
    slow_s = estimate_step(replace(RUN, global_batch=32), HALF, ranks(32, "kunlun-64")).step_s
    even_s = step_s(BatchSplit((HALF, HALF), (32, 32)), 5e9, systems=systems)
    assert slow_s < even_s < 1.1 * slow_s
    assert step_s(BatchSplit((HALF, HALF), (18, 46)), 5e9, systems=systems) < 0.7 * even_s
