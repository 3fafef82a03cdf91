import random
import statistics
from dataclasses import replace

import pytest

from myriad_hwsim.models import builtin_shape
from myriad_hwsim.training import Layout, TrainingRun, dispatcher_of, machine_for
from myriad_hwsim.training.experts import places_visited
from tests.hwsim.training.test_estimate import CATALOG, estimate

QWEN = TrainingRun(builtin_shape("qwen3-235b-a22b"), 4096, 1024)
LAYOUT = {"pp": 4, "dp": 16, "ep": 16, "micro_batch": 2}


def with_experts(**change):
    return replace(QWEN, shape=replace(QWEN.shape, experts=replace(QWEN.shape.experts, **change)))


@pytest.mark.parametrize("places", [1, 2, 8, 128])
def test_the_places_that_a_token_visits_match_random_routing(places):
    generator = random.Random(places)
    visited = [
        len({expert % places for expert in generator.sample(range(128), 8)}) for _ in range(2000)
    ]
    expected = pytest.approx(statistics.fmean(visited), rel=0.02)
    assert places_visited(QWEN.shape.experts, places) == expected


def test_deepep_crosses_the_network_once_for_each_server():
    def sent_s(**settings):
        return estimate(replace(QWEN, **settings), **LAYOUT).communication_by_axis_s["ep"]

    assert sent_s(overlaps_dispatch=True) < sent_s() < sent_s(dispatcher="alltoall") / 4


@pytest.mark.parametrize(
    ("settings", "system", "ep", "dispatcher"),
    [
        ({}, "dgx-h100", 16, "deepep"),
        ({}, "dgx-h100", 256, "alltoall"),
        ({}, "dgx-h100", 1, "alltoall"),
        ({"released": 2025.3}, "dgx-h100", 16, "alltoall"),
        ({}, "dgx-a100-80g", 16, "alltoall"),
        ({}, "kunlun-64", 16, "alltoall"),
        ({"dispatcher": "deepep"}, "kunlun-64", 16, "deepep"),
    ],
)
def test_deepep_is_assumed_only_where_it_runs(settings, system, ep, dispatcher):
    run = replace(QWEN, **settings)
    machine = machine_for(run, CATALOG[system])
    assert dispatcher_of(run, Layout(dp=256, ep=ep), machine) == dispatcher


def test_the_same_arithmetic_is_slower_in_many_narrow_experts():
    fine, coarse = (
        with_experts(count=512, active=32, width=384),
        with_experts(count=16, active=1, width=12288),
    )
    times_s = [estimate(run, **LAYOUT).compute_s for run in (coarse, QWEN, fine)]
    assert times_s == sorted(times_s)
    assert times_s[2] > 1.3 * times_s[0]


def test_splitting_an_expert_gathers_its_tokens_in_the_open():
    whole, split = (estimate(QWEN, tp=4, pp=4, dp=4, ep=2, etp=etp) for etp in (1, 4))
    assert split.communication_by_axis_s["ep"] > 3 * whole.communication_by_axis_s["ep"]
    assert split.memory.weights_bytes < whole.memory.weights_bytes / 3


def test_a_learned_router_slows_only_experts_that_lie_on_different_chips():
    def slowdown(**layout):
        uneven = estimate(replace(QWEN, balanced_experts=False), **layout)
        return uneven.step_s / estimate(QWEN, **layout).step_s

    assert 1.05 < slowdown(**LAYOUT) < 1.25
    assert slowdown(**LAYOUT | {"ep": 1}) == 1


def test_megatrons_two_names_differ_only_by_release():
    def step_s(framework, released):
        return estimate(replace(QWEN, framework=framework, released=released), **LAYOUT).step_s

    assert step_s("megatron-core", None) == step_s("megatron-bridge", None)
    assert step_s("megatron-core", 2025.3) > step_s("megatron-core", 2026.1)
    assert step_s("megatron-core", 2027) == step_s("megatron-core", 2035), "no trend is carried on"
