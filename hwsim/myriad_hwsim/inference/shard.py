"""The part of a model that one chip holds, and the number formats that it holds it in."""

from functools import lru_cache
from typing import NamedTuple

from myriad_hwsim.catalog import Chip
from myriad_hwsim.inference.load import ELEMENT_BYTES, PRECISIONS, ServingLayout
from myriad_hwsim.models import ModelShape, Split


class Formats(NamedTuple):
    weight_bytes: float
    kv_bytes: float
    arithmetic: str  # the format in which the layers' matrices are multiplied


def formats_for(precision: str, chip: Chip) -> Formats:
    """A chip that lacks the format still stores it, and widens the weights as it reads them."""
    weight_bytes, arithmetic = PRECISIONS[precision]
    if arithmetic == "bf16" or arithmetic not in chip.flops_per_s:
        return Formats(weight_bytes, ELEMENT_BYTES, "bf16")
    return Formats(weight_bytes, 1, arithmetic)


class Shard(NamedTuple):
    """One chip's share of a layer, counted in numbers rather than bytes."""

    attention_dp: int
    attention_tp: int
    expert_tp: int
    attention_parameters: float
    mlp_parameters: float  # in a layer without experts
    shared_expert_parameters: float  # the router and the experts that every token visits
    routed_parameters: float
    head_parameters: float
    kv_elements: float  # cached for one token

    def unrouted_parameters(self, shape: ModelShape) -> float:
        """In all layers: what every token passes through."""
        return (
            shape.layers * self.attention_parameters
            + shape.dense_layers * self.mlp_parameters
            + shape.expert_layers * self.shared_expert_parameters
        )


def cached_heads(shape: ModelShape) -> int:
    """The most ways that the KV cache can be split. All heads share one latent vector."""
    return 1 if shape.latent else shape.kv_heads


@lru_cache(maxsize=1024)
def shard_of(shape: ModelShape, layout: ServingLayout, attention_dp: int) -> Shard:
    """Only routed experts span the whole stage. The rest is copied to each attention group."""
    tp = layout.tp // attention_dp
    kv_elements = shape.kv_elements_per_layer / min(tp, cached_heads(shape))
    attention = sum(
        matrix.parameters / (1 if matrix.split is Split.NEITHER else tp)
        for matrix in shape.attention_matrices
    )
    if not shape.latent:  # A copied KV head brings its projection along.
        attention += shape.hidden * (kv_elements - shape.kv_elements_per_layer / tp)
    shared = routed = 0.0
    if experts := shape.experts:
        shared = shape.mlp_parameters(experts.shared_width) / tp + shape.hidden * experts.count
        routed = -(-experts.count // layout.ep) * shape.expert_parameters * layout.ep / layout.tp
    return Shard(
        attention_dp=attention_dp,
        attention_tp=tp,
        expert_tp=layout.tp // layout.ep,
        attention_parameters=attention,
        mlp_parameters=shape.mlp_parameters(shape.mlp_width) / tp,
        shared_expert_parameters=shared,
        routed_parameters=routed,
        head_parameters=shape.head_parameters / tp,
        kv_elements=kv_elements,
    )


def fullest_stage_share(shape: ModelShape, pp: int) -> float:
    """The share of all layers in the stage that has the most."""
    return -(-shape.layers // pp) / shape.layers
