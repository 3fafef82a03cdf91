"""Memory on one chip at the peak of a training step."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from myriad.errors import InvalidInput
from myriad_hwsim.catalog import System
from myriad_hwsim.training.frameworks import Framework
from myriad_hwsim.training.layout import (
    SHARDS_GRADIENTS,
    Layout,
    Stage,
    distinct_stages,
    grouping_problem,
    interleave_group,
    micro_batches,
    sharding_in,
    split_layers,
)
from myriad_hwsim.training.machine import framework_of
from myriad_hwsim.training.run import ELEMENT_BYTES, PRECISIONS, TrainingRun
from myriad_hwsim.training.slices import LayerSlice, layer_slice, layers_run, stage_weights

_OPTIMIZER_BYTES = 12  # Adam's two moments and the master weight, in FP32
_UPDATE_BYTES = 4  # the FP32 copy of a gradient, which lives while the optimizer runs
_SCORE_BYTES = 5  # the softmax, its dropout mask and the result
_LOGIT_BYTES = 6  # as computed, and again in FP32 for the loss
# Eager PyTorch keeps more: FP32 log-probabilities, their gradient and the logits' gradient,
_EAGER_LOGIT_BYTES = 14
# and a norm's input in FP32, with its result before scaling.
_EAGER_NORM_BYTES = 6
# The driver and the collective library's buffers: this much, or this share of a small memory.
_RUNTIME_BYTES, _RUNTIME_SHARE = 4e9, 0.04
_FRAGMENT_SHARE = 0.04  # lost by an allocator that nobody has tuned
MOST_RESERVED_SHARE = _RUNTIME_SHARE + _FRAGMENT_SHARE
# One in use and one arriving: for layers that FSDP gathers, or whose activations wait on the host.
_RESIDENT_LAYERS = 2
_HOST_BYTES = 100e9  # assumed to be free for each chip


@dataclass(frozen=True, slots=True)
class MemoryUse:
    """On one chip, at the peak of a step."""

    weights_bytes: float
    gradients_bytes: float
    optimizer_bytes: float
    activations_bytes: float
    runtime_bytes: float
    capacity_bytes: float

    @property
    def total_bytes(self) -> float:
        state_bytes = self.weights_bytes + self.gradients_bytes + self.optimizer_bytes
        return state_bytes + self.activations_bytes + self.runtime_bytes

    @property
    def fits(self) -> bool:
        return self.total_bytes <= self.capacity_bytes


def memory_per_chip(
    run: TrainingRun, layout: Layout, system: System, *, lean: bool = False
) -> MemoryUse:
    """Memory on the fullest chip.

    Jobs are planned with their framework's usual settings. `lean` asks instead whether a tuned
    run could fit: norms and activation functions fused into the next matrix, a fused loss, a tuned
    allocator, and recomputation's checkpoints on the host where the framework can keep them there.
    """
    if problem := grouping_problem(run, layout):
        raise InvalidInput(problem)
    count = micro_batches(run, layout)
    return fullest(
        stage_memory(run, layout, system, stage, count, lean=lean)
        for stage, _ in distinct_stages(split_layers(run, layout.pp))
    )


def fullest(uses: Iterable[MemoryUse]) -> MemoryUse:
    return max(uses, key=lambda use: use.total_bytes)


def stage_memory(
    run: TrainingRun,
    layout: Layout,
    system: System,
    stage: Stage,
    micro_batches: int,
    *,
    lean: bool = False,
) -> MemoryUse:
    """Memory on each chip of one stage. `layout.pp` is not used: the stage knows its pipeline."""
    layer, framework = layer_slice(run.shape, layout), framework_of(run, system)
    sharding, lean = sharding_in(stage, layout, framework), lean and framework.fused
    held, trained, (replicas, expert_replicas) = stage_weights(run, layout, layer, stage)
    weights = held.shared + held.routed
    gradients = optimized = trained.shared + trained.routed
    in_transit = _RESIDENT_LAYERS / max(_RESIDENT_LAYERS, stage.layers)
    if sharding != "none":
        optimized = trained.shared / replicas + trained.routed / expert_replicas
    if sharding in SHARDS_GRADIENTS:
        gradients = min(gradients, optimized + gradients * in_transit / 2)
    if sharding == "fsdp":
        shard = held.shared / replicas + held.routed / expert_replicas
        weights = min(weights, shard + weights * in_transit)
    if stage.first:
        weights += run.shape.vision_parameters / (layout.tp * layout.ep)
    activations = _activation_bytes(run, layout, layer, stage, micro_batches, framework, lean)
    if not lean:
        activations = max(activations, optimized * _UPDATE_BYTES)
    capacity = system.chip.memory_bytes
    fragments = 0 if lean else capacity * _FRAGMENT_SHARE
    return MemoryUse(
        weights * ELEMENT_BYTES,
        gradients * ELEMENT_BYTES,
        optimized * _OPTIMIZER_BYTES,
        activations,
        min(_RUNTIME_BYTES, capacity * _RUNTIME_SHARE) + fragments,
        capacity,
    )


def _activation_bytes(
    run: TrainingRun,
    layout: Layout,
    layer: LayerSlice,
    stage: Stage,
    micro_batches: int,
    framework: Framework,
    lean: bool,
) -> float:
    shape, vp = run.shape, layout.vp
    sequence_split = layout.tp if layout.sequence_parallel or framework.compiled else 1
    operand_bytes = max(1, PRECISIONS[run.precision].operand_bytes)
    whole, selective = _saved_bytes_per_token(layer, sequence_split, operand_bytes, lean)
    if not framework.fused:
        eager = _eager_bytes_per_token(layer, sequence_split)
        whole, selective = whole + eager, selective + eager
    scores = 0 if layout.flash_attention else layer.heads * run.seq_len
    whole += _SCORE_BYTES * scores
    layer_input = ELEMENT_BYTES * shape.hidden / sequence_split
    kept = {"none": whole, "selective": selective, "full": layer_input}[layout.recompute]

    chunks = _chunks_in_flight(stage, vp, micro_batches)
    layers = chunks * layers_run(run, stage) / vp
    tokens = layout.micro_batch * run.seq_len / layout.cp
    saved = tokens * layers * kept
    if lean and framework.offloads_activations and layout.recompute != "none":
        saved = max(saved - _HOST_BYTES, tokens * min(layers, _RESIDENT_LAYERS) * kept)
    received = chunks * layer_input if stage.depth > 1 else 0
    # The loss is done with its logits before any layer is recomputed.
    transient = whole - kept + (0 if lean else _backward_bytes_per_token(layer, scores))
    if stage.last:
        transient = max(transient, _loss_bytes_per_token(run, layout, framework, lean))
    return saved + tokens * (received + transient)


def _loss_bytes_per_token(
    run: TrainingRun, layout: Layout, framework: Framework, lean: bool
) -> float:
    logits = (1 + run.prediction_layers) * run.shape.vocab
    if not framework.fused:
        # A plain loss needs whole rows, so every chip of tp gathers them beside its own part.
        return logits * (_EAGER_LOGIT_BYTES + (ELEMENT_BYTES / layout.tp if layout.tp > 1 else 0))
    return logits / layout.tp * (ELEMENT_BYTES if lean else _LOGIT_BYTES)


@lru_cache(maxsize=4096)
def _backward_bytes_per_token(layer: LayerSlice, scores: float) -> float:
    """The gradients going into and out of the layer's widest operation."""
    widest = max(mlp.visits * mlp.matrices[0].outputs for mlp in layer.mlps)
    return 2 * ELEMENT_BYTES * max(widest, scores)


