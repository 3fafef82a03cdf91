"""Rooflines for the kernels that one chip runs in a step."""

import math
from typing import NamedTuple

from myriad_hwsim.catalog import Chip
from myriad_hwsim.inference.constants import Constants
from myriad_hwsim.inference.experts import read_imbalance, token_imbalance, touched_share
from myriad_hwsim.inference.load import ELEMENT_BYTES, ServingLoad
from myriad_hwsim.inference.shard import WIDE, Format, Formats, Shard, peak_flops_per_s
from myriad_hwsim.models import Experts, ModelShape
from myriad_hwsim.models.shape import STATE_BYTES, STATE_FLOPS

_HALVINGS = {"bf16": 0, "int8": 1, "fp8": 1, "fp4": 2}
# Times that a fused layer moves a token's vector through memory.
_RESIDUAL_PASSES = 10  # two norms with their additions, and the matrices on either side
_MLP_PASSES = 5  # gate and up written and read, and their product
_ROUTING_PASSES = 3  # for each expert visited: gathered, written back and combined
_HALF_TILE_ROWS = 64
_LOGIT_BYTES = 10  # written in 16 bits, then read and normalised in 32
# Assumed: a recurrent layer's or an indexer's kernels, in matrices' worth of fixed costs.
_RECURRENT_KERNELS, _INDEXER_KERNELS = 3, 3


class Batch(NamedTuple):
    """What one attention group takes through the model in one step."""

    decoding: float = 0.0  # requests that each get one token, and any drafts
    context: float = 0.0  # tokens that each of those has cached
    prompt_tokens: float = 0.0
    prompt_length: int = 1  # of the whole prompts that those tokens belong to
    # Attention groups that have such requests, and such prompts. The rest only run their experts.
    decoding_groups: float = 1.0
    prefilling_groups: float = 1.0


class Rows(NamedTuple):
    """The vectors that a batch comes to."""

    tokens: float
    stage_tokens: float  # of all attention groups, which share the experts
    sampled: float


class _Costs(NamedTuple):
    weight_s: float  # to read one
    product_s: float  # to multiply one by one token


def _kernel_layers(shape: ModelShape) -> float:
    """The model's kernels, counted in plain layers of four matrices each."""
    matrices = shape.attention_layers * len(shape.attention_matrices) + 2 * shape.layers
    if shape.experts and shape.experts.shared_width:
        matrices += 2 * shape.expert_layers
    if shape.recurrent:
        matrices += _RECURRENT_KERNELS * shape.recurrent.layers
    if shape.sparse:
        matrices += _INDEXER_KERNELS * shape.sparse.layers
    return matrices / 4


