import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.models import builtin_shape
from myriad_hwsim.training import (
    Layout,
    TrainingRun,
    expert_tp,
    interleave_group,
    layout_problem,
    micro_batches,
    split_layers,
)


def run_of(model, seq_len=4096, global_batch=64):
    return TrainingRun(builtin_shape(model), seq_len, global_batch)


@pytest.mark.parametrize(
    ("model", "layout", "words"),
    [
        ("llama3-70b", Layout(tp=3), "64 attention heads"),
        ("nemotron4-15b", Layout(tp=12), "8 KV heads"),
        ("llama3-70b", Layout(cp=3), "divides by 6"),
        ("llama3-70b", Layout(cp=2, flash_attention=False), "needs flash attention"),
        ("llama3-70b", Layout(pp=81), "80 layers"),
        ("llama3-70b", Layout(vp=2), "pp of 2 or more"),
        ("llama3-70b", Layout(pp=8, vp=11), "more chunks"),
        ("llama3-70b", Layout(pp=8, vp=2, dp=16), "there are 4"),
        ("llama3-70b", Layout(dp=64, micro_batch=2), "global batch of 64"),
        ("llama3-70b", Layout(dp=2, ep=2), "no experts"),
        ("mixtral-8x7b", Layout(dp=16, ep=16), "8 experts"),
        ("mixtral-8x7b", Layout(dp=4, pp=2, ep=8), "= 4 chips"),
        ("mixtral-8x7b", Layout(tp=2, ep=2, sequence_parallel=False), "must be on"),
    ],
)
def test_problems_say_what_to_change(model, layout, words):
    assert words in layout_problem(run_of(model), layout)


def test_layers_and_batch_need_not_divide():
    run, layout = run_of("llama3-405b", global_batch=100), Layout(tp=8, pp=16, vp=8, dp=6)
    assert layout_problem(run, layout) is None
    assert micro_batches(run, layout) == 17


@pytest.mark.parametrize(
    ("model", "pp", "layers"),
    [
        ("llama3-70b", 4, [20] * 4),
        ("llama3-405b", 16, [7, *[8] * 14, 7]),
        ("deepseek-v3-mtp", 16, [3, *[4] * 14, 2]),
    ],
)
def test_uneven_pipelines_spare_their_ends(model, pp, layers):
    assert [stage.layers for stage in split_layers(run_of(model), pp)] == layers


def test_every_stage_has_a_layer_and_none_is_lost():
    for pp in range(1, 62):
        layers = [stage.layers for stage in split_layers(run_of("deepseek-v3-mtp"), pp)]
        assert sum(layers) == 61
        assert min(layers) >= 1


@pytest.mark.parametrize(("count", "group"), [(8, 8), (64, 8), (13, 13), (18, 9), (19, 10)])
def test_every_interleaved_group_fills_the_pipeline(count, group):
    assert interleave_group(count, pp=8) == group


def test_only_wide_experts_are_split():
    layout = Layout(tp=4, dp=8, ep=8)
    assert expert_tp(builtin_shape("mixtral-8x7b"), layout) == 4
    assert expert_tp(builtin_shape("deepseek-v3"), layout) == 1


@pytest.mark.parametrize(
    "change", [{"precision": "fp9"}, {"method": "dpo"}, {"framework": "nemo"}, {"lora_rank": 0}]
)
def test_a_run_checks_its_words(change):
    with pytest.raises(InvalidInput, match=next(iter(change))):
        TrainingRun(builtin_shape("llama3-8b"), 4096, 8, **change)
