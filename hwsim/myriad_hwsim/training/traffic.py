"""What a stage's chips send to each other, and how often."""

import math
from typing import NamedTuple

from myriad_hwsim.collectives import Op
from myriad_hwsim.training.frameworks import Framework
from myriad_hwsim.training.layout import SHARDS_GRADIENTS, Layout, Stage
from myriad_hwsim.training.run import ELEMENT_BYTES, TrainingRun
from myriad_hwsim.training.slices import LayerSlice, StageWeights

# Megatron's rule for a gradient bucket: large enough that each rank's share fills the link.
_BUCKET_PARAMETERS = 40e6
_BUCKET_PARAMETERS_PER_RANK = 1e6


class Transfer(NamedTuple):
    group: str  # tp, cp, ep, etp or pp; or the replicas of shared weights (dp) or experts (edp)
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
    size, times = activation_bytes(run, layout), blocks * passes_sent(layout)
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


def passes_sent(layout: Layout) -> int:
    """Forward and backward, and forward again where all is recomputed."""
    return 3 if layout.recompute == "full" else 2


def handover_traffic(run: TrainingRun, layout: Layout) -> list[Transfer]:
    """To pass one micro-batch to the next stage. Each chip sends its tp-th of it."""
    size = activation_bytes(run, layout)
    send = Transfer("pp", Op.SEND, size / layout.tp, 1)
    if layout.tp > 1 and not layout.sequence_parallel:
        return [send, Transfer("tp", Op.ALL_GATHER, size, 1)]
    return [send]


def micro_batch_weight_traffic(sharding: str, stage: Stage, weights: StageWeights) -> WeightTraffic:
    """For every micro-batch, layer by layer: what sharding leaves no room to put off."""
    traffic = WeightTraffic([], [])
    if sharding not in SHARDS_GRADIENTS:
        return traffic
    layers = max(1, stage.layers)
    for group, held, trained, replicas in zip(("dp", "edp"), *weights, strict=True):
        if replicas > 1 and held and sharding == "fsdp":
            gather = Transfer(group, Op.ALL_GATHER, held * ELEMENT_BYTES / layers, layers)
            traffic.forward.append(gather)
            traffic.backward.append(gather)
        if replicas > 1 and trained:
            size = trained * ELEMENT_BYTES / layers
            traffic.backward.append(Transfer(group, Op.REDUCE_SCATTER, size, layers))
    return traffic


def step_weight_traffic(
    sharding: str, weights: StageWeights, framework: Framework
) -> WeightTraffic:
    """Once a step: gradients are summed over replicas, and updated shards are gathered."""
    traffic = WeightTraffic([], [])
    if sharding == "fsdp":
        return traffic
    for group, _, trained, replicas in zip(("dp", "edp"), *weights, strict=True):
        if replicas == 1 or not trained:
            continue
        bucket = max(_BUCKET_PARAMETERS, _BUCKET_PARAMETERS_PER_RANK * replicas)
        buckets = math.ceil(trained / bucket) if "dp" in framework.overlaps else 1
        size = trained * ELEMENT_BYTES / buckets
        if sharding == "none":
            traffic.backward.append(Transfer(group, Op.ALL_REDUCE, size, buckets))
            continue
        if sharding == "zero1":
            traffic.backward.append(Transfer(group, Op.REDUCE_SCATTER, size, buckets))
        traffic.forward.append(Transfer(group, Op.ALL_GATHER, size, buckets))
    return traffic


def tied_embedding_traffic(run: TrainingRun, layout: Layout, stage: Stage) -> list[Transfer]:
    """Once a step, the pipeline's two ends exchange the gradients of the table that both hold."""
    if not (run.shape.tied_embeddings and run.trains_weights and stage.first != stage.last):
        return []
    size = run.shape.head_parameters / layout.tp * ELEMENT_BYTES
    return [Transfer("pp", Op.SEND, size, 1)]
