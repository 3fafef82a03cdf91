"""The time of one engine step: a forward pass over prompt tokens, decoding requests or both."""

import math
import operator
from typing import NamedTuple

from myriad.errors import InvalidInput
from myriad_hwsim.collectives import Op
from myriad_hwsim.inference.constants import Constants
from myriad_hwsim.inference.experts import token_imbalance
from myriad_hwsim.inference.kernels import Batch, Kernels, Rows
from myriad_hwsim.inference.load import ELEMENT_BYTES, ServingLayout, ServingLoad
from myriad_hwsim.inference.shard import (
    formats_for,
    fullest_stage_share,
    peak_flops_per_s,
    shard_of,
)
from myriad_hwsim.ranks import Ranks, pipeline_pairs, strided_groups


class Elapsed(NamedTuple):
    compute_s: float  # with the host's own work, and any wait for it
    communication_s: float
    bubble_s: float = 0.0  # waiting for other stages or attention groups

    @property
    def total_s(self) -> float:
        return self.compute_s + self.communication_s + self.bubble_s

    def times(self, count: float) -> "Elapsed":
        """Zero times even the infinite time of a broken route is zero."""
        if not count:
            return Elapsed(0.0, 0.0)
        return Elapsed(count * self.compute_s, count * self.communication_s, count * self.bubble_s)

    def plus(self, other: "Elapsed") -> "Elapsed":
        return Elapsed(*map(operator.add, self, other))


class StepTimer:
    """One model, laid out on given chips."""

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
        shape, chip = load.shape, ranks.pool.system.chip
        self.load, self.layout, self.ranks, self.constants = load, layout, ranks, constants
        self.formats = formats = formats_for(load, chip)
        self.shard = shard_of(shape, layout, attention_dp, formats.mlp.bits)
        self.peak_flops_per_s = peak_flops_per_s(chip, formats.mlp.arithmetic)
        self._kernels = Kernels(load, layout.ep, self.shard, formats, chip, constants)
        self.launches_s = self._kernels.plain_layers * constants.eager_layer_s
        self._request_s = constants.request_s
        if load.batching == "closed-loop":
            self._request_s += constants.streaming_s

    def prefill(self, prompt_length: int, prompts: int = 1) -> Elapsed:
        """Whole prompts in one step, with nothing decoding beside them."""
        each, groups = self._over_groups(prompts)
        tokens = each * self.load.uncached(prompt_length)
        return self.step(Batch(0, 0, tokens, prompt_length, prefilling_groups=groups))

    def decode(self, requests: int, context: float) -> Elapsed:
        """One step for each request, with no prompts in it."""
        each, groups = self._over_groups(requests)
        return self.step(Batch(each, context, decoding_groups=groups))

    def step(self, batch: Batch, in_flight: int = 1) -> Elapsed:
        """One batch through every stage, while `in_flight` like it share the pipeline."""
        shape, kernels, pp = self.load.shape, self._kernels, self.layout.pp
        rows = self._rows(batch)
        layers_s, collectives_s = kernels.layers_s(batch, rows), self._collectives_s(rows)
        output_s = kernels.head_s(rows.sampled) + self.constants.step_s
        output_s += batch.decoding * self._request_s
        if math.isinf(collectives_s):
            return Elapsed(layers_s + output_s, math.inf)
        if drafts := self.load.draft_tokens:
            # The drafting layer sees the whole batch once, and then one token a request.
            passes = drafts if batch.decoding else 1
            output_s += passes * (
                (layers_s + collectives_s) / shape.layers + kernels.head_s(batch.decoding)
            )
        if batch.prompt_tokens:
            layers_s = kernels.slower_of(layers_s + collectives_s, self.launches_s) - collectives_s
        if pp == 1:
            return Elapsed(layers_s + output_s, collectives_s)

        size_bytes = rows.tokens * shape.hidden * ELEMENT_BYTES / self.shard.attention_tp
        hop_s = pipeline_pairs(self.ranks, pp).communicator.time_s(Op.SEND, size_bytes)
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

    def _rows(self, batch: Batch) -> Rows:
        decoded, prompted = batch.decoding * (1 + self.load.draft_tokens), batch.prompt_tokens
        return Rows(
            tokens=decoded + prompted,
            stage_tokens=decoded * batch.decoding_groups + prompted * batch.prefilling_groups,
            sampled=decoded + prompted / self.load.uncached(batch.prompt_length),
        )

    def _collectives_s(self, rows: Rows) -> float:
        shape, shard, tp = self.load.shape, self.shard, self.layout.tp
        size_bytes = rows.tokens * shape.hidden * ELEMENT_BYTES
        reduce_s = self._collective_s(Op.ALL_REDUCE, shard.attention_tp, size_bytes)
        logit_bytes = rows.sampled * shape.vocab * ELEMENT_BYTES
        logits_s = self._collective_s(Op.ALL_GATHER, shard.attention_tp, logit_bytes)
        mixers = shape.attention_layers + (shape.recurrent.layers if shape.recurrent else 0)
        if not shape.experts or shard.attention_dp == 1:
            return (mixers + shape.layers) * reduce_s + logits_s

        # Tokens go to their experts and come back: to every chip, or only to those that need them.
        size_bytes *= shape.expert_hidden / shape.hidden
        gathered_bytes = size_bytes * shard.attention_dp
        # They go out in the format in which the experts multiply, and return in 16 bits.
        mlp = self.formats.mlp
        narrowing = 1.0 if mlp.arithmetic == "bf16" else mlp.weight_bytes / ELEMENT_BYTES
        routing_s = self._collective_s(Op.ALL_GATHER, tp, gathered_bytes * narrowing)
        routing_s += self._collective_s(Op.REDUCE_SCATTER, tp, gathered_bytes)
        ep, skew = self.layout.ep, self.constants.placed_skew
        copies = tp * (1 - (1 - 1 / ep) ** shape.experts.active)
        copies *= token_imbalance(shape.experts, ep, rows.stage_tokens, skew)
        sent_bytes = size_bytes * copies / shard.attention_tp * (1 + narrowing) / 2
        routing_s = min(routing_s, 2 * self._collective_s(Op.ALL_TO_ALL, tp, sent_bytes))
        reductions = mixers + shape.dense_layers
        return reductions * reduce_s + shape.expert_layers * routing_s + logits_s

    def _collective_s(self, op: Op, members: int, size_bytes: float) -> float:
        """Among each run of `members` ranks."""
        if members == 1:
            return 0.0
        communicator, span_domains = strided_groups(self.ranks, 1, members)
        time_s = communicator.time_s(op, size_bytes)
        if span_domains or math.isinf(time_s):
            return time_s
        # Inside a domain, engines read their peers' memory directly from a captured graph.
        latency_s, constants = communicator.time_s(op, 0), self.constants
        wire_s = (time_s - latency_s) * constants.collective_wire_share
        return latency_s * constants.collective_latency_share + wire_s
