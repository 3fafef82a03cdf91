"""The steady state when some workers read prompts and others write replies.

Clients circulate: each waits for a prefill worker, then for its cache to be sent, and then decodes.
The more of them decode, the faster they come back with prompts, so one count balances the two.
"""

import math
from typing import NamedTuple

from myriad_hwsim.inference.batching import (
    MOST_REQUESTS,
    SteadyState,
    backlog_s,
    decode_step,
    lanes_for,
)
from myriad_hwsim.inference.memory import CHUNK_TOKENS, ServingMemory
from myriad_hwsim.inference.steps import Elapsed, StepTimer

_ROUNDS = 8


class Workers(NamedTuple):
    """Like instances of an engine."""

    replicas: int
    timer: StepTimer
    memory: ServingMemory

    @property
    def lanes(self) -> int:
        return self.timer.layout.pp * self.memory.attention_dp


def prompts_per_s(prefill: Workers) -> float:
    """With every lane's steps full, as far as its cache allows."""
    held = max(1, prefill.memory.max_concurrency // prefill.lanes)
    each = min(held, max(1.0, CHUNK_TOKENS / prefill.timer.load.prefill_tokens))
    lanes = lanes_for(prefill.timer, each * prefill.lanes)
    return prefill.replicas * each * prefill.lanes / backlog_s(prefill.timer, lanes)


def most_decoding(decode: Workers) -> int:
    each = min(decode.memory.max_concurrency, MOST_REQUESTS * decode.lanes)
    return decode.replicas * max(1, each)


def per_token(decode: Workers, requests: float) -> Elapsed:
    """While the workers share this many requests."""
    step = decode_step(decode.timer, lanes_for(decode.timer, requests / decode.replicas))
    return step.times(1 / decode.timer.load.tokens_per_step)


def transfer_s(prefill: Workers, decode: Workers, link_bytes_per_s: float = math.inf) -> float:
    """For a prompt's cache to cross the NICs of the chips that attend for it."""
    bytes_per_s = min(
        min(side.timer.ranks.pool.nic_bytes_per_s, link_bytes_per_s)
        * side.timer.layout.chips
        / side.memory.attention_dp
        for side in (prefill, decode)
    )
    return _cache_bytes(decode) / bytes_per_s


def _cache_bytes(decode: Workers) -> float:
    load = decode.timer.load
    return load.shape.kv_bytes(load.input_tokens, decode.timer.formats.kv_bytes)


def split_state(
    prefill: Workers, decode: Workers, link_bytes_per_s: float = math.inf
) -> SteadyState:
    load, constants = decode.timer.load, decode.timer.constants
    rate, clients = prompts_per_s(prefill), load.concurrency or most_decoding(decode)
    links = min(side.replicas * side.timer.layout.chips for side in (prefill, decode))
    rate = min(rate, links * link_bytes_per_s / _cache_bytes(decode))
    most = decode.replicas * decode.memory.most_running if decode.memory.fits else clients
    decoding = float(min(clients, most))
    if not rate or math.isinf(per_token(decode, 1).total_s):
        return SteadyState(round(decoding), math.inf, Elapsed(0.0, math.inf), 0.0)
    unqueued_s = constants.outside_engine_s(load.input_tokens)
    unqueued_s += backlog_s(prefill.timer, lanes_for(prefill.timer, 1))
    unqueued_s += transfer_s(prefill, decode, link_bytes_per_s)
    unqueued_s += constants.split_together_share * (clients - 1) / rate / 2
    # Prompts arrive at random, at steps of one length.
    half_step_s = prefill.replicas * prefill.lanes / rate / 2 * (1 - 1 / clients)
    for _ in range(_ROUNDS):
        step = per_token(decode, decoding)
        reply_s = (load.output_tokens - 1) * step.total_s
        ttft_s = unqueued_s + constants.scheduled_steps * step.total_s
        requests_per_s = rate * _busy_share(clients, rate * (ttft_s + reply_s), rate * half_step_s)
        if requests_per_s * reply_s > most:
            requests_per_s = most / reply_s
        decoding = requests_per_s * reply_s
    ttft_s = clients / requests_per_s - reply_s
    return SteadyState(max(1, round(decoding)), ttft_s, step, requests_per_s * load.output_tokens)


def _busy_share(clients: int, away: float, wait: float) -> float:
    """Of the prefill workers: the root x of clients = away × x + wait × x² ÷ (1 − x).

    `away` is a client's cycle outside their queue, and both times are counted in prompts read.
    """
    return 2 * clients / (away + clients + math.sqrt((away - clients) ** 2 + 4 * wait * clients))
