"""The steady state of continuous batching with chunked prefill.

Requests are dealt into lanes: one for each attention group of each batch in the pipeline. In one
cycle, every request of a lane is served once. Its prompts arrive in bursts, which are cut into
chunks that ride along with the decoding requests; the remaining steps only decode.
"""

import math
from typing import NamedTuple

from myriad_hwsim.inference.kernels import Batch
from myriad_hwsim.inference.load import ServingLoad
from myriad_hwsim.inference.memory import CHUNK_TOKENS, ServingMemory
from myriad_hwsim.inference.steps import Elapsed, StepTimer

MOST_REQUESTS = 1024  # the usual limit on one lane
# Assumed: attention groups share that limit, down to this many each.
_USUAL_REQUESTS_PER_GROUP = 256
_LEAST_CHUNK_TOKENS = 1024  # A smaller one would spend its time on reading weights.


class SteadyState(NamedTuple):
    running: int  # requests that hold KV cache
    ttft_s: float
    per_token: Elapsed
    output_tokens_per_s: float


class Lanes(NamedTuple):
    in_flight: int  # batches in the pipeline
    groups: int  # attention groups that have requests
    requests: float  # in each lane


class _Prompts(NamedTuple):
    """One lane's prefill."""

    step_tokens: float
    batches: float  # of those in the pipeline, that carry prompts at the same time
    cycle_steps: float
    waited_steps: float  # by the mean request, up to its first token


def lanes_for(timer: StepTimer, requests: float) -> Lanes:
    in_flight = max(1, min(timer.layout.pp, int(requests)))
    groups = max(1, min(timer.shard.attention_dp, int(requests / in_flight)))
    return Lanes(in_flight, groups, max(1.0, requests / (in_flight * groups)))


def decode_step(timer: StepTimer, lanes: Lanes) -> Elapsed:
    batch = Batch(lanes.requests, timer.load.mean_decode_context, decoding_groups=lanes.groups)
    return timer.step(batch, lanes.in_flight)


def backlog_s(timer: StepTimer, lanes: Lanes) -> float:
    """To read the prompts of all the lanes' requests, when they wait together."""
    load = timer.load
    tokens = lanes.requests * load.prefill_tokens
    steps = max(1.0, tokens / CHUNK_TOKENS)
    batch = Batch(0, 0, tokens / steps, load.input_tokens, prefilling_groups=lanes.groups)
    return steps * timer.step(batch, lanes.in_flight).total_s


def steady_state(timer: StepTimer, memory: ServingMemory) -> SteadyState:
    load, constants = timer.load, timer.constants
    running = _running(load, timer.layout.pp, memory)
    lanes = lanes_for(timer, running)
    decode, later_tokens = decode_step(timer, lanes), load.output_tokens - 1
    if math.isinf(decode.total_s):
        return SteadyState(running, math.inf, decode, 0.0)
    if load.batching == "static":
        ttft_s, step = backlog_s(timer, lanes), decode
    else:
        ttft_s, step = _continuous(timer, lanes, decode)
    per_token = step.times(1 / load.tokens_per_step)
    if load.batching == "closed-loop":
        # A request that finds the engine busy waits for the steps that are already scheduled.
        ttft_s += constants.outside_engine_s(load.input_tokens)
        ttft_s += constants.scheduled_steps * decode.total_s * (1 - 1 / running)
        # Clients that start together queue for prefill, and so sit out fewer of others' prompts.
        queued_s = constants.together_share * backlog_s(timer, lanes) * (1 - 1 / running) / 2
        ttft_s += queued_s
        if later_tokens:
            stalled_s = max(0.0, step.total_s - decode.total_s) / load.tokens_per_step
            spared_s = min(stalled_s, queued_s / later_tokens)
            per_token = per_token.times(1 - spared_s / per_token.total_s)
    cycle_s = ttft_s + later_tokens * per_token.total_s
    ttft_s += ((load.concurrency or running) / running - 1) * cycle_s
    return SteadyState(running, ttft_s, per_token, running * load.output_tokens / cycle_s)


