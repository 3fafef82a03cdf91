import re

import pytest

from myriad_hwsim.models import builtin_shape
from myriad_hwsim.training import Layout, TrainingRun, split_layers
from myriad_modelbuilder.scheduler.planning.megatron import megatron_launch


@pytest.fixture
def launch(pool):
    def flags(model, layout, batch=256, **fields):
        run = TrainingRun(builtin_shape(model), 8192, batch, **fields)
        found = megatron_launch(run, layout, pool().system)
        return dict(flag.partition(" ")[::2] for flag in found.flags), found.notes

    return flags


def chunks_of(pattern):
    """The documented grammar: `(…)*n` and `x*n` repeat, commas mean nothing, `|` ends a chunk."""
    for repeat in (r"\((.*?)\)\*(\d+)", r"(\w)\*(\d+)"):
        pattern = re.sub(repeat, lambda match: match[1] * int(match[2]), pattern)
    return pattern.strip("'").replace(",", "").split("|")


def test_an_even_layout(launch):
    flags, notes = launch("llama3-70b", Layout(tp=4, pp=4, dp=8, cp=2, vp=5))
    assert {
        "--tensor-model-parallel-size": "4",
        "--pipeline-model-parallel-size": "4",
        "--context-parallel-size": "2",
        "--num-layers-per-virtual-pipeline-stage": "4",
        "--global-batch-size": "256",
        "--sequence-parallel": "",
        "--use-distributed-optimizer": "",
    }.items() <= flags.items()
    assert "--recompute-granularity" not in flags
    assert not notes


@pytest.mark.parametrize(
    ("model", "pp", "vp"),
    [
        ("llama3-405b", 8, 16),
        ("llama3-405b", 10, 1),
        ("llama3-70b", 4, 3),
        ("deepseek-v3-mtp", 8, 2),
    ],
)
def test_uneven_stages_are_spelt_out_as_they_were_timed(launch, model, pp, vp):
    flags, _ = launch(model, Layout(pp=pp, vp=vp))
    run = TrainingRun(builtin_shape(model), 8192, 256)
    chunks = chunks_of(flags["--pipeline-model-parallel-layout"])
    assert len(chunks) == pp * vp
    assert re.fullmatch(f"Et+m{{{run.prediction_layers}}}L", "".join(chunks))
    by_stage = ["".join(chunks[stage::pp]).count("t") for stage in range(pp)]
    assert by_stage == [stage.layers for stage in split_layers(run, pp)]
    assert "--num-layers-per-virtual-pipeline-stage" not in flags


def test_an_uneven_batch_is_rounded_up_and_says_so(launch):
    flags, notes = launch("llama3-70b", Layout(tp=4, pp=4, dp=37, vp=2), batch=512)
    assert flags["--global-batch-size"] == "518"
    assert flags["--microbatch-group-size-per-virtual-pipeline-stage"] == "5"
    assert "from 512 to 518" in notes[0]


def test_experts_sharding_recomputation_and_precision(launch):
    layout = Layout(dp=64, ep=64, sharding="fsdp", recompute="selective")
    flags, _ = launch("deepseek-v3", layout, precision="fp8")
    assert flags["--expert-model-parallel-size"] == "64"
    assert flags["--data-parallel-sharding-strategy"] == "optim_grads_params"
    assert flags["--recompute-modules"] == "layernorm moe_act mla_up_proj"
    assert flags["--fp8-format"] == "hybrid"


def test_no_overlap_is_asked_for_where_none_was_timed(launch):
    flags, _ = launch("llama3-8b", Layout(tp=2, dp=4), framework="megatron-lm")
    assert not [flag for flag in flags if "overlap" in flag]
