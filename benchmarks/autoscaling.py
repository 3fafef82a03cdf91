"""Chip-hours of autoscaling against the smallest fixed fleet that meets the same target.

    python -m benchmarks.autoscaling BURSTY.csv STEADY.csv [--sensitivity]

The traces are the `code` and `conv` files of the Azure LLM inference trace. A load of N repeats
each request N times at its own moment, which keeps the shape of every burst.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from myriad.specs.scaling import Autoscale, LatencyTarget
from myriad_hwsim import Pool, ServingLayout, ServingLoad, load_catalog
from myriad_hwsim.models import builtin_shape
from myriad_modelbuilder.scaling.design import ReplicaDesign
from myriad_modelbuilder.scaling.fleet import Fleet, Stage, simulate
from myriad_modelbuilder.scaling.replays import smallest_fixed_fleet
from myriad_modelbuilder.scaling.request_traces import read_requests
from myriad_modelbuilder.scaling.traffic import Traffic

TARGET = LatencyTarget(ttft=10, share=0.95)
BOUNDS = Autoscale(min_replicas=0, max_replicas=64)
WARM_S, COLD_S = 10, 60


class Replica(NamedTuple):
    model: str
    precision: str
    system: str
    layout: ServingLayout

    def design(self, traffic: Traffic) -> ReplicaDesign:
        tokens = round(traffic.input_tokens.mean()), round(traffic.output_tokens.mean())
        load = ServingLoad(builtin_shape(self.model), *tokens, precision=self.precision)
        pool = Pool("pool", load_catalog()[self.system], 512)
        return ReplicaDesign(load, self.layout, pool, range(self.layout.chips))


LLAMA_70B = Replica("llama3-70b", "bf16", "dgx-h100", ServingLayout(tp=4))
OTHERS = (
    Replica("llama3-8b", "bf16", "dgx-a100-80g", ServingLayout()),
    Replica("qwen3-235b-a22b", "fp8", "dgx-h100", ServingLayout(tp=8, ep=8)),
    Replica("llama3-405b", "fp8", "dgx-h200", ServingLayout(tp=8)),
)


def scaled(traffic: Traffic, load: int, from_s: float = 0) -> Traffic:
    rows = np.flatnonzero(traffic.arrival_s >= from_s).repeat(load)
    arrival_s = traffic.arrival_s[rows] - traffic.arrival_s[rows[0]]
    return Traffic(arrival_s, traffic.input_tokens[rows], traffic.output_tokens[rows])


def compare(label: str, replica: Replica, traffic: Traffic, *start_ups_s: float) -> None:
    """The autoscaled fleet begins with one replica, and knows neither capacity nor start-up."""
    design = replica.design(traffic)
    fixed = smallest_fixed_fleet(design, traffic, TARGET, guess=8)
    assert fixed, "no fixed fleet meets the target"
    for start_up_s in start_ups_s:
        fleet = Fleet((Stage(design, 1),), autoscale=BOUNDS, start_up_s=start_up_s)
        auto = simulate(fleet, traffic, TARGET)
        print(
            f"| {label} | {start_up_s} s | {len(fixed.lifetimes)} | {fixed.share_on_target:.1%} "
            f"| {fixed.chip_hours:.1f} | {auto.share_on_target:.1%}"
            f"{'' if auto.meets_target else ', missed'} | {auto.chip_hours:.1f} "
            f"| {auto.starts:,} | {1 - auto.chip_hours / fixed.chip_hours:.1%} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bursty", type=Path)
    parser.add_argument("steady", type=Path)
    parser.add_argument("--sensitivity", action="store_true", help="also other loads and models")
    options = parser.parse_args()
    bursty, steady = (read_requests(path).traffic for path in (options.bursty, options.steady))

    print("Simulated. Target: the first row saves 30%, with 95% of first tokens within 10 s.\n")
    print(
        "| Trace and load | Start-up | Fixed: replicas | On target | Chip-hours "
        "| Autoscaled: on target | Chip-hours | Starts | Saved |\n|---|" + "--:|" * 8
    )
    compare("Bursty × 4", LLAMA_70B, scaled(bursty, 4), WARM_S, COLD_S)
    compare("Bursty × 4, second half", LLAMA_70B, scaled(bursty, 4, bursty.span_s / 2), WARM_S)
    compare("Steady × 4", LLAMA_70B, scaled(steady, 4), WARM_S, COLD_S)
    if options.sensitivity:
        for load in (2, 3, 6, 8):
            compare(f"Bursty × {load}", LLAMA_70B, scaled(bursty, load), WARM_S)
        for it, load in zip(OTHERS, (4, 4, 2), strict=True):
            label = f"Bursty × {load}, `{it.model}` on {it.layout.chips} `{it.system}`"
            compare(label, it, scaled(bursty, load), WARM_S)


if __name__ == "__main__":
    main()
