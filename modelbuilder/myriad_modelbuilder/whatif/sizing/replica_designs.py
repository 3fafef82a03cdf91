"""The replicas that a pool could run, and a quick estimate of the requests that each carries."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from myriad_hwsim.inference import CHUNK_TOKENS, serving_memory
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.refusals import pool_refusal
from myriad_modelbuilder.scheduler.planning.serving_layouts import serving_layouts
from myriad_modelbuilder.scheduler.planning.workload import ServingTask, Workload
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign
from myriad_modelbuilder.whatif.serving.fleet import Role

# Replicas are tried from the smallest that holds the model up to this many times that.
_WIDEST = 16
_LARGEST_REPLICA = 8192
# Half of all requests are slower than the mean, so a batch is limited to a mean below the target.
_MEAN_TPOT_SHARE = 0.95


class Throughput(NamedTuple):
    design: ReplicaDesign
    concurrency: int
    requests_per_s: float


def designs_on(pool: Pool, workload: Workload, any_size: bool) -> list[ReplicaDesign]:
    """Every layout that fits, on the workload's chips or on any usual number of them."""
    load = workload.task
    assert isinstance(load, ServingTask)
    found: list[ReplicaDesign] = []
    for count in _usual_sizes(pool, workload) if any_size else [workload.chips]:
        if found and count > _WIDEST * found[0].layout.chips:
            break
        if pool_refusal(workload, pool, count) or count % (workload.segment or 1):
            continue
        chips = IdealChips(pool, count, workload.segment)
        for layout in serving_layouts(load, count, workload.pins):
            if serving_memory(load, layout, pool.system).fits:
                ranks = chips.chips(chips.group_size(layout.tp)).tolist()
                found.append(ReplicaDesign(load, layout, pool, ranks))
    return found


def lone_prefill_s(design: ReplicaDesign) -> float:
    """The first token of a request that has the replica to itself."""
    tokens, length = design.load.prefill_tokens, design.load.input_tokens
    steps = -(-tokens // CHUNK_TOKENS)
    step_s = design.elapsed(0, 0, tokens / steps, length, prompt_lanes=1).total_s
    return design.timer.constants.outside_engine_s(length) + steps * step_s


def lone_tpot_s(design: ReplicaDesign) -> float:
    return design.elapsed(1, design.load.mean_decode_context).total_s


def estimate(design: ReplicaDesign, role: Role, tpot_s: float | None) -> Throughput:
    """At the largest batch that keeps to `tpot_s`. It is in closed form, and ignores queueing."""
    load = design.load
    most = min(design.concurrency, design.memory.max_concurrency)
    if role == "prefill":
        lanes = min(design.lanes, most)
        tokens = min(CHUNK_TOKENS, most // lanes * load.prefill_tokens)
        step_s = design.elapsed(0, 0, tokens, load.input_tokens, lanes).total_s
        return Throughput(design, most, lanes * tokens / load.prefill_tokens / step_s)

    prefill_s = lone_prefill_s(design)

    def pace(concurrency: int) -> tuple[float, float]:
        """The time of a token, and the requests a second."""
        step_s = design.elapsed(concurrency, load.mean_decode_context).total_s
        if role == "decode":
            return step_s, concurrency / (load.output_tokens * step_s)
        step_s = _with_prompts_s(design, concurrency, step_s)
        return step_s, concurrency / (prefill_s + (load.output_tokens - 1) * step_s)

    if role == "both":  # With a chunk of prompts in every step, further requests could only queue.
        most = min(
            most, max(1, design.step_prompt_tokens * load.output_tokens // load.prefill_tokens)
        )
    if tpot_s and load.output_tokens > 1 and not load.concurrency:
        limit_s, counts = _MEAN_TPOT_SHARE * tpot_s, range(1, most + 1)
        most = max(1, bisect_left(counts, True, key=lambda count: pace(count)[0] > limit_s))
    return Throughput(design, most, pace(most)[1])


def _with_prompts_s(design: ReplicaDesign, concurrency: int, decode_s: float) -> float:
    """A request's mean step, when the others are replaced at random as they finish."""
    load = design.load
    if not (prompts := (concurrency - 1) / load.output_tokens):
        return decode_s
    mixed_share = 1 - math.exp(-prompts)
    together = prompts / mixed_share
    lanes = min(design.lanes, round(together))
    tokens = together * load.prefill_tokens / lanes
    mixed = design.elapsed(concurrency, load.mean_decode_context, tokens, load.input_tokens, lanes)
    return mixed_share * mixed.total_s + (1 - mixed_share) * decode_s


def _usual_sizes(pool: Pool, workload: Workload) -> Iterator[int]:
    """Parts of a tray, and whole trays by the powers of two and their multiples by 3 and 5."""
    tray, pins = pool.system.chips_per_tray, workload.pins
    pinned = (pins.tp or 1) * (pins.pp or 1)
    usual = {odd << power for odd in (1, 3, 5) for power in range(14)}
    sizes = {count for count in usual if not (tray % count and count % tray)}
    sizes |= {tray, pool.system.chips_per_domain, *(pinned << power for power in range(14))}
    sizes |= {workload.segment or 1, *(pool.system.fabric.slice_sizes or ())}
    return (count for count in sorted(sizes) if count <= min(pool.chips, _LARGEST_REPLICA))
