"""The steady state of continuous batching with chunked prefill.

Requests are dealt into lanes: one for each attention group of each batch in the pipeline. In one
cycle, every request of a lane is served once. Its prompts arrive in bursts, which are cut into
chunks that ride along with the decoding requests; the remaining steps only decode.
"""

from typing import NamedTuple

from myriad_hwsim.inference.load import ServingLoad
from myriad_hwsim.inference.memory import ServingMemory
from myriad_hwsim.inference.steps import Batch, Elapsed, StepTimer

# The usual limits on one step of one lane.
CHUNK_TOKENS = 8192
MOST_REQUESTS = 2048
_LEAST_CHUNK_TOKENS = 1024  # A smaller one would spend its time on reading weights.


class SteadyState(NamedTuple):
    running: int  # requests that hold KV cache
    ttft_s: float
    per_token: Elapsed
    output_tokens_per_s: float


class _Lanes(NamedTuple):
    in_flight: int  # batches in the pipeline
    groups: int  # attention groups that have requests
    requests: float  # in each lane


class _Prompts(NamedTuple):
    """One lane's prefill."""

    step_tokens: float
    batches: float  # of those in the pipeline, that carry prompts at the same time
    cycle_steps: float
    waited_steps: float  # by the mean request, up to its first token


def steady_state(load: ServingLoad, timer: StepTimer, memory: ServingMemory) -> SteadyState:
    running = _running(load, timer.layout.pp, memory)
    in_flight = min(timer.layout.pp, running)
    groups = min(memory.attention_dp, running // in_flight)
    lanes = _Lanes(in_flight, groups, running / (in_flight * groups))
    prompts = _prompts(load, lanes, timer.constants.burst_exponent)
    batch = Batch(lanes.requests, load.mean_decode_context, decoding_groups=groups)
    decode = timer.step(batch, in_flight)

    # Lanes move in step, so each is also held up by the prompts of the others.
    aligned_groups = 1 + (groups - 1) * min(1.0, timer.constants.prefill_alignment)
    stalls = groups / aligned_groups * in_flight / prompts.batches
    prefill_s, per_token = _cycle(load, timer, lanes, prompts, decode, stalls)
    if stalls > 1:
        unstalled = _cycle(load, timer, lanes, prompts, decode, 1.0)[1]
        if (stalled_s := per_token.total_s - unstalled.total_s) > 0:
            per_token = unstalled._replace(bubble_s=unstalled.bubble_s + stalled_s)

    # A request that finds the engine busy waits for the step under way.
    ttft_s = timer.constants.front_end_s + prefill_s + (decode.total_s / 2 if running > 1 else 0)
    cycle_s = ttft_s + _times(load.output_tokens - 1, per_token.total_s)
    queued = (load.concurrency or running) - running
    ttft_s += _times(queued / running, cycle_s)
    return SteadyState(running, ttft_s, per_token, running * load.output_tokens / cycle_s)


def _running(load: ServingLoad, pp: int, memory: ServingMemory) -> int:
    """A model that does not fit is timed as if the requests asked for did."""
    if not memory.fits:
        return load.concurrency or 1
    if load.concurrency:
        return min(load.concurrency, memory.max_concurrency)
    # With a chunk of prompts in every step, further requests could only queue.
    saturating = max(1, CHUNK_TOKENS * load.output_tokens // load.input_tokens)
    return min(memory.max_concurrency, min(saturating, MOST_REQUESTS) * pp * memory.attention_dp)


def _prompts(load: ServingLoad, lanes: _Lanes, burst_exponent: float) -> _Prompts:
    """A pipeline deals a burst out over its batches, so that the stages share the work."""
    whole_burst = (lanes.requests * lanes.in_flight) ** min(1.0, burst_exponent)
    chunks = whole_burst * load.input_tokens / _LEAST_CHUNK_TOKENS
    batches = min(lanes.in_flight, max(1.0, chunks))
    burst = min(lanes.requests, whole_burst / batches)
    steps = max(1.0, burst * load.input_tokens / CHUNK_TOKENS)
    return _Prompts(
        step_tokens=burst * load.input_tokens / steps,
        batches=batches,
        cycle_steps=steps * lanes.requests / burst,
        waited_steps=1 + (steps - 1) * min(1.0, (burst + 1) / (2 * burst)),
    )


def _cycle(
    load: ServingLoad,
    timer: StepTimer,
    lanes: _Lanes,
    prompts: _Prompts,
    decode: Elapsed,
    stalls: float,
) -> tuple[float, Elapsed]:
    """The time in the engine up to the first token, and the mean time of each later one.

    A lane sits through `stalls` steps with prompts for each that carries its own, unless that
    would be more steps than there are.
    """
    later_tokens = load.output_tokens - 1
    waited = max(prompts.waited_steps, prompts.cycle_steps - later_tokens)
    mixed_steps = min(prompts.cycle_steps * stalls, waited + later_tokens)
    batch = Batch(
        decoding=lanes.requests * max(0.0, 1 - waited / mixed_steps),
        context=load.mean_decode_context,
        prompt_tokens=prompts.step_tokens,
        prompt_length=load.input_tokens,
        decoding_groups=lanes.groups,
        prefilling_groups=max(1.0, lanes.groups * prompts.cycle_steps / mixed_steps),
    )
    mixed = timer.step(batch, lanes.in_flight)
    share = min(1.0, max(0.0, mixed_steps - waited) / max(1, later_tokens))
    parts = (_times(share, m) + _times(1 - share, d) for m, d in zip(mixed, decode, strict=True))
    return waited * mixed.total_s, Elapsed(*parts)


def _times(count: float, time_s: float) -> float:
    """Zero times even the infinite time of a broken route is zero."""
    return count * time_s if count else 0.0
