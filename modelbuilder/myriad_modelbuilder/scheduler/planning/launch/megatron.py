"""A training plan as the arguments and the environment of Megatron-LM's `pretrain_gpt.py`."""

import itertools

from myriad.resources import Plan
from myriad.specs.jobs import TrainingSpec
from myriad_hwsim.catalog import System
from myriad_hwsim.training import (
    Layout,
    TrainingRun,
    expert_tp,
    framework_of,
    interleave_group,
    micro_batches,
)
from myriad_modelbuilder.scheduler.planning.framework_rules import (
    FSDP_SHARDINGS,
    megatron_problem,
    runs_megatron,
)
from myriad_modelbuilder.scheduler.planning.launch.megatron_model import MegatronModel
from myriad_modelbuilder.scheduler.planning.launch.settings import (
    Launch,
    Option,
    batch_notes,
    chunk_layers,
    deepep_backend,
    planned_run,
    step_count,
    switches,
)

_BF16: list[Option] = [("--bf16",), ("--grad-reduce-in-bf16",)]
_PRECISIONS: dict[str, list[Option]] = {
    "bf16": _BF16,
    "fp16": [("--fp16",)],
    # The default recipe, delayed scaling, cannot recompute norms or the experts' activations.
    "fp8": [*_BF16, ("--fp8-format", "hybrid"), ("--fp8-recipe", "tensorwise")],
    "fp4": [*_BF16, ("--fp4-format", "e2m1")],
}
_SHARDING_STRATEGIES = {"zero2": "optim_grads", "fsdp": "optim_grads_params"}
_USUAL_QUEUES = 8  # CUDA's own default
_NEEDS_NO_QUEUE_LIMIT = frozenset({"blackwell", "blackwell-ultra", "rubin"})


def megatron_launch(spec: TrainingSpec, plan: Plan, system: System) -> Launch | None:
    """All but the data, the tokenizer and the optimiser. None if Megatron cannot run the plan.

    No argument holds a space or a quote, so `" ".join(launch.arguments)` may be kept in a
    variable that a shell expands.
    """
    if len(plan.shares) > 1:
        return None
    run, layout = planned_run(spec, plan)
    if megatron_problem(run, layout, system):
        return None
    framework, model = framework_of(run, system), MegatronModel(run, spec.model)
    batch = micro_batches(run, layout) * layout.dp * layout.micro_batch
    notes = [*batch_notes(run, batch), *model.notes()]
    if not run.trains_weights:
        notes.append("Megatron-LM's own script has no LoRA: give these flags to one that has.")
    if not runs_megatron(run, system):
        notes.append(f"The times are for {framework.name}, which names these settings otherwise.")
    if deepep_backend(run, layout, system):
        notes.append(
            "The flex dispatcher needs DeepEP, as in NVIDIA's NeMo containers. With Transformer "
            "Engine 2.1 or later, add --moe-permute-fusion."
        )
    options = [
        ("--tensor-model-parallel-size", layout.tp),
        ("--pipeline-model-parallel-size", layout.pp),
        ("--context-parallel-size", layout.cp),
        *([("--cp-comm-type", "a2a")] if layout.cp > 1 and run.shape.window_layers else []),
        *_expert_options(run, layout, system),
        *_pipeline_options(run, layout),
        ("--seq-length", run.seq_len),
        ("--micro-batch-size", layout.micro_batch),
        ("--global-batch-size", batch),
        ("--train-iters", step_count(spec, batch)),
        *_PRECISIONS[run.precision],
        *_tensor_options(layout, "tp" in framework.overlaps, system),
        *_sharding_options(run, layout, "dp" in framework.overlaps),
        *_recompute_options(run, layout),
        *model.options(),
    ]
    return Launch(options, _environment(layout, system), notes)


