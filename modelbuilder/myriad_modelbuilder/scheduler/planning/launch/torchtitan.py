"""A training plan as a recipe for torchtitan 0.4, whose configurations are Python modules."""

import itertools
import textwrap
from collections.abc import Mapping
from typing import NamedTuple

from myriad.errors import InvalidInput
from myriad.resources import Plan
from myriad.specs.jobs import TrainingSpec
from myriad_hwsim.catalog import System
from myriad_hwsim.models import ModelShape
from myriad_hwsim.training import Layout, TrainingRun, framework_of, micro_batches
from myriad_modelbuilder.scheduler.planning.framework_rules import (
    runs_torchtitan,
    torchtitan_problem,
)
from myriad_modelbuilder.scheduler.planning.launch.settings import (
    batch_notes,
    chunk_layers,
    deepep_backend,
    planned_run,
    step_count,
)

# torchtitan's own models, by their layers, hidden size and vocabulary.
_FLAVORS = {
    (16, 2048, 128256): ("llama3", "1B"),
    (28, 3072, 128256): ("llama3", "3B"),
    (32, 4096, 128256): ("llama3", "8B"),
    (80, 8192, 128256): ("llama3", "70B"),
    (126, 16384, 128256): ("llama3", "405B"),
    (28, 1024, 151936): ("qwen3", "0.6B"),
    (28, 2048, 151936): ("qwen3", "1.7B"),
    (36, 2560, 151936): ("qwen3", "4B"),
    (36, 4096, 151936): ("qwen3", "8B"),
    (40, 5120, 151936): ("qwen3", "14B"),
    (64, 5120, 151936): ("qwen3", "32B"),
    (48, 2048, 151936): ("qwen3", "30B-A3B"),
    (94, 4096, 151936): ("qwen3", "235B-A22B"),
    (27, 2048, 102400): ("deepseek_v3", "16B"),
    (60, 5120, 102400): ("deepseek_v3", "236B"),
    (61, 7168, 129280): ("deepseek_v3", "671B"),
    (24, 2880, 201088): ("gpt_oss", "20b"),
    (36, 2880, 201088): ("gpt_oss", "120b"),
}
_QUANTISED = {"fp8": "MXFP8", "fp4": "NVFP4"}
_REMATS = {
    "none": "None",
    "selective": "activation_remat.DefaultActivationRematConfig()",
    "full": "activation_remat.FullActivationRematConfig()",
}
_CONTEXT_TRANSFORM = """transform.ContextParallelTransform(
            inner_attention_map={
                attention.FlexInnerAttention: cp_attention.AllGatherKVFlexInnerAttention,
                mla.MLAAttention: cp_mla.AllGatherKVMLAFlexAttention,
                attention.SlidingWindowFlexInnerAttention: (
                    cp_attention.AllGatherKVSlidingWindowFlexInnerAttention
                ),
            }
        )"""
