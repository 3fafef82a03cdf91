"""Memory on the fullest chip of a replica, and the requests that it has room for."""

from dataclasses import dataclass
from functools import partial

from myriad.errors import InvalidInput
from myriad_hwsim.catalog import System
from myriad_hwsim.inference.load import ELEMENT_BYTES, ServingLayout, ServingLoad
from myriad_hwsim.inference.rules import grouping_problem, head_split_problem
from myriad_hwsim.inference.shard import (
    Formats,
    Shard,
    cached_heads,
    formats_for,
    fullest_stage_share,
    shard_of,
)

# The usual limit on the prompt tokens of one step.
CHUNK_TOKENS = 8192
_GIB = 2**30
# The driver's context, the collective library's buffers and captured graphs.
_DRIVER_BYTES = 0.75 * _GIB
# vLLM samples once for its largest batch before it sizes the cache. Its logs for gpt-oss-120b on
# an H100 show 7.4 GiB beside the weights, with prompts in chunks of 1,024 tokens and of 8,192.
_SAMPLING_BYTES_PER_LOGIT = 35
_LARGE_CHIP_BYTES = 70 * _GIB
_SAMPLED_ON_LARGE_CHIP, _SAMPLED_ON_SMALL_CHIP = 1024, 256
_LIVE_VECTORS = 6  # of a token's hidden size, while it passes through a layer
# An engine for a chip with little memory takes smaller steps.
_MOST_WORKING_SHARE = 0.1


@dataclass(frozen=True)
class ServingMemory:
    """Bytes are for one chip, and requests for the whole replica."""

    weights_bytes: float
    runtime_bytes: float
    kv_bytes_per_request: float
    """At the request's full length, on each chip that attends for it."""
    capacity_bytes: float
    attention_dp: int
    """Groups of chips that each cache their own requests."""
    mean_kv_bytes_per_request: float
    """What a request holds on average, which is less where the cache grows with its reply."""

    @property
    def kv_cache_bytes(self) -> float:
        """All that the weights and the runtime leave."""
        return max(0.0, self.capacity_bytes - self.weights_bytes - self.runtime_bytes)

    @property
    def needed_bytes(self) -> float:
        """To serve one request."""
        return self.weights_bytes + self.runtime_bytes + self.kv_bytes_per_request

    @property
    def max_concurrency(self) -> int:
        """Requests at their full length."""
        return int(self.kv_cache_bytes / self.kv_bytes_per_request) * self.attention_dp

    @property
    def most_running(self) -> int:
        """Requests at every point of their replies, beyond which they queue."""
        return int(self.kv_cache_bytes / self.mean_kv_bytes_per_request) * self.attention_dp

    @property
    def fits(self) -> bool:
        return self.max_concurrency > 0

    def used_bytes(self, requests: int) -> float:
        cached_bytes = self.kv_bytes_per_request * -(-requests // self.attention_dp)
        return self.weights_bytes + self.runtime_bytes + min(cached_bytes, self.kv_cache_bytes)


def serving_memory(load: ServingLoad, layout: ServingLayout, system: System) -> ServingMemory:
    """Unless the layout says, this also decides whether attention is data-parallel.

    Splitting heads answers sooner, but past the number of KV heads it copies the cache. A model
    with experts can give each chip its own requests instead, and does so when room is short.
    """
    shape = load.shape
    if problem := grouping_problem(shape, layout):
        raise InvalidInput(f"{problem}.")
    if layout.attention_dp or not shape.experts:
        return _memory(load, layout, system, layout.attention_dp or 1)
    by_request = _memory(load, layout, system, layout.tp)
    if head_split_problem(load, layout.tp):
        return by_request
    by_head = _memory(load, layout, system, 1)
    has_room = load.concurrency is not None and load.concurrency <= by_head.max_concurrency
    if has_room or layout.tp <= cached_heads(shape):
        return by_head
    return max(by_head, by_request, key=lambda memory: memory.max_concurrency)


def request_bytes(
    load: ServingLoad, pp: int, shard: Shard, formats: Formats, context: float
) -> float:
    """What a request of this length holds, on each chip that attends for it."""
    cached = load.keys_held(context) * shard.kv_elements * formats.kv_bytes
    # A draft may be turned down, so each needs a state to go back to.
    states = shard.state_bytes * (1 + load.draft_tokens)
    return (cached + context * load.shape.index_bytes_per_token + states) * _layers_share(load, pp)


def _layers_share(load: ServingLoad, pp: int) -> float:
    """Of the fullest stage. The head that drafts tokens is one more layer."""
    return fullest_stage_share(load.shape, pp) + bool(load.draft_tokens) / load.shape.layers


def _memory(
    load: ServingLoad, layout: ServingLayout, system: System, attention_dp: int
) -> ServingMemory:
    shape, engine, formats = load.shape, load.engine, formats_for(load, system.chip)
    shard = shard_of(shape, layout, attention_dp, formats.mlp.bits)
    mlps = shard.mlp_parameters + shape.expert_layers * shard.experts * shard.expert_parameters
    in_layers = mlps * formats.mlp.weight_bytes
    in_layers += shard.attention_parameters * formats.attention.weight_bytes
    # Embeddings are not quantised. In a pipeline the two tables sit on different stages.
    tables = shape.embedding_parameters if layout.pp == 1 else shape.head_parameters
    unquantised = (tables + shape.vision_parameters) / shard.attention_tp
    weights_bytes = in_layers * _layers_share(load, layout.pp) + unquantised * ELEMENT_BYTES
    kv_bytes = partial(request_bytes, load, layout.pp, shard, formats)
    capacity_bytes, length = system.chip.memory_bytes, load.input_tokens + load.output_tokens
    working_bytes = _working_bytes(load, shard, capacity_bytes)
    free_bytes = max(0.0, capacity_bytes - weights_bytes - working_bytes)
    spare_bytes = capacity_bytes * engine.spare_share + free_bytes * engine.spare_share_of_free
    return ServingMemory(
        weights_bytes=weights_bytes,
        runtime_bytes=working_bytes + spare_bytes,
        kv_bytes_per_request=(full_bytes := kv_bytes(length)),
        capacity_bytes=capacity_bytes,
        attention_dp=attention_dp,
        mean_kv_bytes_per_request=(
            kv_bytes(load.mean_decode_context) if engine.grows_cache else full_bytes
        ),
    )


def _working_bytes(load: ServingLoad, shard: Shard, capacity_bytes: float) -> float:
    """The peak of a step: a chunk of prompts in one layer, or else the logits of a full batch."""
    shape, mlp = load.shape, 3 * load.shape.mlp_width / shard.attention_tp
    if experts := shape.experts:
        mlp = max(mlp, experts.active * (shape.expert_hidden + 3 * experts.width / shard.expert_tp))
    peak_bytes = CHUNK_TOKENS * (_LIVE_VECTORS * shape.hidden + mlp) * ELEMENT_BYTES
    if load.engine.reserves_logits:
        is_large = capacity_bytes >= _LARGE_CHIP_BYTES
        sampled = _SAMPLED_ON_LARGE_CHIP if is_large else _SAMPLED_ON_SMALL_CHIP
        peak_bytes = max(peak_bytes, sampled * shape.vocab * _SAMPLING_BYTES_PER_LOGIT)
    return min(_DRIVER_BYTES + peak_bytes, _MOST_WORKING_SHARE * capacity_bytes)
