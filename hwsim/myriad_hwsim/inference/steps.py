"""The time of one engine step: a forward pass over prompt tokens, decoding requests or both."""

import math
from typing import NamedTuple

from myriad.errors import InvalidInput
from myriad_hwsim.collectives import Op
from myriad_hwsim.inference.constants import Constants
from myriad_hwsim.inference.experts import read_imbalance, token_imbalance, touched_share
from myriad_hwsim.inference.load import ELEMENT_BYTES, ServingLayout, ServingLoad
from myriad_hwsim.inference.shard import formats_for, fullest_stage_share, shard_of
from myriad_hwsim.models import Experts, ModelShape
from myriad_hwsim.ranks import Ranks, pipeline_pairs, strided_groups

_HALVINGS = {"bf16": 0, "fp8": 1, "fp4": 2}
# Times that a fused layer moves a token's vector through memory.
_RESIDUAL_PASSES = 10  # two norms with their additions, and the matrices on either side
_MLP_PASSES = 5  # gate and up written and read, and their product
_ROUTING_PASSES = 3  # for each expert visited: gathered, written back and combined
_HALF_TILE_ROWS = 64
_EXPERT_LAUNCHES = 0.5  # the further kernels of a layer with experts, relative to a dense layer's
_LOGIT_BYTES = 10  # written in 16 bits, then read and normalised in 32


class Elapsed(NamedTuple):
    compute_s: float  # with the host's own work, and any wait for it
    communication_s: float
    bubble_s: float = 0.0  # waiting for other stages or attention groups

    @property
    def total_s(self) -> float:
        return self.compute_s + self.communication_s + self.bubble_s


class Batch(NamedTuple):
    """What one attention group takes through the model in one step."""

    decoding: float = 0.0  # requests that each get one token
    context: float = 0.0  # tokens that each of those has cached
    prompt_tokens: float = 0.0
    prompt_length: int = 1  # of the whole prompts that those tokens belong to
    # Attention groups that have such requests, and such prompts. The rest only run their experts.
    decoding_groups: float = 1.0
    prefilling_groups: float = 1.0

    @property
    def tokens(self) -> float:
        return self.decoding + self.prompt_tokens

    @property
    def sampled(self) -> float:
        return self.decoding + self.prompt_tokens / self.prompt_length

    @property
    def stage_tokens(self) -> float:
        return self.decoding * self.decoding_groups + self.prompt_tokens * self.prefilling_groups


def _kernel_layers(shape: ModelShape) -> float:
    """The model's kernels, counted in plain layers of four matrices each."""
    matrices = shape.layers * (len(shape.attention_matrices) + 2)
    if shape.experts and shape.experts.shared_width:
        matrices += 2 * shape.expert_layers
    return matrices / 4


