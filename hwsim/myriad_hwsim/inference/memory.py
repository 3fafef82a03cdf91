"""Memory on the fullest chip of a replica, and the requests that it has room for."""

from dataclasses import dataclass

from myriad.errors import InvalidInput
from myriad_hwsim.catalog import System
from myriad_hwsim.inference.load import (
    ELEMENT_BYTES,
    ServingLayout,
    ServingLoad,
    grouping_problem,
    head_split_problem,
)
from myriad_hwsim.inference.shard import cached_heads, formats_for, fullest_stage_share, shard_of

# Engines keep this much back by default, for activations, captured graphs and the driver.
_RUNTIME_SHARE = 0.1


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
        return int(self.kv_cache_bytes / self.kv_bytes_per_request) * self.attention_dp

    @property
    def fits(self) -> bool:
        return self.max_concurrency > 0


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
    if head_split_problem(shape, layout.tp):
        return by_request
    by_head = _memory(load, layout, system, 1)
    has_room = load.concurrency is not None and load.concurrency <= by_head.max_concurrency
    if has_room or layout.tp <= cached_heads(shape):
        return by_head
    return max(by_head, by_request, key=lambda memory: memory.max_concurrency)


def _memory(
    load: ServingLoad, layout: ServingLayout, system: System, attention_dp: int
) -> ServingMemory:
    shape, formats = load.shape, formats_for(load.precision, system.chip)
    shard = shard_of(shape, layout, attention_dp)
    stage_share = fullest_stage_share(shape, layout.pp)
    in_layers = shard.unrouted_parameters(shape) + shape.expert_layers * shard.routed_parameters
    # Embeddings are not quantised. In a pipeline the two tables sit on different stages.
    tables = shape.embedding_parameters if layout.pp == 1 else shape.head_parameters
    unquantised = (tables + shape.vision_parameters) / shard.attention_tp
    cached = shape.keys_attended(load.input_tokens + load.output_tokens) * shard.kv_elements
    return ServingMemory(
        weights_bytes=in_layers * stage_share * formats.weight_bytes + unquantised * ELEMENT_BYTES,
        runtime_bytes=system.chip.memory_bytes * _RUNTIME_SHARE,
        kv_bytes_per_request=cached * stage_share * formats.kv_bytes,
        capacity_bytes=system.chip.memory_bytes,
        attention_dp=attention_dp,
    )
