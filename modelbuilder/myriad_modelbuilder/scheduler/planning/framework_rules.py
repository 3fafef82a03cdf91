"""What each training framework refuses to start, beyond what no framework could do.

The rules are those of Megatron-LM's argument checks, megatron-core, Transformer Engine and
torchtitan 0.4.
"""

from myriad_hwsim.catalog import System
from myriad_hwsim.models import ModelShape
from myriad_hwsim.training import SHARDINGS, Layout, TrainingRun, expert_tp, framework_of

FSDP_SHARDINGS = ("zero2", "fsdp")
# On these chips Megatron orders tensor and context traffic by giving the device one queue of
# work, which FSDP cannot run with.
ONE_QUEUE_ARCHITECTURES = frozenset({"ampere", "hopper"})
STACKS_WITHOUT_TORCH = frozenset({"xla"})
_QUANTISED_WIDTH_UNIT = 16


def runs_megatron(run: TrainingRun, system: System) -> bool:
    return framework_of(run, system).name.startswith(("megatron", "mindspeed"))


def runs_torchtitan(run: TrainingRun, system: System) -> bool:
    return framework_of(run, system).name.startswith("torch")


def has_framework(run: TrainingRun, system: System) -> bool:
    return not (runs_megatron(run, system) and system.stack in STACKS_WITHOUT_TORCH)


def pipeline_shardings(run: TrainingRun, system: System) -> tuple[str, ...]:
    """Those that save a pipeline any memory.

    torchtitan starts with the others too, but holds a stage's gradients whole until the step ends.
    """
    if runs_megatron(run, system) or runs_torchtitan(run, system):
        return tuple(sharding for sharding in SHARDINGS if sharding not in FSDP_SHARDINGS)
    return SHARDINGS


def framework_problem(run: TrainingRun, layout: Layout, system: System) -> str | None:
    """Why the run's framework cannot start this layout, or None."""
    if runs_megatron(run, system):
        return megatron_problem(run, layout, system)
    return torchtitan_problem(run, layout) if runs_torchtitan(run, system) else None


def megatron_problem(run: TrainingRun, layout: Layout, system: System) -> str | None:
    return (
        _megatron_sharding_problem(layout, system)
        or _megatron_expert_problem(run, layout)
        or _megatron_kernel_problem(run, layout)
    )


def torchtitan_problem(run: TrainingRun, layout: Layout) -> str | None:
    shape, tp = run.shape, layout.tp
    if shape.kv_heads % tp:
        return f"torchtitan needs tp {tp} to divide the model's {shape.kv_heads} KV heads."
    if shape.experts and layout.ep < tp:
        return f"torchtitan needs an ep of at least tp, which is {tp}."
    if shape.experts and expert_tp(shape, layout) > 1:
        return f"torchtitan keeps each expert whole, and tp {tp} would split this model's."
    if layout.pp > 1 and shape.tied_embeddings:
        return "torchtitan has no pipeline for a model with tied embeddings."
    if layout.pp > 1 and run.prediction_layers:
        return "torchtitan has no pipeline for a model with multi-token prediction."
    return None


def _megatron_sharding_problem(layout: Layout, system: System) -> str | None:
    if layout.sharding not in FSDP_SHARDINGS:
        return None
    if layout.pp > 1:
        return f"Megatron's FSDP has no pipeline, so sharding {layout.sharding} needs pp 1."
    if layout.tp * layout.cp > 1 and system.chip.architecture in ONE_QUEUE_ARCHITECTURES:
        return (
            f"Megatron cannot join sharding {layout.sharding} with tp or cp on {system.chip.name}: "
            "they need CUDA_DEVICE_MAX_CONNECTIONS to be 1, and FSDP needs it not to be."
        )
    return None


def _megatron_expert_problem(run: TrainingRun, layout: Layout) -> str | None:
    shape, tp = run.shape, layout.tp
    if shape.experts is None:
        return None
    if tp > 1 and not layout.sequence_parallel:
        return (
            f"Megatron needs sequence parallelism for experts under tp {tp}, "
            f"and so a seq_len that divides by {tp * layout.cp}."
        )
    if layout.ep > 1 and run.precision == "fp16":
        return "Megatron has no expert parallelism in fp16."
    if shape.experts.shared_width % tp:
        return f"tp {tp} must divide the shared experts' width of {shape.experts.shared_width}."
    if _has_linear_biases(shape) and expert_tp(shape, layout) > 1:
        return f"Megatron cannot split experts that have biases, as tp {tp} would."
    return None


def _megatron_kernel_problem(run: TrainingRun, layout: Layout) -> str | None:
    shape, group = run.shape, layout.tp * layout.cp
    if layout.cp > 1 and shape.window_layers and shape.kv_heads % group:
        return (
            "Megatron shares out the heads of a sliding window, so tp × cp = "
            f"{group} must divide the model's {shape.kv_heads} KV heads."
        )
    if run.precision in ("bf16", "fp16"):
        return None
    widths = [shape.mlp_width // layout.tp]
    if experts := shape.experts:
        widths += [experts.width // expert_tp(shape, layout), experts.shared_width // layout.tp]
    if odd := [width for width in widths if width % _QUANTISED_WIDTH_UNIT]:
        return (
            f"Megatron's {run.precision} kernels need widths that divide by "
            f"{_QUANTISED_WIDTH_UNIT}, and tp {layout.tp} leaves an MLP {odd[0]} wide."
        )
    return None


def _has_linear_biases(shape: ModelShape) -> bool:
    """Whether a layer has vectors beyond two norms and the biases of queries, keys and values."""
    return shape.layer_vector_parameters > 2 * shape.hidden + shape.attention_matrices[0].outputs
