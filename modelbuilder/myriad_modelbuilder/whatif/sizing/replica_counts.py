"""The fewest replicas that hold a latency target at a request rate, found by simulating them."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from myriad.specs.scaling import MOST_REPLICAS, LatencyTarget
from myriad_hwsim.inference import CHUNK_TOKENS
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign
from myriad_modelbuilder.whatif.serving.fleet import Fleet, FleetStage, Role, simulate
from myriad_modelbuilder.whatif.serving.outcome import Seconds
from myriad_modelbuilder.whatif.serving.replays import fewest
from myriad_modelbuilder.whatif.serving.traffic import Requests
from myriad_modelbuilder.whatif.sizing.replica_designs import (
    Throughput,
    estimate,
    lone_prefill_s,
    lone_tpot_s,
)

# A fleet must hold its target at this multiple of the rate.
HEADROOM = 1.1
# Designs that are simulated for each one asked for, in the order of their estimates.
_TRIALS_EACH = 4
# A trial has this many requests or, if more, as many as fill its replicas a few times over.
_TRIAL_REQUESTS = 1500
_TRIAL_FILLS = 5
_WARM_UP = 0.3
# A larger fleet is tried as one of this size under its share of the load, which can only be worse.
_TRIAL_SLOTS = 600
_TRIAL_REPLICAS = 16


class Latencies(NamedTuple):
    """Each request's latencies, once the replicas have warmed up."""

    ttft_s: Seconds
    tpot_s: Seconds
    span_s: float


def cheapest_stages(
    designs: Sequence[ReplicaDesign],
    role: Role,
    rate: float,
    target_for: Callable[[ReplicaDesign], LatencyTarget],
    each: int = 1,
    link_bytes_per_s: float | None = None,
) -> list[FleetStage]:
    """The `each` stages with the fewest chips, of designs on one pool.

    A stage of a split fleet has a link, and a share of the target that may depend on its design.
    """
    estimates = [
        _with_link(estimate(design, role, target.tpot), link_bytes_per_s)
        for design in designs
        if can_meet(design, role, target := target_for(design))
    ]

    def rank(it: Throughput) -> tuple[int, float]:
        chips = it.design.layout.chips
        return _guess(it, rate) * chips, chips / it.requests_per_s

    found: list[FleetStage] = []
    trials = 0
    for it in sorted(estimates, key=rank):
        chips = it.design.layout.chips
        # Once there are enough, a design is worth a trial only if it could save chips.
        budget = found[each - 1].chips - 1 if len(found) >= each else it.design.pool.chips
        most = min(budget // chips, MOST_REPLICAS)
        if rate / it.requests_per_s > most:
            continue
        if stage := _best_batched(it, role, rate, target_for(it.design), most, link_bytes_per_s):
            found = sorted([*found, stage], key=lambda stage: stage.chips)
        trials += 1
        if trials >= _TRIALS_EACH * each * (1 if found else 4):
            break
    return found[:each]


def can_meet(design: ReplicaDesign, role: Role, target: LatencyTarget) -> bool:
    """Whether a request that has a replica to itself meets the target."""
    decodes = role != "prefill" and design.load.output_tokens > 1
    if decodes and lone_tpot_s(design) > (target.tpot or math.inf):
        return False
    return role == "decode" or lone_prefill_s(design) <= target.ttft


def trial(stage: FleetStage, rate: float) -> Latencies:
    """A stage by itself, under requests that arrive at random."""
    design, load = stage.design, stage.design.load
    slots = design.lanes if stage.role == "prefill" else design.concurrency
    replicas = min(stage.replicas, _TRIAL_REPLICAS, max(1, _TRIAL_SLOTS // slots))
    rate *= replicas / stage.replicas
    # At a low rate the replicas never fill, and a few of a request's lifetimes will do.
    lifetime_s = _busy_step_s(design, stage.role) * (1 + load.output_tokens)
    held = min(replicas * slots, math.ceil(rate * lifetime_s))
    requests = max(_TRIAL_REQUESTS, _TRIAL_FILLS * held)
    traffic = Requests.steady(rate, requests, load.input_tokens, load.output_tokens)
    outcome = simulate(Fleet((stage._replace(replicas=replicas),)), traffic, LatencyTarget())
    # The last requests share their replicas with fewer others.
    is_warm = traffic.arrival_s >= _WARM_UP * traffic.span_s
    is_shared = is_warm & (outcome.end_s <= traffic.arrival_s[-1])
    tpot_s = outcome.tpot_s[is_shared if is_shared.any() else is_warm]
    return Latencies(outcome.ttft_s[is_warm], tpot_s, traffic.span_s)


def _best_batched(
    it: Throughput,
    role: Role,
    rate: float,
    target: LatencyTarget,
    most: int,
    link_bytes_per_s: float | None,
) -> FleetStage | None:
    """Batches are seldom full, so a limit above the estimate's may hold with fewer replicas."""
    stage, load = _sized(it, role, rate, target, most, link_bytes_per_s), it.design.load
    room = min(it.design.concurrency, it.design.memory.max_concurrency)
    while role == "both" and target.tpot and not load.concurrency and it.concurrency < room:
        if not (most := stage.replicas - 1 if stage else most):
            break
        it = it._replace(concurrency=min(room, it.concurrency * 5 // 4 + 1))
        if not (smaller := _sized(it, role, rate, target, most, link_bytes_per_s)):
            break
        stage = smaller
    return stage


def _sized(
    it: Throughput,
    role: Role,
    rate: float,
    target: LatencyTarget,
    most: int,
    link_bytes_per_s: float | None,
) -> FleetStage | None:
    design = it.design.limited_to(it.concurrency)
    unqueued_s = 2 * _busy_step_s(design, role) + lone_prefill_s(design) * (role != "decode")

    @cache
    def holds(replicas: int) -> bool:
        if replicas * _link_requests_per_s(design, link_bytes_per_s) < HEADROOM * rate:
            return False
        ttft_s, tpot_s, span_s = trial(FleetStage(design, replicas, role), HEADROOM * rate)
        # A trial is short. A queue that grows faster than the headroom explains would never end.
        stable_s = unqueued_s + span_s * (HEADROOM - 1) / 2
        late = (ttft_s > min(target.ttft, stable_s)).mean()
        return bool(late + (tpot_s > (target.tpot or math.inf)).mean() <= 1 - target.share)

    guess = _guess(it, rate)
    replicas = fewest(holds, guess, most, stride=max(1, guess // 16))
    return FleetStage(design, replicas, role) if replicas else None


def _busy_step_s(design: ReplicaDesign, role: Role) -> float:
    load = design.load
    if role == "decode":
        return design.elapsed(design.concurrency, load.mean_decode_context).total_s
    return design.elapsed(0, 0, CHUNK_TOKENS, load.input_tokens, prompt_lanes=1).total_s


def _guess(it: Throughput, rate: float) -> int:
    return math.ceil(HEADROOM * rate / it.requests_per_s)


def _link_requests_per_s(design: ReplicaDesign, link_bytes_per_s: float | None) -> float:
    """Links are planned to be idle half of the time, so that caches seldom wait for them."""
    if link_bytes_per_s is None:
        return math.inf
    return design.link_bytes_per_s(link_bytes_per_s) / design.kv_bytes(design.load.input_tokens) / 2


def _with_link(it: Throughput, link_bytes_per_s: float | None) -> Throughput:
    carried = _link_requests_per_s(it.design, link_bytes_per_s)
    return it._replace(requests_per_s=min(it.requests_per_s, carried))
