import itertools
from dataclasses import replace

import pytest

from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.models import builtin_shape
from myriad_hwsim.training import (
    RECOMPUTES,
    SHARDINGS,
    Layout,
    Stage,
    TrainingRun,
    layout_problem,
    memory_per_chip,
    stage_memory,
)

H100 = load_catalog()["dgx-h100"]
LLAMA_70B = TrainingRun(builtin_shape("llama3-70b"), 8192, 128)


@pytest.mark.parametrize("model", ["llama3-70b", "gpt3-175b", "deepseek-v3"])
def test_one_chip_would_hold_sixteen_bytes_a_parameter(model):
    shape = builtin_shape(model)
    use = memory_per_chip(TrainingRun(shape, 2048, 1), Layout(), H100)
    assert use.activations_bytes >= 4 * shape.parameters * 0.999, "gradients, copied to FP32"
    state_bytes = use.weights_bytes + use.gradients_bytes + use.optimizer_bytes
    assert state_bytes == pytest.approx(16 * shape.parameters, rel=1e-4)


@pytest.mark.parametrize("lean", [False, True])
def test_an_unsharded_70b_is_refused(lean):
    layout = Layout(dp=64, sharding="none", recompute="full")
    assert not memory_per_chip(LLAMA_70B, layout, H100, lean=lean).fits


@pytest.mark.parametrize("framework", ["megatron-core", "maxtext"])
def test_no_layout_fits_405b_on_64_h100s(framework):
    run = TrainingRun(builtin_shape("llama3-405b"), 2048, 64, "fp8", framework=framework)
    layouts = [
        Layout(tp, pp, 64 // (tp * pp), sharding=sharding, recompute="full")
        for tp, pp, sharding in itertools.product(*[[1, 2, 4, 8, 16, 32, 64]] * 2, SHARDINGS)
        if tp * pp <= 64
    ]
    assert len(layouts) > 100
    assert not any(memory_per_chip(run, layout, H100, lean=True).fits for layout in layouts)


def test_a_published_recipe_fits_with_the_usual_settings():
    layout = Layout(tp=4, pp=4, dp=2, cp=2, vp=5)
    assert layout_problem(LLAMA_70B, layout) is None
    assert memory_per_chip(LLAMA_70B, layout, H100).fits


@pytest.mark.parametrize(("name", "choices"), [("sharding", SHARDINGS), ("recompute", RECOMPUTES)])
def test_each_stronger_setting_needs_less(name, choices):
    layouts = [Layout(tp=4, dp=16, **{name: choice}) for choice in choices]
    totals = [memory_per_chip(LLAMA_70B, layout, H100).total_bytes for layout in layouts]
    assert totals == sorted(set(totals), reverse=True)


def test_a_layers_activations_follow_the_standard_formula():
    # 34 bytes for each token and hidden unit, less two for dropout masks, and 5 for each score.
    run = TrainingRun(builtin_shape("gpt3-175b"), 2048, 8)
    layout = Layout(tp=8, dp=8, flash_attention=False)
    one, two = (stage_memory(run, layout, H100, Stage(n), 1).activations_bytes for n in (1, 2))
    assert two - one == 2048 * (32 * 12288 + 5 * 96 * 2048) / 8


def test_early_stages_and_interleaving_hold_more_micro_batches():
    def held(position, vp, count=64):
        layout = Layout(tp=8, vp=vp)
        return stage_memory(
            LLAMA_70B, layout, H100, Stage(10, position, 8), count
        ).activations_bytes

    assert held(0, vp=1) - held(6, vp=1) == pytest.approx(6 * (held(5, vp=1) - held(6, vp=1)))
    assert held(0, vp=1) == pytest.approx(4 * held(6, vp=1), rel=0.05)
    assert held(0, vp=1) < held(0, vp=2) < held(0, vp=2, count=15)


def test_a_plain_loss_needs_every_logit_on_every_chip():
    def loss_bytes(framework, tp):
        run = TrainingRun(builtin_shape("llama3-8b"), 32768, 64, framework=framework)
        layout = Layout(tp=tp, dp=64, recompute="full")
        return stage_memory(run, layout, H100, Stage(1), 1, lean=True).activations_bytes

    assert loss_bytes("pytorch", tp=8) > 14 * 32768 * 128256
    assert loss_bytes("megatron-core", tp=8) < loss_bytes("megatron-core", tp=1) / 7


def test_pytorchs_pipelines_keep_their_weights_gathered():
    def weights_bytes(framework, sharding):
        run, layout = (
            replace(LLAMA_70B, framework=framework),
            Layout(pp=4, dp=16, sharding=sharding),
        )
        return memory_per_chip(run, layout, H100).weights_bytes

    assert weights_bytes("torch-fsdp", "fsdp") == weights_bytes("torch-fsdp", "zero1")
    assert weights_bytes("maxtext", "fsdp") < weights_bytes("maxtext", "zero1") / 4


def test_lora_holds_little_but_the_frozen_weights():
    run, layout = replace(LLAMA_70B, seq_len=4096, method="lora"), Layout(tp=2, pp=4)
    use = memory_per_chip(run, layout, H100)
    assert use.fits
    assert use.gradients_bytes + use.optimizer_bytes < 0.05 * use.weights_bytes
    assert not memory_per_chip(replace(run, method="full"), layout, H100).fits


def test_only_a_tuned_run_may_use_the_host_and_the_host_is_finite():
    run = TrainingRun(builtin_shape("llama3-70b"), 8192, 4096, framework="maxtext")

    def fits(micro_batch, lean):
        layout = Layout(dp=256, micro_batch=micro_batch, sharding="fsdp", recompute="full")
        return memory_per_chip(run, layout, H100, lean=lean).fits

    assert (fits(8, lean=False), fits(8, lean=True), fits(16, lean=True)) == (False, True, False)
