import re
import subprocess
from types import SimpleNamespace

import pytest

from myriad_hwsim.models import builtin_config, builtin_shape
from myriad_hwsim.training import Layout, TrainingRun, split_layers
from myriad_modelbuilder.scheduler.planning import megatron_launch
from myriad_modelbuilder.scheduler.planning.plan_fields import plan_layout
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans


@pytest.fixture
def launch_of(pool, train):
    def build(model, layout, batch=256, **fields):
        spec = train(model=model, seq_len=8192, global_batch=batch, **fields)
        plan = SimpleNamespace(shares=[None], layout=plan_layout(layout))
        return megatron_launch(spec, plan, pool().system)

    return build


@pytest.fixture
def launch(launch_of):
    def flags(*arguments, **fields):
        found = launch_of(*arguments, **fields)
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
    assert not [note for note in notes if "batch" in note]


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


@pytest.mark.parametrize(
    ("ep", "dispatcher", "backend"), [(64, "flex", "deepep"), (256, "alltoall", None)]
)
def test_the_dispatcher_is_the_one_that_was_timed(launch, ep, dispatcher, backend):
    flags, _ = launch("deepseek-v3", Layout(dp=256, ep=ep))
    assert flags["--moe-token-dispatcher-type"] == dispatcher
    assert flags.get("--moe-flex-dispatcher-backend") == backend


def test_no_overlap_is_asked_for_where_none_was_timed(launch):
    flags, _ = launch("llama3-8b", Layout(tp=2, dp=4), framework="megatron-lm")
    assert not [flag for flag in flags if "overlap" in flag]


def test_the_model_is_described_from_its_config(launch):
    scaling = {"rope_type": "llama3", "factor": 32.0}
    config = builtin_config("llama3-8b") | {"rope_theta": 5e5, "rope_scaling": scaling}
    flags, notes = launch({"name": "ours", "config": config | {"rms_norm_eps": 1e-6}}, Layout())
    assert {
        "--num-layers": "32",
        "--ffn-hidden-size": "14336",
        "--num-query-groups": "8",
        "--rotary-base": "500000",
        "--rope-scaling-factor": "32.0",
        "--norm-epsilon": "1e-06",
        "--swiglu": "",
        "--disable-bias-linear": "",
        "--untie-embeddings-and-output-weights": "",
        "--train-iters": "100",
    }.items() <= flags.items()
    assert not notes


def test_no_text_of_a_config_reaches_the_arguments(launch_of):
    fields = ("rope_theta", "rms_norm_eps", "routed_scaling_factor", "n_group")
    config = builtin_config("deepseek-v3") | dict.fromkeys(fields, "$(words)")
    assert "words" not in " ".join(
        launch_of({"name": "words", "config": config}, Layout()).arguments
    )


def test_a_shell_expands_the_arguments_from_one_variable(launch_of, tmp_path):
    arguments = launch_of("deepseek-v3-mtp", Layout(pp=8, vp=2, recompute="selective")).arguments
    printed = subprocess.check_output(
        ["/bin/sh", "-c", 'printf "%s\\n" $ARGS'], env={"ARGS": " ".join(arguments)}, cwd=tmp_path
    )
    assert printed.decode().splitlines() == arguments


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"layout": {"pp": 2, "sharding": "fsdp"}}, "FSDP has no pipeline"),
        ({"layout": {"tp": 2, "pp": 1, "sharding": "zero2"}}, "CUDA_DEVICE_MAX_CONNECTIONS"),
        ({"model": "qwen3-30b-a3b", "precision": "fp16", "layout": {"ep": 8}}, "in fp16"),
        ({"model": "gpt-oss-20b", "layout": {"tp": 2, "ep": 1}}, "have biases"),
        ({"framework": "torch-fsdp", "layout": {"tp": 16}}, "8 KV heads"),
    ],
)
def test_a_layout_that_the_framework_would_refuse_is_refused(pool, train, fields, words):
    refusal = rank_plans(train(**fields), {"a": pool(name="a")}).refusals["a"]
    assert refusal.cause == "layout"
    assert words in refusal.message
    assert refusal.suggestion.startswith("Leave")


def test_the_rules_follow_the_framework_and_the_chip(pool, train):
    pools = {name: pool(name, 64) for name in ("dgx-h100", "dgx-b200", "tpu-v5p")}

    def planned_on(framework):
        spec = train(framework=framework, layout={"tp": 2, "sharding": "fsdp"})
        return {plan.pools[0] for plan in rank_plans(spec, pools, each=1).plans}

    assert planned_on("megatron-core") == {"dgx-b200"}
    assert planned_on("torch-fsdp") == set(pools)