def _environment(layout: Layout, system: System) -> dict[str, str]:
    if layout.sharding in FSDP_SHARDINGS:  # Many containers set it to 1.
        return {"CUDA_DEVICE_MAX_CONNECTIONS": str(_USUAL_QUEUES)}
    if layout.tp * layout.cp > 1 and system.chip.architecture not in _NEEDS_NO_QUEUE_LIMIT:
        return {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    return {}


def _groups_experts(run: TrainingRun) -> bool:
    return run.shape.experts is not None and run.precision != "fp16"


def _expert_options(run: TrainingRun, layout: Layout, system: System) -> list[Option]:
    if run.shape.experts is None:
        return []
    return [
        ("--expert-model-parallel-size", layout.ep),
        ("--expert-tensor-parallel-size", expert_tp(run.shape, layout)),
        *_dispatcher_options(run, layout, system),
        *switches({"--moe-grouped-gemm": _groups_experts(run)}),
    ]


def _dispatcher_options(run: TrainingRun, layout: Layout, system: System) -> list[Option]:
    if not (backend := deepep_backend(run, layout, system)):
        return [("--moe-token-dispatcher-type", "alltoall")]
    return [("--moe-token-dispatcher-type", "flex"), ("--moe-flex-dispatcher-backend", backend)]


def _pipeline_options(run: TrainingRun, layout: Layout) -> list[Option]:
    pp, vp, layers = layout.pp, layout.vp, run.shape.layers
    options: list[Option] = []
    if layers % (pp * vp):
        options.append(("--pipeline-model-parallel-layout", _chunk_pattern(run, layout)))
    elif vp > 1:
        options.append(("--num-layers-per-virtual-pipeline-stage", layers // (pp * vp)))
    if vp > 1 and (group := interleave_group(micro_batches(run, layout), pp)) != pp:
        options.append(("--microbatch-group-size-per-virtual-pipeline-stage", group))
    return options


def _chunk_pattern(run: TrainingRun, layout: Layout) -> str:
    """E embeds, t is a layer, m predicts a further token, and L is the loss."""
    chunks = ["t" * size if size < 4 else f"t*{size}" for size in chunk_layers(run, layout)]
    chunks[0] = f"E{chunks[0]}"
    chunks[-1] += "m" * run.prediction_layers + "L"
    runs = [(chunk, len(list(alike))) for chunk, alike in itertools.groupby(chunks[:-1])]
    repeated = (f"({chunk}|)*{n}," if n > 2 else f"{chunk}|" * n for chunk, n in runs)
    return "".join(repeated) + chunks[-1]


def _tensor_options(layout: Layout, overlap: bool, system: System) -> list[Option]:
    if layout.tp == 1 or not layout.sequence_parallel:
        return []
    overlap &= layout.tp <= system.chips_per_domain
    return switches({"--sequence-parallel": True, "--tp-comm-overlap": overlap})


def _sharding_options(run: TrainingRun, layout: Layout, overlap: bool) -> list[Option]:
    is_sharded = layout.sharding != "none"
    options = switches(
        {
            "--use-distributed-optimizer": is_sharded,
            "--overlap-grad-reduce": overlap,
            "--overlap-param-gather": overlap and is_sharded,
            "--fp8-param-gather": is_sharded and run.precision == "fp8",
        }
    )
    if strategy := _SHARDING_STRATEGIES.get(layout.sharding):
        options += [
            ("--use-megatron-fsdp",),
            ("--data-parallel-sharding-strategy", strategy),
            ("--ckpt-format", "fsdp_dtensor"),
        ]
    return options


def _recompute_options(run: TrainingRun, layout: Layout) -> list[Option]:
    if layout.recompute == "none":
        return []
    granularity = ("--recompute-granularity", layout.recompute)
    if layout.recompute == "full":
        return [granularity, ("--recompute-method", "uniform"), ("--recompute-num-layers", 1)]
    used = {"layernorm": True, "moe_act": _groups_experts(run), "mla_up_proj": run.shape.latent}
    return [granularity, ("--recompute-modules", *(name for name in used if used[name]))]