_DISPATCHERS = {"deepep": "DeepEP", "hybridep": "HybridEP"}
_PADDED_ROWS = 128  # that block-scaled grouped kernels need of each expert
_MODULE = """\
import os

from torchtitan.components.checkpointer import CheckpointManager
from torchtitan.components.data import ConcatThenSplitPackingConfig, GrainDataLoader
from torchtitan.components.data.text_datasets import DATASETS
from torchtitan.components.loss import ChunkedLossWrapper, CrossEntropyLoss
from torchtitan.components.optim import AdamW, Optim, OptimizersContainer
from torchtitan.config import TrainingConfig, transform
from torchtitan.config.parallelism import ParallelismConfig
from torchtitan.distributed import activation_remat, context_parallel
from torchtitan.models.common import attention
from torchtitan.models.common.attention import cp_attention, cp_mla, mla
from torchtitan.models.common.moe import token_dispatcher
from torchtitan.trainer import Trainer

from {package} import build_model_config


def plan() -> Trainer.Config:
    parallelism = ParallelismConfig(
        {parallelism},
    )
    model = build_model_config(
        {model},
    )
    config = Trainer.Config(
        model=model,
        parallelism=parallelism,
        training=TrainingConfig(
            {training},
        ),
        activation_remat={remat},
        loss=ChunkedLossWrapper.Config(loss_fn=CrossEntropyLoss.Config(global_vocab_size={vocab})),
        # The rest is yours to choose: the plan does not depend on it.
        hf_assets_path=os.environ["HF_ASSETS"],
        dataloader=GrainDataLoader.Config(
            dataset=ConcatThenSplitPackingConfig(dataset=DATASETS[os.environ["DATASET"]])
        ),
        optim=Optim.Config(
            optimizer=OptimizersContainer.Config(optimizers=[AdamW.Config(pattern=".*", lr=1e-4)])
        ),
        checkpointer=CheckpointManager.Config(interval={checkpoint_steps}),
    )
    # torchtitan accepts this only together with the transform of attention.
    parallelism.context_parallel_degree = {cp}
    parallelism.context_parallel_load_balancer = {balancer}
    transforms = [{transforms}]
    return transform.apply_transforms(config, transforms)
"""


class Recipe(NamedTuple):
    source: str
    notes: list[str]


def torchtitan_recipe(
    spec: TrainingSpec, plan: Plan, system: System, checkpoint_steps: int
) -> Recipe:
    """Its function is `plan`. No text of the job's is in it."""
    run, layout = planned_run(spec, plan)
    _check(run, layout, system)
    batch = micro_batches(run, layout) * layout.dp * layout.micro_batch
    notes, (package, flavor) = batch_notes(run, batch), _model_of(run.shape)
    if package == "my_model":
        notes.append(
            "torchtitan has no model of this shape. Write it in my_model.py, with a "
            "build_model_config like that of torchtitan.models.llama3."
        )
    if run.precision in _QUANTISED:
        notes.append(f"{_QUANTISED[run.precision]} needs a recent build of torchao.")
    if not runs_torchtitan(run, system):
        notes.append(
            f"The times are for {framework_of(run, system).name}. For torchtitan's, plan with "
            "`framework: torch-fsdp`."
        )
    training = {
        "num_tokens_per_microbatch_per_dp_rank": layout.micro_batch * run.seq_len,
        "num_tokens_per_train_step": batch * run.seq_len,
        "max_context_length": run.seq_len,
        "steps": step_count(spec, batch),
        "disable_cuda_graphs": True,
    }
    transforms = [_CONTEXT_TRANSFORM] * (layout.cp > 1)
    if backend := deepep_backend(run, layout, system):
        # Of the two, only HybridEP pads the experts' rows.
        dispatcher = _DISPATCHERS["hybridep" if run.precision in _QUANTISED else backend]
        transforms.append(_dispatcher_transform(run, layout, dispatcher))
        notes.append(f"It needs {dispatcher} installed, whose dispatch the times assume.")
    transforms += [f"transform.LoRATransform(rank={run.lora_rank})"] * (not run.trains_weights)
    source = _MODULE.format(
        package=package,
        parallelism=_arguments(_parallelism(run, layout), 8),
        model=f'"{flavor}",\n        {_arguments(_model_settings(run, layout), 8)}',
        training=_arguments(training, 12),
        remat=_REMATS[layout.recompute],
        cp=layout.cp,
        balancer="context_parallel.HeadTailCPLoadBalancer.Config()" if layout.cp > 1 else None,
        vocab=run.shape.vocab,
        checkpoint_steps=checkpoint_steps,
        transforms="".join(f"\n        {it}," for it in transforms) + "\n    " * bool(transforms),
    )
    return Recipe(source, notes)


