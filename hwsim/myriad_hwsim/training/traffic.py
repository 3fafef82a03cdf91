"""What a stage's chips send to each other, and how often."""

import math
from typing import NamedTuple

from myriad_hwsim.collectives import Op
from myriad_hwsim.training.frameworks import Framework
from myriad_hwsim.training.layout import Layout, Stage, expert_tp
from myriad_hwsim.training.run import ELEMENT_BYTES, TrainingRun
from myriad_hwsim.training.slices import LayerSlice, StageWeights

# Megatron's rule for a gradient bucket: large enough that each rank's share fills the link.
_BUCKET_PARAMETERS = 40e6
_BUCKET_PARAMETERS_PER_RANK = 1e6


class Transfer(NamedTuple):
    group: str  # tp, cp, ep or pp; or the replicas of shared weights (dp) or of experts (edp)
    op: Op
    size_bytes: float
    times: float


class WeightTraffic(NamedTuple):
    """Transfers that precede a forward pass, and those that go with a backward pass."""

    forward: list[Transfer]
    backward: list[Transfer]


def activation_bytes(run: TrainingRun, layout: Layout) -> float:
    """One micro-batch between two layers, as a tensor-parallel group holds it."""
    return layout.micro_batch * run.seq_len / layout.cp * run.shape.hidden * ELEMENT_BYTES


def tensor_traffic(run: TrainingRun, layout: Layout, layer: LayerSlice) -> list[Transfer]:
    """In one layer, for one micro-batch. Each split block sums its output, or its gradient."""
    if layout.tp == 1:
        return []
    blocks = 1 + sum(mlp.layer_share for mlp in layer.mlps if not mlp.routed)
    if run.shape.experts and expert_tp(run.shape, layout) > 1:
        # Tokens that were dispatched are gathered once for each expert that they visit.
        copies = run.shape.experts.active if layout.ep > 1 else 1
        blocks += copies * run.shape.expert_layers / run.shape.layers
    size, times = activation_bytes(run, layout), blocks * _passes(layout)
    if not layout.sequence_parallel:
        return [Transfer("tp", Op.ALL_REDUCE, size, times)]
    return [
        Transfer("tp", Op.ALL_GATHER, size, times),
        Transfer("tp", Op.REDUCE_SCATTER, size, times),
    ]


def context_traffic(run: TrainingRun, layout: Layout, layer: LayerSlice) -> list[Transfer]:
    """In one layer, for one micro-batch. Keys and values go round, and their gradients return."""
    if layout.cp == 1:
        return []
    numbers = layer.kv_heads * (run.shape.head_dim + run.shape.value_dim)
    size = layout.micro_batch * run.seq_len * numbers * ELEMENT_BYTES
    return [
        Transfer("cp", Op.ALL_GATHER, size, 2 if layout.recompute == "none" else 3),
        Transfer("cp", Op.REDUCE_SCATTER, size, 1),
    ]


def expert_traffic(run: TrainingRun, layout: Layout) -> list[Transfer]:
    """In the average layer, for one micro-batch. Tokens go to their experts and come back."""
    shape = run.shape
    if layout.ep == 1 or shape.experts is None:
        return []
    size = activation_bytes(run, layout) / layout.tp * shape.experts.active
    times = 2 * _passes(layout) * shape.expert_layers / shape.layers
    return [Transfer("ep", Op.ALL_TO_ALL, size, times)]


def _passes(layout: Layout) -> int:
    return 3 if layout.recompute == "full" else 2


def handover_traffic(run: TrainingRun, layout: Layout) -> list[Transfer]:
    """To pass one micro-batch to the next stage. Each chip sends its tp-th of it."""
    size = activation_bytes(run, layout)
    send = Transfer("pp", Op.SEND, size / layout.tp, 1)
    if layout.tp > 1 and not layout.sequence_parallel:
        return [send, Transfer("tp", Op.ALL_GATHER, size, 1)]
    return [send]


def micro_batch_weight_traffic(
    layout: Layout, stage: Stage, weights: StageWeights
) -> WeightTraffic:
    """For every micro-batch, layer by layer: what sharding leaves no room to put off."""
    traffic = WeightTraffic([], [])
    if layout.sharding not in ("zero2", "fsdp"):
        return traffic
    layers = max(1, stage.layers)
    for group, held, trained, replicas in zip(("dp", "edp"), *weights, strict=True):
        if replicas > 1 and held and layout.sharding == "fsdp":
            gather = Transfer(group, Op.ALL_GATHER, held * ELEMENT_BYTES / layers, layers)
            traffic.forward.append(gather)
            traffic.backward.append(gather)
        if replicas > 1 and trained:
            size = trained * ELEMENT_BYTES / layers
            traffic.backward.append(Transfer(group, Op.REDUCE_SCATTER, size, layers))
    return traffic


def step_weight_traffic(
    layout: Layout, weights: StageWeights, framework: Framework
) -> WeightTraffic:
    """Once a step: gradients are summed over replicas, and updated shards are gathered."""
    traffic = WeightTraffic([], [])
    if layout.sharding == "fsdp":
        return traffic
    for group, _, trained, replicas in zip(("dp", "edp"), *weights, strict=True):
        if replicas == 1 or not trained:
            continue
        bucket = max(_BUCKET_PARAMETERS, _BUCKET_PARAMETERS_PER_RANK * replicas)
        buckets = math.ceil(trained / bucket) if "dp" in framework.overlaps else 1
        size = trained * ELEMENT_BYTES / buckets
        if layout.sharding == "none":
            traffic.backward.append(Transfer(group, Op.ALL_REDUCE, size, buckets))
            continue
        if layout.sharding == "zero1":
            traffic.backward.append(Transfer(group, Op.REDUCE_SCATTER, size, buckets))
        traffic.forward.append(Transfer(group, Op.ALL_GATHER, size, buckets))
    return traffic


def tied_embedding_traffic(run: TrainingRun, layout: Layout, stage: Stage) -> list[Transfer]:
    """Once a step, the pipeline's two ends exchange the gradients of the table that both hold."""
    if not (run.shape.tied_embeddings and run.trains_weights and stage.first != stage.last):
        return []
    size = run.shape.head_parameters / layout.tp * ELEMENT_BYTES
    return [Transfer("pp", Op.SEND, size, 1)]