class Kernels:
    def __init__(
        self,
        load: ServingLoad,
        ep: int,
        shard: Shard,
        formats: Formats,
        chip: Chip,
        constants: Constants,
    ) -> None:
        self._load, self._shape, self._ep, self._shard = load, load.shape, ep, shard
        self._formats, self._chip, self._constants = formats, chip, constants
        routing = constants.routing_kernels
        if formats.mlp.arithmetic in ("fp8", "int8"):
            routing += constants.scaling_kernels
        self.plain_layers = _kernel_layers(load.shape) + load.shape.expert_layers * routing
        if formats.attention.arithmetic != "bf16":
            self.plain_layers += load.shape.layers * constants.casting_kernels
        self._fixed_s = self.plain_layers * constants.layer_s
        self._attention, self._mlp = self._costs(formats.attention), self._costs(formats.mlp)
        self._expert, self._head = self._costs(formats.mlp, are_experts=True), self._costs(WIDE)

    def layers_s(self, batch: Batch, rows: Rows) -> float:
        shape, shard = self._shape, self._shard
        attention, mlps = shard.attention_parameters, shard.mlp_parameters
        time_s = self._matrices_s(self._attention, attention, attention * rows.tokens)
        time_s += self._matrices_s(self._mlp, mlps, mlps * rows.tokens)
        shared_width = shape.experts.shared_width if shape.experts else 0
        widths = shape.dense_layers * shape.mlp_width + shape.expert_layers * shared_width
        moved = widths * _MLP_PASSES / shard.attention_tp
        moved += shape.layers * shape.hidden * _RESIDUAL_PASSES
        time_s += self._traffic_s(moved * rows.tokens * self._constants.activation_traffic)
        if shape.experts:
            time_s += shape.expert_layers * self._experts_s(shape.experts, rows.stage_tokens)
        return time_s + self._decode_attention_s(batch) + self._prompts_s(batch) + self._fixed_s

    def head_s(self, sampled: float) -> float:
        """The output matrix, which stays 16-bit, and sampling."""
        parameters = self._shard.head_parameters
        sampling_s = self._traffic_s(sampled * self._shape.vocab * _LOGIT_BYTES / ELEMENT_BYTES)
        return self._matrices_s(self._head, parameters, parameters * sampled) + sampling_s

    def slower_of(self, one_s: float, other_s: float) -> float:
        """A maximum with a rounded corner, since two limits never overlap perfectly."""
        sharpness = self._constants.roofline_sharpness
        return math.pow(one_s**sharpness + other_s**sharpness, 1 / sharpness)

    def _costs(self, form: Format, are_experts: bool = False) -> _Costs:
        constants, chip = self._constants, self._chip
        read_share, math_share = constants.weight_read_efficiency, constants.matmul_efficiency
        math_share *= constants.low_precision_efficiency ** _HALVINGS[form.arithmetic]
        if form.bits < 16 and form.arithmetic == "bf16":
            read_share *= constants.widening_efficiency
            math_share *= constants.widening_efficiency
        elif form.bits == 4 and not are_experts:
            read_share *= constants.four_bit_read_efficiency
        if are_experts:
            math_share *= constants.expert_efficiency
        return _Costs(
            form.weight_bytes / (chip.memory_bytes_per_s * read_share),
            2 / (peak_flops_per_s(chip, form.arithmetic) * math_share),
        )

    def _matrices_s(self, costs: _Costs, weights: float, products: float) -> float:
        return self.slower_of(weights * costs.weight_s, products * costs.product_s)

    def _pair_flops(self, products: float) -> float:
        """One chip's work for a query and a key, in 16-bit operations that take as long."""
        if self._formats.kv_precision == "fp8" and "fp8" in self._chip.flops_per_s:
            products *= self._constants.narrow_attention_share
        softmax = self._shape.heads * self._constants.softmax_flops
        return (products + softmax) / self._shard.attention_tp

    def _decode_attention_s(self, batch: Batch) -> float:
        """A request's drafts share one reading of its cache."""
        if not batch.decoding:
            return 0.0
        shape, shard, chip, constants = self._shape, self._shard, self._chip, self._constants
        keys, queries = shape.keys_attended(batch.context), 1 + self._load.draft_tokens
        flops: float = shape.attention_flops_per_pair
        if latent := shape.latent:
            # Decoding attends in the latent space, which spares memory and costs arithmetic.
            flops *= (2 * latent.kv_rank + latent.rope_dim) / (shape.head_dim + shape.value_dim)
        flops = keys * self._pair_flops(flops) + batch.context * shape.index_flops_per_pair
        read_bytes = keys * shard.kv_elements * self._formats.kv_bytes
        read_bytes += batch.context * shape.index_bytes_per_token
        read_bytes += shard.state_bytes * (1 + queries)  # read once, and written for each token
        return batch.decoding * self.slower_of(
            read_bytes / (chip.memory_bytes_per_s * constants.cache_read_efficiency),
            queries * flops / (chip.flops_per_s["bf16"] * constants.attention_efficiency),
        )

    def _prompts_s(self, batch: Batch) -> float:
        """Attention and recurrence. Tokens after a cached prefix still attend to it."""
        if not batch.prompt_tokens:
            return 0.0
        shape, shard, length = self._shape, self._shard, batch.prompt_length
        keys = shape.mean_keys_attended(length)
        if cached := length - self._load.uncached(length):
            keys = (keys * length - shape.mean_keys_attended(cached) * cached) / (length - cached)
        flops = keys * self._pair_flops(shape.attention_flops_per_pair)
        flops += shape.index_flops_per_pair * (length + cached) / 2
        flops += STATE_FLOPS * shard.state_bytes / STATE_BYTES
        flops_per_s = self._chip.flops_per_s["bf16"] * self._constants.attention_efficiency
        return batch.prompt_tokens * flops / flops_per_s

    def _experts_s(self, experts: Experts, tokens: float) -> float:
        """One layer's routed experts, on the chip that takes longest."""
        shard, constants, ep = self._shard, self._constants, self._ep
        touched = touched_share(experts, tokens, constants.expert_skew)
        read = shard.experts * touched * read_imbalance(experts, ep, touched)
        visits = tokens * experts.active / ep
        visits *= token_imbalance(experts, ep, tokens, constants.placed_skew)
        # Each expert's last tile of rows is part empty; kernels take smaller tiles for few rows.
        padding = min(visits / 2, _HALF_TILE_ROWS * touched * experts.count / ep)
        products = (visits + padding) * shard.expert_parameters
        matrices_s = self._matrices_s(self._expert, read * shard.expert_parameters, products)
        moved = self._shape.expert_hidden * _ROUTING_PASSES * constants.routing_traffic
        moved += experts.width * _MLP_PASSES / shard.expert_tp * constants.activation_traffic
        return matrices_s + self._traffic_s(moved * visits)

    def _traffic_s(self, elements: float) -> float:
        return elements * ELEMENT_BYTES / self._chip.memory_bytes_per_s
