"""A training layout as Megatron-LM's command-line flags."""

import itertools
from typing import NamedTuple

from myriad_hwsim.catalog import System
from myriad_hwsim.training import (
    Layout,
    TrainingRun,
    expert_tp,
    framework_of,
    micro_batches,
    split_layers,
)
from myriad_hwsim.training.layout import interleave_group

_PRECISIONS = {
    "bf16": ["--bf16", "--grad-reduce-in-bf16"],
    "fp16": ["--fp16"],
    "fp8": ["--bf16", "--grad-reduce-in-bf16", "--fp8-format hybrid"],
    "fp4": ["--bf16", "--grad-reduce-in-bf16", "--fp4-format e2m1"],
}
_SHARDING_STRATEGIES = {"zero2": "optim_grads", "fsdp": "optim_grads_params"}


class MegatronLaunch(NamedTuple):
    """The flags that a layout decides. The model's own, the data's and the optimiser's are not."""

    flags: list[str]
    notes: list[str]


def megatron_launch(run: TrainingRun, layout: Layout, system: System) -> MegatronLaunch:
    framework, notes = framework_of(run, system), []
    batch = micro_batches(run, layout) * layout.dp * layout.micro_batch
    if batch != run.global_batch:
        notes.append(
            f"Megatron-LM gives every replica the same work, so the batch is rounded up from "
            f"{run.global_batch:,} to {batch:,}. The step takes as long."
        )
    if not run.trains_weights:
        notes.append("These flags set the layout alone; the LoRA adapters are set up elsewhere.")
    if not framework.lineage.startswith("megatron"):
        notes.append(f"The times are for {framework.name}, which names these settings otherwise.")
    flags = [
        f"--tensor-model-parallel-size {layout.tp}",
        f"--pipeline-model-parallel-size {layout.pp}",
        f"--context-parallel-size {layout.cp}",
        *_expert_flags(run, layout),
        *_pipeline_flags(run, layout),
        f"--seq-length {run.seq_len}",
        f"--micro-batch-size {layout.micro_batch}",
        f"--global-batch-size {batch}",
        *_PRECISIONS[run.precision],
        *_tensor_flags(layout, overlap="tp" in framework.overlaps, system=system),
        *_sharding_flags(run, layout, overlap="dp" in framework.overlaps),
        *_recompute_flags(run, layout),
    ]
    return MegatronLaunch(flags, notes)


def _expert_flags(run: TrainingRun, layout: Layout) -> list[str]:
    if run.shape.experts is None:
        return []
    return [
        f"--expert-model-parallel-size {layout.ep}",
        f"--expert-tensor-parallel-size {expert_tp(run.shape, layout)}",
        "--moe-token-dispatcher-type alltoall",
        "--moe-grouped-gemm",
    ]


def _pipeline_flags(run: TrainingRun, layout: Layout) -> list[str]:
    pp, vp, flags = layout.pp, layout.vp, []
    if run.shape.layers % (pp * vp):
        flags.append(f"--pipeline-model-parallel-layout '{_chunk_pattern(run, pp, vp)}'")
    elif vp > 1:
        flags.append(f"--num-layers-per-virtual-pipeline-stage {run.shape.layers // (pp * vp)}")
    if vp > 1 and (group := interleave_group(micro_batches(run, layout), pp)) != pp:
        flags.append(f"--microbatch-group-size-per-virtual-pipeline-stage {group}")
    return flags


def _chunk_pattern(run: TrainingRun, pp: int, vp: int) -> str:
    """Every chunk in the order that a token meets them: E embeds, t is a layer, L is the loss."""
    by_stage = []
    for stage in split_layers(run, pp):
        each, larger = divmod(stage.layers, vp)
        sizes = [each + (chunk < larger) for chunk in range(vp)]
        # The embedding's chunk, like the loss's, is one of the smaller ones.
        by_stage.append(sizes[::-1] if stage.first else sizes)
    sizes = [size for turn in zip(*by_stage, strict=True) for size in turn]
    chunks = ["t" * size if size < 4 else f"t*{size}" for size in sizes]
    chunks[0] = f"E{chunks[0]}"
    chunks[-1] += "m" * run.prediction_layers + "L"
    runs = [(chunk, len(list(alike))) for chunk, alike in itertools.groupby(chunks[:-1])]
    repeated = (f"({chunk}|)*{n}," if n > 2 else f"{chunk}|" * n for chunk, n in runs)
    return "".join(repeated) + chunks[-1]


def _tensor_flags(layout: Layout, overlap: bool, system: System) -> list[str]:
    if layout.tp == 1 or not layout.sequence_parallel:
        return []
    overlap &= layout.tp <= system.chips_per_domain
    return ["--sequence-parallel", *(["--tp-comm-overlap"] if overlap else [])]


def _sharding_flags(run: TrainingRun, layout: Layout, overlap: bool) -> list[str]:
    flags = ["--overlap-grad-reduce"] if overlap else []
    if layout.sharding == "none":
        return flags
    flags = [
        "--use-distributed-optimizer",
        *flags,
        *(["--overlap-param-gather"] if overlap else []),
    ]
    if strategy := _SHARDING_STRATEGIES.get(layout.sharding):
        flags += [
            "--use-megatron-fsdp",
            f"--data-parallel-sharding-strategy {strategy}",
            "--ckpt-format fsdp_dtensor",
        ]
    return flags + (["--fp8-param-gather"] if run.precision == "fp8" else [])


def _recompute_flags(run: TrainingRun, layout: Layout) -> list[str]:
    if layout.recompute == "none":
        return []
    flags = [f"--recompute-granularity {layout.recompute}"]
    if layout.recompute == "full":
        return [*flags, "--recompute-method uniform", "--recompute-num-layers 1"]
    used = {"layernorm": True, "moe_act": run.shape.experts, "mla_up_proj": run.shape.latent}
    return [*flags, f"--recompute-modules {' '.join(name for name in used if used[name])}"]
