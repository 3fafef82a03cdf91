"""What placing by predicted speed is worth: `python -m benchmarks.throughput kalos_job_sizes.csv`.

Everything here is simulated, and Myriad's own estimator is the judge. The workload is synthetic:
sizes and mean lengths follow the histogram of Shanghai AI Lab's Kalos trace (NSDI 2024), which has
`gpu_num`, `jobs` and `gpu_seconds` columns, and arrivals are scaled up to saturate 10,240 chips.
"""

import argparse
import csv
import random
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.common import kunlun, report
from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.inventory import build_pools
from myriad_modelbuilder.planning import Workload, resolve_model, shortlist
from myriad_modelbuilder.planning.training import plan_layout
from myriad_modelbuilder.replay.results import run_replay
from myriad_modelbuilder.replay.scenario import Arrival, Scenario

CHIPS = 10_240
OFFERED_LOAD = 1.5
WARM_UP_S, END_S = 12 * 3600, 48 * 3600
KUNLUN = kunlun(CHIPS, oversubscription=4)
MIXED = {
    "pools": [
        kunlun(CHIPS // 2, oversubscription=4)["pools"][0],
        {"name": "hopper", "system": "dgx-h100", "chips": CHIPS // 2, "oversubscription": 4},
    ]
}
# (dense, mixture of experts) by the fewest chips that they run on. Smaller jobs are plain gangs.
MODELS = {
    512: ("llama3-405b", "deepseek-v3"),
    256: ("llama3-70b", "qwen3-235b-a22b"),
    32: ("llama3-8b", "qwen3-30b-a3b"),
}


@cache
def ideal(model: str, chips: int) -> tuple[dict[str, Any], Any, float]:
    """A job's fields, its best layout on an empty Kunlun pool, and its step time there."""
    fields = {"kind": "train", "model": model, "chips": chips}
    fields |= {"global_batch": 2 * chips, "seq_len": 4096}
    workload = Workload.of(resolve_model(load_job(fields | {"steps": 1})))
    best = shortlist(workload, tuple(build_pools(load_cluster(KUNLUN)).values()), 5e9)[0]
    return fields, plan_layout(best.design), best.step_s


def arrivals(sizes_file: Path, seed: int, load: float, same_layouts: bool) -> list[Arrival]:
    with sizes_file.open() as file:
        rows = [
            (int(r["gpu_num"]), int(r["jobs"]), int(r["gpu_seconds"])) for r in csv.DictReader(file)
        ]
    counts = [jobs for _, jobs, _ in rows]
    jobs_per_s = load * CHIPS * sum(counts) / sum(chip_s for _, _, chip_s in rows)
    rng, at_s, made = random.Random(seed), 0.0, []
    while (at_s := at_s + rng.expovariate(jobs_per_s)) < END_S:
        ((chips, jobs, chip_s),) = rng.choices(rows, counts)
        length_s = max(rng.expovariate(chips * jobs / chip_s), 1.0)
        spec: dict[str, Any] = {"kind": "gang", "chips": chips, "duration": length_s}
        if pair := next((pair for least, pair in MODELS.items() if chips >= least), None):
            # Sizes such as 1,016 are a round size less a few failed hosts.
            fields, layout, step_s = ideal(rng.choice(pair), -(-chips // 32) * 32)
            spec = fields | {"steps": max(round(length_s / step_s), 1)}
            spec |= {"layout": layout} if same_layouts else {}
        made.append(Arrival(at_s, load_job(spec)))
    return made


@dataclass
class Meter:
    """Integrates over the time after the warm-up."""

    totals: dict[str, float] = field(default_factory=dict)
    _rates: dict[str, float] = field(default_factory=dict)
    _since_s: float = 0.0

    def __call__(self, replay, _writes=None) -> None:
        span_s = max(replay.now_s - max(self._since_s, WARM_UP_S), 0.0)
        for name, rate in self._rates.items():
            self.totals[name] = self.totals.get(name, 0.0) + rate * span_s
        state, self._since_s = replay.state, replay.now_s
        waiting = len(state.jobs) > len(state.chips_of)
        training = [job for n in state.chips_of if (job := state.jobs[n]).attempt.plan]
        self._rates = {
            "waiting": CHIPS * waiting,
            "leased while waiting": state.leased.bit_count() * waiting,
            "training": sum(job.spec.chips for job in training),
            "bandwidth": sum(job.spec.chips * job.attempt.uplink_share for job in training),
            # In chips' worth of each job's ideal speed, so that all models count alike.
            "work": sum(
                job.spec.chips
                * ideal(job.spec.model.name, job.spec.chips)[2]
                / (job.attempt.plan.step_s * job.attempt.slowdown)
                for job in training
            ),
        }


def play(sizes_file: Path, seed: int, policy: str, fleet: str = "kunlun") -> dict[str, float]:
    mixed = fleet != "kunlun"
    jobs = arrivals(sizes_file, seed, OFFERED_LOAD * (2 if mixed else 1), fleet != "free")
    cluster = load_cluster((MIXED if mixed else KUNLUN) | {"policy": {"placement": policy}})
    meter = Meter()
    replay = run_replay(Scenario(cluster, jobs, until_s=END_S), seed, meter).replay
    meter(replay)
    totals, solver = meter.totals, replay.scheduler.starter.record
    return {
        "allocated": totals["leased while waiting"] / totals["waiting"],
        "bandwidth": totals["bandwidth"] / totals["training"],
        "throughput": totals["work"] / (CHIPS * (END_S - WARM_UP_S)),
        "solves": solver.solves,
        "wins": solver.wins,
        "gain": solver.total_gain,
    }


def spread(values: Sequence[float], form: str = ".1%") -> str:
    return f"{fmean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main(sizes_file: Path, seeds: int, mixed_seeds: int) -> None:
    with ProcessPoolExecutor(2) as workers:

        def runs(policy: str, fleet: str = "kunlun") -> list[dict[str, float]]:
            count = seeds if fleet == "kunlun" else mixed_seeds
            asked = [workers.submit(play, sizes_file, s, policy, fleet) for s in range(count)]
            return [future.result() for future in asked]

        def gains(ours: list[dict[str, float]], theirs: list[dict[str, float]]) -> str:
            pairs = zip(ours, theirs, strict=True)
            return spread([a["throughput"] / b["throughput"] - 1 for a, b in pairs], "+.1%")

        print(f"{CHIPS:,} kunlun-64 chips, 4:1 uplinks, {seeds} seeds: mean (range), simulated")
        results = {policy: runs(policy) for policy in ("predicted", "best_fit", "first_fit")}
        for policy, played in results.items():
            targets = ("98%", "95%", "") if policy == "predicted" else ("", "", "")
            for name, target in zip(("allocated", "bandwidth", "throughput"), targets, strict=True):
                report(f"{policy}: {name}", spread([run[name] for run in played]), target)
        ours = results["predicted"]
        report("throughput over first fit", gains(ours, results["first_fit"]), "+10%")
        report("throughput over best fit", gains(ours, results["best_fit"]), "+0%")
        solves, wins, gain = (sum(run[name] for run in ours) for name in ("solves", "wins", "gain"))
        report("CP-SAT beats its greedy hint", f"{wins / solves:.0%} of {solves:,}")
        report("  in those cases, by", f"{gain / max(wins, 1):.1%}")
        if mixed_seeds:
            print(f"Half kunlun-64 and half dgx-h100, at twice the load, {mixed_seeds} seeds")
            free, pinned = runs("predicted", "free"), runs("predicted", "pinned")
            report("choosing layout and pool, over fixed layouts", gains(free, pinned))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes_file", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--mixed-seeds", type=int, default=1)
    main(**vars(parser.parse_args()))
