"""A kind of replica: what it has room for, and how long its steps take on its chips."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from myriad_hwsim import Ranks
from myriad_hwsim.inference import (
    CHUNK_TOKENS,
    ServingLayout,
    ServingLoad,
    serving_memory,
    step_timer,
)
from myriad_hwsim.inference.batching import MOST_REQUESTS
from myriad_hwsim.inference.kernels import Batch
from myriad_hwsim.inference.memory import request_bytes
from myriad_hwsim.inference.steps import Elapsed
from myriad_hwsim.topology import Pool

# Steps that agree in this many binary digits share one timing: within 1% and 3%, either way.
_TOKEN_DIGITS = 7
_LENGTH_DIGITS = 5


class ReplicaDesign:
    """As in the estimator, a replica has a lane for each attention group of each pipeline stage.

    In a step, every decoding request gets a token, and every lane takes a chunk of prompts.
    `load` gives the model, the typical request and the most requests at once.
    """

    def __init__(
        self, load: ServingLoad, layout: ServingLayout, pool: Pool, chips: Sequence[int]
    ) -> None:
        self.memory = memory = serving_memory(load, layout, pool.system)
        # Settled here, so that a later limit on concurrency cannot change it.
        layout = replace(layout, attention_dp=memory.attention_dp)
        self.load, self.layout, self.pool, self.chips = load, layout, pool, chips
        self.timer = step_timer(load, layout, Ranks(pool, chips))
        self.lanes = layout.pp * memory.attention_dp
        self.concurrency = load.concurrency or MOST_REQUESTS * self.lanes
        self.step_prompt_tokens = CHUNK_TOKENS * self.lanes
        # The cache is counted on one chip of each attention group.
        self.cache_bytes = memory.kv_cache_bytes * memory.attention_dp
        held = partial(request_bytes, load, layout.pp, self.timer.shard, self.timer.formats)
        self.request_bytes = lru_cache(maxsize=1 << 16)(held)
        self._step_s = lru_cache(maxsize=1 << 16)(lambda *step: self.elapsed(*step).total_s)

    def limited_to(self, concurrency: int) -> "ReplicaDesign":
        load = replace(self.load, concurrency=concurrency)
        return ReplicaDesign(load, self.layout, self.pool, self.chips)

    def kv_bytes(self, input_tokens: int) -> float:
        """One copy of a prompt's cache."""
        return self.load.shape.kv_bytes(input_tokens, self.timer.formats.kv_bytes)

    def link_bytes_per_s(self, chip_limit_bytes_per_s: float) -> float:
        """For caches that come or go, over the NICs of all its chips."""
        return self.layout.chips * min(self.pool.nic_bytes_per_s, chip_limit_bytes_per_s)

    def decode_s(self, decoding: int, context: float) -> float:
        return self._step_s(_rounded(decoding, _TOKEN_DIGITS), _rounded(context, _LENGTH_DIGITS))

    def mixed_s(
        self, decoding: int, context: float, lane_tokens: Sequence[int], prompt_length: float
    ) -> float:
        """A step with prompt tokens in some lanes. All wait for the fullest."""
        fullest = max(lane_tokens)
        return self._step_s(
            _rounded(decoding, _TOKEN_DIGITS),
            _rounded(context, _LENGTH_DIGITS),
            _rounded(fullest, _TOKEN_DIGITS),
            _rounded(prompt_length, _LENGTH_DIGITS),
            round(sum(lane_tokens) / fullest),
        )

    def elapsed(
        self,
        decoding: int,
        context: float,
        lane_tokens: float = 0,
        prompt_length: int = 1,
        prompt_lanes: int = 0,
    ) -> Elapsed:
        """For each request to gain one token. With speculation that is a part of a step."""
        batches = min(self.layout.pp, decoding + prompt_lanes)
        groups = max(1, min(self.memory.attention_dp, decoding // batches))
        each = decoding / (batches * groups)
        prefilling_groups = max(1.0, prompt_lanes / batches)
        batch = Batch(each, context, lane_tokens, prompt_length, groups, prefilling_groups)
        step = self.timer.step(batch, batches)
        if not (decoding and self.load.draft_tokens):
            return step
        decode_s = self.timer.step(batch._replace(prompt_tokens=0), batches).total_s
        return step.times(1 - decode_s * (1 - 1 / self.load.tokens_per_step) / step.total_s)


def transfer_s(
    prefill: ReplicaDesign, decode: ReplicaDesign, input_tokens: int, chip_limit_bytes_per_s: float
) -> float:
    """For a prompt's cache to cross an idle link, between the chips that attend for it."""
    bytes_per_s = min(
        side.link_bytes_per_s(chip_limit_bytes_per_s) / side.memory.attention_dp
        for side in (prefill, decode)
    )
    return prefill.kv_bytes(input_tokens) / bytes_per_s


def _rounded(value: float, digits: int) -> int:
    whole = int(value)
    spare = whole.bit_length() - digits
    return whole if spare <= 0 else (whole + (1 << spare - 1)) >> spare << spare