def _running(load: ServingLoad, pp: int, memory: ServingMemory) -> int:
    """A model that does not fit is timed as if the requests asked for did, as is one batch."""
    if not memory.fits or (load.concurrency and load.batching == "static"):
        return load.concurrency or 1
    if load.concurrency:
        return min(load.concurrency, memory.most_running)
    # With a chunk of prompts in every step, further requests could only queue.
    steps = load.output_tokens / load.tokens_per_step
    saturating = max(1, int(CHUNK_TOKENS * steps / load.prefill_tokens))
    groups = memory.attention_dp
    each = min(saturating, max(MOST_REQUESTS // groups, _USUAL_REQUESTS_PER_GROUP))
    return min(memory.max_concurrency, each * pp * groups)


def _continuous(timer: StepTimer, lanes: Lanes, decode: Elapsed) -> tuple[float, Elapsed]:
    """The time in the engine up to the first token, and the mean of the steps after it."""
    load, constants = timer.load, timer.constants
    prompts = _prompts(load.prefill_tokens, lanes, _burst(timer, lanes))
    alignment = min(1.0, constants.prefill_alignment)
    # Lanes move in step, so each is also held up by the prompts of the others.
    stalls = lanes.groups / (1 + (lanes.groups - 1) * alignment) * lanes.in_flight / prompts.batches
    prefill_s, step = _cycle(timer, lanes, prompts, decode, stalls)
    if stalls > 1:
        unstalled = _cycle(timer, lanes, prompts, decode, 1.0)[1]
        if (stalled_s := step.total_s - unstalled.total_s) > 0:
            step = unstalled._replace(bubble_s=unstalled.bubble_s + stalled_s)
    return prefill_s, step


def _burst(timer: StepTimer, lanes: Lanes) -> float:
    """The prompts that an attention group starts on together."""
    load, requests = timer.load, lanes.requests * lanes.in_flight
    in_chunks = lanes.in_flight * CHUNK_TOKENS / load.prefill_tokens
    if load.batching == "offline":  # There are always prompts to fill a step with.
        return min(requests, max(1.0, in_chunks))
    # Prompts that cost nothing more while the host launches a step stay together.
    chunk = Batch(0, 0, CHUNK_TOKENS, load.input_tokens, prefilling_groups=lanes.groups)
    free = in_chunks * timer.launches_s / timer.step(chunk).total_s
    staying = min(free, requests ** min(1.0, timer.constants.burst_exponent))
    # Others meet by chance, in a step that has any.
    each_step = (requests - 1) * load.tokens_per_step / load.output_tokens
    meeting = each_step / -math.expm1(-each_step) if each_step else 1.0
    return max(1.0, min(requests, in_chunks, max(staying, meeting)))


def _prompts(tokens: int, lanes: Lanes, whole_burst: float) -> _Prompts:
    """A pipeline deals a burst out over its batches, so that the stages share the work."""
    batches = min(lanes.in_flight, max(1.0, whole_burst * tokens / _LEAST_CHUNK_TOKENS))
    burst = min(lanes.requests, whole_burst / batches)
    steps = max(1.0, burst * tokens / CHUNK_TOKENS)
    return _Prompts(
        step_tokens=burst * tokens / steps,
        batches=batches,
        cycle_steps=steps * lanes.requests / burst,
        waited_steps=1 + (steps - 1) * min(1.0, (burst + 1) / (2 * burst)),
    )


def _cycle(
    timer: StepTimer, lanes: Lanes, prompts: _Prompts, decode: Elapsed, stalls: float
) -> tuple[float, Elapsed]:
    """A lane sits through `stalls` steps with prompts for each that carries its own.

    That holds unless it would be more steps than there are.
    """
    load = timer.load
    later_steps = (load.output_tokens - 1) / load.tokens_per_step
    waited = max(prompts.waited_steps, prompts.cycle_steps - later_steps)
    mixed_steps = min(prompts.cycle_steps * stalls, waited + later_steps)
    batch = Batch(
        decoding=lanes.requests * max(0.0, 1 - waited / mixed_steps),
        context=load.mean_decode_context,
        prompt_tokens=prompts.step_tokens,
        prompt_length=load.input_tokens,
        decoding_groups=lanes.groups,
        prefilling_groups=max(1.0, lanes.groups * prompts.cycle_steps / mixed_steps),
    )
    mixed = timer.step(batch, lanes.in_flight)
    share = min(1.0, max(0.0, mixed_steps - waited) / (later_steps or 1))
    return waited * mixed.total_s, mixed.times(share).plus(decode.times(1 - share))
