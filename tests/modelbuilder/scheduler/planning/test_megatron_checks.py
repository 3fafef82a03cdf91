"""The top plans of many jobs, put through megatron-core's own checks."""

import dataclasses
import random
import warnings

import pytest

# Megatron needs it, and it cannot be imported once another test has imported pip.
import setuptools  # noqa: F401

from myriad.specs.loading import load_job
from myriad_modelbuilder.scheduler.planning import megatron_launch
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans

# Each model with the chips that it is usually trained on.
MODELS = {
    **dict.fromkeys(("llama3.2-1b", "llama3-8b", "mistral-7b", "qwen2.5-7b"), (2, 4, 6, 8)),
    **dict.fromkeys(("gpt-oss-20b", "nemotron4-15b", "ernie-4.5-21b-a3b"), (6, 8, 12)),
    **dict.fromkeys(("qwen3-30b-a3b", "mixtral-8x7b", "qwen3-32b"), (12, 16)),
    **dict.fromkeys(("llama3-70b", "qwen2.5-72b", "gpt-oss-120b"), (20, 32)),
    "gpt3-175b": (48,),
    "deepseek-v3-mtp": (128,),
}
PRECISIONS = {
    "dgx-a100-80g": ("bf16", "fp16"),
    "dgx-h100": ("bf16", "fp8"),
    "dgx-h200": ("bf16", "fp8"),
    "gb200-nvl72": ("bf16", "fp8", "fp4"),
    "mi300x": ("bf16", "fp8"),
}
# Flags of `pretrain_gpt.py` that are no field of the config.
SCRIPT_FLAGS = """
    seq-length micro-batch-size global-batch-size train-iters vocab-size max-position-embeddings
    position-embedding-type rotary-base rotary-percent use-rope-scaling rope-scaling-factor
    untie-embeddings-and-output-weights group-query-attention grad-reduce-in-bf16
    use-distributed-optimizer overlap-grad-reduce overlap-param-gather use-megatron-fsdp
    data-parallel-sharding-strategy ckpt-format num-layers-per-virtual-pipeline-stage
    swiglu squared-relu quick-geglu no-rope-fusion
"""
RENAMED = {"--num-experts": "num_moe_experts", "--fp8-param-gather": "fp8_param"}
LITERALS = ("--window-size", "--moe-layer-freq")


@pytest.fixture
def configure(monkeypatch):
    """Builds Megatron's config from flags, as its argument parser does."""
    with warnings.catch_warnings(action="ignore"):
        import torch
        from megatron.core.transformer import transformer_config as module

    # Transformer Engine needs a GPU, and only its version is asked for.
    monkeypatch.setattr(module, "is_te_min_version", lambda *_: True)

    def build(options):
        latent = "--multi-latent-attention" in options
        kind = module.MLATransformerConfig if latent else module.TransformerConfig
        names = {flag_of(field): field.name for field in dataclasses.fields(kind)} | RENAMED
        fields = {
            names[flag]: value_of(flag, words)
            for flag, words in options.items()
            if flag[2:] not in SCRIPT_FLAGS.split()
        }
        if chunk := options.get("--num-layers-per-virtual-pipeline-stage"):
            stage = fields["num_layers"] // fields["pipeline_model_parallel_size"]
            fields["virtual_pipeline_model_parallel_size"] = stage // chunk[0]
        with warnings.catch_warnings(action="ignore"):
            return kind(**fields, pipeline_dtype=torch.bfloat16)

    return build


def flag_of(field):
    named = field.metadata.get("argparse_meta", {}).get("arg_names")
    return named[0] if named else "--" + field.name.replace("_", "-")


def value_of(flag, words):
    if flag == "--recompute-modules":
        return words
    if not words:
        return not flag.startswith("--disable")
    return eval(words[0]) if flag in LITERALS else words[0]


def options_of(launch):
    return {flag: words for flag, *words in launch.options}


def random_job(rng):
    model, system = rng.choice(list(MODELS)), rng.choice(list(PRECISIONS))
    fields = {
        "model": model,
        "chips": rng.choice(MODELS[model]),
        "precision": rng.choice(PRECISIONS[system]),
        "seq_len": rng.choice([2048, 4096, 8192, 32768, 3000]),
        "global_batch": rng.choice([6, 8, 16]),
        "layout": {"recompute": rng.choice([None, None, "selective"])},
        "framework": rng.choice([None, "megatron-core", "megatron-bridge"]),
    }
    return load_job({"kind": "train", "steps": 100, **fields}), system


def check_what_the_script_checks(launch, config, chips, system):
    options = options_of(launch)
    tp, pp = config.tensor_model_parallel_size, config.pipeline_model_parallel_size
    cp, ep = config.context_parallel_size, config.expert_model_parallel_size
    dp, idle = divmod(chips, tp * pp * cp)
    at_once = dp * options["--micro-batch-size"][0]
    micro_batches, left_over = divmod(options["--global-batch-size"][0], at_once)
    assert not idle
    assert not left_over
    if config.num_moe_experts:
        assert chips % (config.expert_tensor_parallel_size * ep * pp) == 0
        assert config.num_moe_experts % ep == 0
        assert config.sequence_parallel or tp == 1
    if config.virtual_pipeline_model_parallel_size:
        group = config.microbatch_group_size_per_vp_stage
        assert pp <= group <= micro_batches
        assert not 0 < micro_batches % group < pp
    elif not config.pipeline_model_parallel_layout:
        assert config.num_layers % pp == 0
    one_queue = launch.environment.get("CUDA_DEVICE_MAX_CONNECTIONS") == "1"
    if "--use-megatron-fsdp" in options:
        assert pp == 1
        assert not one_queue
    if tp * cp > 1 and system.startswith("dgx"):
        assert one_queue


def test_the_top_plans_of_a_hundred_jobs_pass(configure, pool):
    rng, planned, seen = random.Random(22), 0, set()
    while planned < 100:
        spec, system = random_job(rng)
        hardware = pool(system, 576)
        plans = rank_plans(spec, {system: hardware}, each=1).plans
        planned += bool(plans)
        for plan in plans:
            launch = megatron_launch(spec, plan, hardware.system)
            check_what_the_script_checks(launch, configure(options_of(launch)), spec.chips, system)
            seen |= options_of(launch).keys()
    assert seen >= {
        "--use-megatron-fsdp",
        "--pipeline-model-parallel-layout",
        "--recompute-modules",
        "--multi-latent-attention",
        "--fp8-format",
    }


def test_the_checks_refuse_what_they_should(configure, pool, train):
    spec, hardware = train(precision="fp8", layout={"recompute": "selective"}), pool()
    plan = rank_plans(spec, {hardware.name: hardware}, each=1).plans[0]
    options = options_of(megatron_launch(spec, plan, hardware.system))
    configure(options)
    del options["--fp8-recipe"]
    with pytest.raises(ValueError, match="Delayed scaling"):
        configure(options)
