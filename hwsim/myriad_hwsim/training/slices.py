"""The part of a model that one chip holds, and the tokens that pass through it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from myriad_hwsim.models import Matrix, ModelShape, Split
from myriad_hwsim.training.layout import Layout, Stage, expert_tp
from myriad_hwsim.training.run import TrainingRun


class Mlp(NamedTuple):
    """One kind of MLP on a chip: the dense one, the shared experts or the routed experts."""

    matrices: tuple[Matrix, ...]
    layer_share: float  # of the model's layers, that have it
    copies: int = 1  # experts on the chip
    visits: float = 1  # rows that it processes for each token of the micro-batch
    routed: bool = False


@dataclass(frozen=True, eq=False)
class LayerSlice:
    """One chip's part of the model's average layer. Equal slices are the same object."""

    shape: ModelShape
    attention: tuple[Matrix, ...]
    mlps: tuple[Mlp, ...]
    heads: float
    kv_heads: float
    shared_parameters: float  # the same on all of a stage's cp × dp chips
    routed_parameters: float


class Weights(NamedTuple):
    """Parameters on one chip before any sharding over replicas."""

    shared: float
    routed: float


class StageWeights(NamedTuple):
    held: Weights
    trained: Weights
    replicas: tuple[int, int]  # chips that hold the same shared and routed weights


def layer_slice(shape: ModelShape, layout: Layout) -> LayerSlice:
    return _layer_slice(shape, layout.tp, layout.ep, expert_tp(shape, layout))


@lru_cache(maxsize=4096)
def _layer_slice(shape: ModelShape, tp: int, ep: int, expert_tp: int) -> LayerSlice:
    heads, kv_heads = shape.heads / tp, max(1.0, shape.kv_heads / tp)
    attention = _divided(shape.attention_matrices, tp)
    if not shape.latent:
        # Past one KV head a chip, more tp only makes copies of it.
        outputs = heads * shape.head_dim + kv_heads * (shape.head_dim + shape.value_dim)
        attention = (attention[0]._replace(outputs=round(outputs)), *attention[1:])
    expert_share = shape.expert_layers / shape.layers
    mlps, router = [], 0.0
    if expert_share < 1:
        mlps.append(Mlp(_divided(shape.mlp_matrices(shape.mlp_width), tp), 1 - expert_share))
    if experts := shape.experts:
        router = expert_share * shape.hidden * experts.count
        if experts.shared_width:
            mlps.append(Mlp(_divided(shape.mlp_matrices(experts.shared_width), tp), expert_share))
        matrices = _divided(shape.mlp_matrices(experts.width), expert_tp)
        visits = experts.active * expert_tp / tp
        mlps.append(Mlp(matrices, expert_share, -(-experts.count // ep), visits, routed=True))

    def parameters(routed: bool) -> float:
        return sum(
            mlp.layer_share * mlp.copies * _parameters(mlp.matrices)
            for mlp in mlps
            if mlp.routed == routed
        )

    shared = _parameters(attention) + router + shape.layer_vector_parameters + parameters(False)
    return LayerSlice(shape, attention, tuple(mlps), heads, kv_heads, shared, parameters(True))


def _divided(matrices: tuple[Matrix, ...], chips: int) -> tuple[Matrix, ...]:
    return tuple(
        Matrix(
            -(-inputs // chips) if split is Split.INPUTS else inputs,
            -(-outputs // chips) if split is Split.OUTPUTS else outputs,
            split,
        )
        for inputs, outputs, split in matrices
    )


def _parameters(matrices: tuple[Matrix, ...]) -> int:
    return sum(matrix.parameters for matrix in matrices)


def layers_run(run: TrainingRun, stage: Stage) -> int:
    """The stage's layers, and on the last stage those that predict further tokens."""
    return stage.layers + (run.prediction_layers if stage.last else 0)


def stage_weights(
    run: TrainingRun, layout: Layout, layer: LayerSlice, stage: Stage
) -> StageWeights:
    shape, layers = run.shape, layers_run(run, stage)
    tables = stage.first + stage.last - (stage.depth == 1 and shape.tied_embeddings)
    shared = layers * layer.shared_parameters + tables * shape.head_parameters / layout.tp
    held = Weights(shared, layers * layer.routed_parameters)
    trained = held if run.trains_weights else Weights(layers * _adapters(run, layer), 0)
    replicas = layout.cp * layout.dp
    expert_replicas = max(1, layout.tp * replicas // (layout.ep * expert_tp(shape, layout)))
    return StageWeights(held, trained, (replicas, expert_replicas))


def _adapters(run: TrainingRun, layer: LayerSlice) -> float:
    """LoRA adapts every matrix but the routed experts'."""
    parts = (Mlp(layer.attention, 1), *(mlp for mlp in layer.mlps if not mlp.routed))
    return run.lora_rank * sum(
        part.layer_share * (matrix.inputs + matrix.outputs)
        for part in parts
        for matrix in part.matrices
    )