def _check(run: TrainingRun, layout: Layout, system: System) -> None:
    if problem := torchtitan_problem(run, layout):
        raise InvalidInput(
            f"{problem} For plans that it can run, set `framework: torch-fsdp` in the job."
        )
    # Block-scaled arithmetic came with FP4.
    is_block_scaled = run.precision in _QUANTISED and "fp4" in system.chip.flops_per_s
    if run.precision != "bf16" and not is_block_scaled:
        raise InvalidInput(
            f"torchtitan 0.4 has no {run.precision} on {system.chip.name}: it trains in bf16, or "
            "in MXFP8 and NVFP4 on chips that have them. Set precision to bf16."
        )


def _dispatcher_transform(run: TrainingRun, layout: Layout, dispatcher: str) -> str:
    settings: dict[str, object] = {
        "dispatcher": f"token_dispatcher.{dispatcher}TokenDispatcher",
        "num_max_tokens_per_rank": -(-layout.micro_batch * run.seq_len // (layout.cp * layout.tp)),
    }
    if run.precision in _QUANTISED:
        settings["kwargs"] = f'{{"pad_multiple": {_PADDED_ROWS}}}'
    return (
        f"transform.TokenDispatcherTransform(\n            {_arguments(settings, 12)},\n        )"
    )


def _model_of(shape: ModelShape) -> tuple[str, str]:
    if found := _FLAVORS.get((shape.layers, shape.hidden, shape.vocab)):
        return f"torchtitan.models.{found[0]}", found[1]
    return "my_model", "default"


def _parallelism(run: TrainingRun, layout: Layout) -> dict[str, object]:
    # Experts are spread over the ranks that shard, so those are kept even without sharding.
    is_replicated = layout.sharding == "none" and (layout.tp * layout.cp) % layout.ep == 0
    settings: dict[str, object] = {
        "data_parallel_replicate_degree": layout.dp if is_replicated else 1,
        "data_parallel_shard_degree": 1 if is_replicated else layout.dp,
        "tensor_parallel_degree": layout.tp,
        "pipeline_parallel_degree": layout.pp,
        "expert_parallel_degree": layout.ep,
        "enable_sequence_parallel": layout.sequence_parallel,
        "fsdp_reshard_after_forward": '"always"' if layout.sharding == "fsdp" else '"never"',
        "fsdp_defer_gradient_reduction": layout.sharding in ("none", "zero1"),
    }
    if layout.pp > 1:
        settings |= {
            "pipeline_parallel_schedule": '"Interleaved1F1B"' if layout.vp > 1 else '"1F1B"',
            "num_pp_microbatches": micro_batches(run, layout),
            "pipeline_parallel_module_fqns_per_model_part": _parts(run, layout),
        }
    return settings


def _parts(run: TrainingRun, layout: Layout) -> str:
    layers = (f"layers.{index}" for index in itertools.count())
    parts = [list(itertools.islice(layers, size)) for size in chunk_layers(run, layout)]
    parts[0].insert(0, "tok_embeddings")
    parts[-1] += ["norm", "lm_head"]
    listed = ", ".join(map(str, parts)).replace("'", '"')
    return f"[\n{textwrap.indent(textwrap.fill(listed, 88), ' ' * 12)}\n        ]"


def _model_settings(run: TrainingRun, layout: Layout) -> dict[str, object]:
    settings: dict[str, object] = {"seq_len": run.seq_len, "parallelism": "parallelism"}
    if layout.cp > 1:
        settings["attn_backend"] = '"flex"'
    if run.prediction_layers:
        settings["num_mtp_layers"] = run.prediction_layers
    if kind := _QUANTISED.get(run.precision):
        converters = [f'transform.{kind}LinearConverter.Config(fqns=["layers"])']
        grouped = f"transform.{kind}GroupedLinearConverter.Config(pad_multiple={_PADDED_ROWS})"
        converters += [grouped] * bool(run.shape.experts)
        settings["converters"] = f"[{', '.join(converters)}]"
    return settings


def _arguments(settings: Mapping[str, object], indent: int) -> str:
    return f",\n{' ' * indent}".join(f"{name}={value}" for name, value in settings.items())
