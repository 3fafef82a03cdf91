"""The part of a model that one chip holds, and the number formats that it holds it in."""

from functools import lru_cache
from typing import NamedTuple

from myriad_hwsim.catalog import Chip
from myriad_hwsim.inference.load import ELEMENT_BYTES, PRECISIONS, ServingLayout, ServingLoad
from myriad_hwsim.models import ModelShape, Split
from myriad_hwsim.models.shape import STATE_BYTES

# The kernels for 4-bit experts work on whole tiles, so both sides of a matrix are padded.
_TILE = 128


class Format(NamedTuple):
    bits: int
    weight_bytes: float
    arithmetic: str  # the format in which the chip multiplies these weights


class Formats(NamedTuple):
    mlp: Format
    attention: Format
    kv_precision: str

    @property
    def kv_bytes(self) -> float:
        return PRECISIONS[self.kv_precision].size_bytes


WIDE = Format(16, ELEMENT_BYTES, "bf16")


def formats_for(load: ServingLoad, chip: Chip) -> Formats:
    """A chip that lacks the format still stores it, and widens the weights as it reads them."""
    bits, weight_bytes, arithmetic = PRECISIONS[load.precision]
    is_native = arithmetic == "int8" or arithmetic in chip.flops_per_s
    mlp = Format(bits, weight_bytes, arithmetic if is_native else "bf16")
    stored = load.shape.quantization
    if stored and stored.precision == load.precision:
        is_wide = stored.wide_attention
    else:
        is_wide = bits == 4 and load.shape.wide_attention
    usual_kv = "fp8" if mlp.arithmetic in ("fp8", "fp4") else "bf16"
    return Formats(mlp, WIDE if is_wide else mlp, load.kv_precision or usual_kv)


def peak_flops_per_s(chip: Chip, arithmetic: str) -> float:
    """Assumed: 8-bit integers run at the FP8 rate or, without one, at twice the 16-bit rate."""
    rates = chip.flops_per_s
    return rates.get("fp8", 2 * rates["bf16"]) if arithmetic == "int8" else rates[arithmetic]


class Shard(NamedTuple):
    """One chip's share of the model, counted in numbers rather than bytes."""

    attention_dp: int
    attention_tp: int
    expert_tp: int
    # In all layers: attention with any recurrent layers, and the MLPs that every token visits.
    attention_parameters: float
    mlp_parameters: float
    expert_parameters: float  # in one routed expert, with its padding
    experts: int  # in one layer
    head_parameters: float
    kv_elements: float  # cached for one token in one layer
    state_bytes: float  # of one request in all recurrent layers


def cached_heads(shape: ModelShape) -> int:
    """The most ways that the KV cache can be split. All heads share one latent vector."""
    return 1 if shape.latent else shape.kv_heads


@lru_cache(maxsize=1024)
def shard_of(shape: ModelShape, layout: ServingLayout, attention_dp: int, bits: int) -> Shard:
    """Only routed experts span the whole stage. The rest is copied to each attention group."""
    tp, expert_tp = layout.tp // attention_dp, layout.tp // layout.ep
    kv_elements = shape.kv_elements_per_layer / min(tp, cached_heads(shape))
    attention = sum(
        matrix.parameters / (1 if matrix.split is Split.NEITHER else tp)
        for matrix in shape.attention_matrices
    )
    if not shape.latent:  # A copied KV head brings its projection along.
        attention += shape.hidden * (kv_elements - shape.kv_elements_per_layer / tp)
    attention *= shape.attention_layers
    if recurrent := shape.recurrent:
        attention += recurrent.layers * recurrent.parameters / tp
    if sparse := shape.sparse:
        attention += sparse.layers * sparse.parameters
    mlps, expert = shape.dense_layers * shape.mlp_parameters(shape.mlp_width) / tp, 0.0
    if experts := shape.experts:
        shared = shape.mlp_parameters(experts.shared_width) / tp + shape.router_parameters
        mlps += experts.layers * shared
        expert = shape.expert_parameters / expert_tp
        if bits == 4:
            expert *= _padding(experts.width / expert_tp) * _padding(shape.expert_hidden)
    return Shard(
        attention_dp=attention_dp,
        attention_tp=tp,
        expert_tp=expert_tp,
        attention_parameters=attention,
        mlp_parameters=mlps,
        expert_parameters=expert,
        experts=-(-experts.count // layout.ep) if experts else 0,
        head_parameters=shape.head_parameters / tp,
        kv_elements=kv_elements,
        state_bytes=shape.state_elements * STATE_BYTES / tp,
    )


def fullest_stage_share(shape: ModelShape, pp: int) -> float:
    """The share of all layers in the stage that has the most."""
    return -(-shape.layers // pp) / shape.layers


def _padding(size: float) -> float:
    return -(-size // _TILE) * _TILE / size
