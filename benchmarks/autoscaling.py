"""Chip-hours of autoscaling, against the smallest fixed fleet that meets the same target.

The bursty (`code`) and steady (`conv`) hours of the Azure trace are replayed, with each request
repeated four times. A replica is Llama 3 70B in BF16 on four `dgx-h100` chips. The fixed fleet has
the same dispatch, is chosen with hindsight, and has no start-up to pay. The autoscaler's constants
were chosen on the first half of each trace and on synthetic bursts.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Figure, Inputs, Target, at_least, simulated
from myriad.specs.scaling import Autoscale, LatencyTarget
from myriad_hwsim import Pool, ServingLayout, ServingLoad, load_catalog
from myriad_hwsim.models import builtin_shape
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign
from myriad_modelbuilder.whatif.serving.fleet import Fleet, FleetStage, simulate
from myriad_modelbuilder.whatif.serving.replays import smallest_fixed_fleet
from myriad_modelbuilder.whatif.serving.request_traces import read_requests
from myriad_modelbuilder.whatif.serving.traffic import Requests

TARGET = LatencyTarget(ttft=10, share=0.95)
BOUNDS = Autoscale(min_replicas=0, max_replicas=64)
WARM_S, COLD_S = 10, 60
LOAD = 4


def run(inputs: Inputs) -> Iterator[Figure]:
    files = [inputs.file(name) for name in ("azure_code.csv", "azure_conv.csv")]
    bursty, steady = (read_requests(path).traffic for path in files)
    yield from compare("Bursty", scaled(bursty), {WARM_S: at_least(0.3), COLD_S: None})
    yield from compare("Bursty, second half", scaled(bursty, bursty.span_s / 2), {WARM_S: None})
    yield from compare("Steady", scaled(steady), {WARM_S: None, COLD_S: None})


def scaled(traffic: Requests, from_s: float = 0) -> Requests:
    """Each request is repeated at its own moment, which keeps the shape of every burst."""
    rows = np.flatnonzero(traffic.arrival_s >= from_s).repeat(LOAD)
    arrival_s = traffic.arrival_s[rows] - traffic.arrival_s[rows[0]]
    return Requests(arrival_s, traffic.input_tokens[rows], traffic.output_tokens[rows])


def compare(trace: str, traffic: Requests, start_ups: dict[int, Target | None]) -> Iterator[Figure]:
    """The autoscaled fleet begins with one replica, and knows neither capacity nor start-up."""
    tokens = round(traffic.input_tokens.mean()), round(traffic.output_tokens.mean())
    load = ServingLoad(builtin_shape("llama3-70b"), *tokens, precision="bf16")
    pool = Pool("pool", load_catalog()["dgx-h100"], 512)
    design = ReplicaDesign(load, ServingLayout(tp=4), pool, range(4))
    fixed = smallest_fixed_fleet(design, traffic, TARGET, guess=8)
    assert fixed, "no fixed fleet meets the target"
    for start_up_s, target in start_ups.items():
        fleet = Fleet((FleetStage(design, 1),), autoscale=BOUNDS, start_up_s=start_up_s)
        auto, case = simulate(fleet, traffic, TARGET), f"{trace}, {start_up_s} s start"
        saved = 1 - auto.chip_hours / fixed.chip_hours
        detail = f"against {len(fixed.lifetimes)} fixed replicas; {auto.starts:,} starts"
        yield simulated(f"{case}: chip-hours saved", saved, "%", target, detail)
        in_time = auto.share_on_target
        yield simulated(f"{case}: first tokens in time", in_time, "%", at_least(TARGET.share))