class StepTimer:
    """Rooflines for one model, laid out on given chips."""

    def __init__(
        self,
        load: ServingLoad,
        layout: ServingLayout,
        ranks: Ranks,
        attention_dp: int,
        constants: Constants,
    ) -> None:
        if layout.chips != len(ranks.chips):
            raise InvalidInput(
                f"The layout's tp × pp is {layout.chips:,}, "
                f"but the replica has {len(ranks.chips):,} chips."
            )
        self.layout, self.constants = layout, constants
        self.shard = shard_of(load.shape, layout, attention_dp)
        self._shape, self._ranks, self._chip = load.shape, ranks, ranks.pool.system.chip
        self._formats = formats_for(load.precision, self._chip)
        arithmetic = self._formats.arithmetic
        self.peak_flops_per_s = self._chip.flops_per_s[arithmetic]
        narrowing = constants.low_precision_efficiency ** _HALVINGS[arithmetic]
        self._matmul_flops_per_s = self.peak_flops_per_s * constants.matmul_efficiency * narrowing
        self._read_bytes_per_s = self._chip.memory_bytes_per_s * constants.weight_read_efficiency

    def prefill(self, prompt_length: int, prompts: int = 1) -> Elapsed:
        """Whole prompts in one step, with nothing decoding beside them."""
        each, groups = self._over_groups(prompts)
        tokens = each * prompt_length
        return self.step(Batch(0, 0, tokens, prompt_length, prefilling_groups=groups))

    def decode(self, requests: int, context: float) -> Elapsed:
        """One token for each request, with no prompts in the step."""
        each, groups = self._over_groups(requests)
        return self.step(Batch(each, context, decoding_groups=groups))

    def step(self, batch: Batch, in_flight: int = 1) -> Elapsed:
        """One batch through every stage, while `in_flight` like it share the pipeline."""
        shape, constants, pp = self._shape, self.constants, self.layout.pp
        layers_s, output_s = self._layers_s(batch), self._output_s(batch)
        collectives_s = self._collectives_s(batch)
        if math.isinf(collectives_s):
            return Elapsed(layers_s + output_s, math.inf)
        if batch.prompt_tokens:
            launches = _kernel_layers(shape) + shape.expert_layers * _EXPERT_LAUNCHES
            launches_s = launches * constants.eager_layer_s
            layers_s = self._slower_of(layers_s + collectives_s, launches_s) - collectives_s
        if pp == 1:
            return Elapsed(layers_s + output_s, collectives_s)

        size_bytes = batch.tokens * shape.hidden * ELEMENT_BYTES / self.shard.attention_tp
        hop_s = pipeline_pairs(self._ranks, pp).communicator.time_s(Op.SEND, size_bytes)
        alone = Elapsed(layers_s + output_s, collectives_s + (pp - 1) * hop_s)
        body_s = layers_s + collectives_s
        last_stage_s = body_s * (shape.layers // pp) / shape.layers + output_s
        slowest_s = max(body_s * fullest_stage_share(shape, pp), last_stage_s)
        return alone._replace(bubble_s=max(0.0, in_flight * slowest_s - alone.total_s))

    def _over_groups(self, requests: int) -> tuple[int, float]:
        """The requests of the fullest attention group, and how many such groups they make."""
        if requests < 1:
            raise InvalidInput(f"A step needs at least one request, not {requests}.")
        each = -(-requests // self.shard.attention_dp)
        return each, requests / each

    def _layers_s(self, batch: Batch) -> float:
        shape, shard, constants = self._shape, self.shard, self.constants
        parameters = shard.unrouted_parameters(shape)
        matrices_s = self._slower_of(
            parameters * self._formats.weight_bytes / self._read_bytes_per_s,
            2 * parameters * batch.tokens / self._matmul_flops_per_s,
        )
        shared_width = shape.experts.shared_width if shape.experts else 0
        widths = shape.dense_layers * shape.mlp_width + shape.expert_layers * shared_width
        moved = widths * _MLP_PASSES / shard.attention_tp
        moved += shape.layers * shape.hidden * _RESIDUAL_PASSES
        moved *= batch.tokens * constants.activation_traffic
        time_s = matrices_s + self._attention_s(batch) + self._traffic_s(moved)
        if shape.experts:
            time_s += shape.expert_layers * self._experts_s(shape.experts, batch.stage_tokens)
        return time_s + _kernel_layers(shape) * constants.layer_s

    def _attention_s(self, batch: Batch) -> float:
        shape, shard, constants = self._shape, self.shard, self.constants
        flops_per_s = self._chip.flops_per_s["bf16"] * constants.attention_efficiency
        pair_s = decode_pair_s = shape.attention_flops_per_pair / shard.attention_tp / flops_per_s
        if latent := shape.latent:
            # Decoding attends in the latent space, which spares memory and costs arithmetic.
            width = 2 * latent.kv_rank + latent.rope_dim
            decode_pair_s *= width / (shape.head_dim + shape.value_dim)
        read_bytes_per_s = self._chip.memory_bytes_per_s * constants.cache_read_efficiency
        read_s = shard.kv_elements * self._formats.kv_bytes / read_bytes_per_s
        decode_keys = batch.decoding * shape.keys_attended(batch.context)
        prompt_keys = batch.prompt_tokens * shape.mean_keys_attended(batch.prompt_length)
        return decode_keys * self._slower_of(read_s, decode_pair_s) + prompt_keys * pair_s

    def _experts_s(self, experts: Experts, tokens: float) -> float:
        """One layer's routed experts, on the chip that takes longest."""
        shape, shard, constants, ep = self._shape, self.shard, self.constants, self.layout.ep
        touched = touched_share(experts, tokens, constants.expert_skew)
        read = shard.routed_parameters * touched * read_imbalance(experts, ep, touched)
        visits = tokens * experts.active / ep
        visits *= token_imbalance(experts, ep, tokens, constants.expert_skew)
        # Each expert's last tile of rows is part empty; kernels take smaller tiles for few rows.
        padding = min(visits / 2, _HALF_TILE_ROWS * touched * experts.count / ep)
        flops = 2 * (visits + padding) * shape.expert_parameters / shard.expert_tp
        matrices_s = self._slower_of(
            read * self._formats.weight_bytes / self._read_bytes_per_s,
            flops / (self._matmul_flops_per_s * constants.expert_efficiency),
        )
        moved = shape.hidden * _ROUTING_PASSES * constants.routing_traffic
        moved += experts.width * _MLP_PASSES / shard.expert_tp * constants.activation_traffic
        return matrices_s + self._traffic_s(moved * visits) + constants.routing_s

    def _output_s(self, batch: Batch) -> float:
        """The output matrix, which stays 16-bit, then sampling and the host's bookkeeping."""
        constants, parameters = self.constants, self.shard.head_parameters
        flops_per_s = self._chip.flops_per_s["bf16"] * constants.matmul_efficiency
        head_s = self._slower_of(
            parameters * ELEMENT_BYTES / self._read_bytes_per_s,
            2 * parameters * batch.sampled / flops_per_s,
        )
        sampling_s = self._shape.vocab * _LOGIT_BYTES / self._read_bytes_per_s
        return head_s + constants.step_s + batch.sampled * (sampling_s + constants.request_s)

    def _collectives_s(self, batch: Batch) -> float:
        shape, shard, tp = self._shape, self.shard, self.layout.tp
        token_bytes = shape.hidden * ELEMENT_BYTES
        size_bytes = batch.tokens * token_bytes
        reduce_s = self._collective_s(Op.ALL_REDUCE, shard.attention_tp, size_bytes)
        logit_bytes = batch.sampled * shape.vocab * ELEMENT_BYTES
        logits_s = self._collective_s(Op.ALL_GATHER, shard.attention_tp, logit_bytes)
        if not shape.experts or shard.attention_dp == 1:
            return 2 * shape.layers * reduce_s + logits_s

        # Tokens go to their experts and come back: to every chip, or only to those that need them.
        gathered_bytes = size_bytes * shard.attention_dp
        routing_s = self._collective_s(Op.ALL_GATHER, tp, gathered_bytes)
        routing_s += self._collective_s(Op.REDUCE_SCATTER, tp, gathered_bytes)
        ep, skew = self.layout.ep, self.constants.expert_skew
        copies = tp * (1 - (1 - 1 / ep) ** shape.experts.active)
        copies *= token_imbalance(shape.experts, ep, batch.stage_tokens, skew)
        exchange_s = self._collective_s(Op.ALL_TO_ALL, tp, size_bytes * copies / shard.attention_tp)
        reductions = shape.layers + shape.dense_layers
        routing_s = min(routing_s, 2 * exchange_s)
        return reductions * reduce_s + shape.expert_layers * routing_s + logits_s

    def _collective_s(self, op: Op, members: int, size_bytes: float) -> float:
        """Among each run of `members` ranks."""
        if members == 1:
            return 0.0
        communicator, span_domains = strided_groups(self._ranks, 1, members)
        time_s = communicator.time_s(op, size_bytes)
        if span_domains or math.isinf(time_s):
            return time_s
        # Inside a domain, engines read their peers' memory directly from a captured graph.
        return time_s - communicator.time_s(op, 0) * (1 - self.constants.collective_latency_share)

    def _traffic_s(self, elements: float) -> float:
        return elements * ELEMENT_BYTES / self._chip.memory_bytes_per_s

    def _slower_of(self, one_s: float, other_s: float) -> float:
        """A maximum with a rounded corner, since two limits never overlap perfectly."""
        sharpness = self.constants.roofline_sharpness
        return math.pow(one_s**sharpness + other_s**sharpness, 1 / sharpness)