def _eager_bytes_per_token(layer: LayerSlice, sequence_split: int) -> float:
    """What autograd keeps besides, when norms and a gated activation are several operations."""
    shape = layer.shape
    norms = 2 * (_EAGER_NORM_BYTES - ELEMENT_BYTES) * shape.hidden / sequence_split
    gates = sum(mlp.layer_share * mlp.visits * mlp.matrices[1].inputs for mlp in layer.mlps)
    return norms + shape.gated_mlp * ELEMENT_BYTES * gates


def _chunks_in_flight(stage: Stage, vp: int, micro_batches: int) -> int:
    """Forward passes that a 1F1B schedule runs on this stage before its first backward pass."""
    later_stages = stage.depth - 1 - stage.position
    if vp == 1:
        return min(later_stages + 1, micro_batches)
    warm_up = 2 * later_stages + (vp - 1) * interleave_group(micro_batches, stage.depth)
    return min(warm_up + 1, micro_batches * vp)


@lru_cache(maxsize=4096)
def _saved_bytes_per_token(
    layer: LayerSlice, sequence_split: int, operand_bytes: float, lean: bool
) -> tuple[float, float]:
    """What one layer keeps for its backward pass: with no recomputation, and with selective."""
    shape = layer.shape
    norms = 2 * shape.hidden / sequence_split
    inputs = layer.heads * shape.head_dim + layer.kv_heads * (shape.head_dim + shape.value_dim)
    kept = ELEMENT_BYTES * (norms + layer.heads * shape.value_dim)
    cheap = 0.0 if lean else operand_bytes * norms
    if shape.latent:
        kept += ELEMENT_BYTES * layer.attention[0].outputs
        cheap += ELEMENT_BYTES * inputs
    else:
        kept += ELEMENT_BYTES * inputs
    for mlp in layer.mlps:
        up, down = mlp.matrices
        rows = mlp.layer_share * mlp.visits
        activated = 0.0 if lean else rows * operand_bytes * down.inputs
        kept += rows * ELEMENT_BYTES * up.outputs
        if mlp.routed:
            kept += rows * operand_bytes * shape.hidden
            cheap += activated
        else:
            kept += activated
    return kept + cheap, kept
