"""What placing by predicted speed is worth, with Myriad's own estimator as the judge.

The workload is synthetic. Sizes and mean lengths follow the Kalos trace, scaled up to 1.5 times
what 10,240 `kunlun-64` chips with 4:1 uplinks can do. Jobs of 32 chips or more train a dense or a
mixture-of-experts model. The three policies get the same layouts and queue rules. Each figure
covers 36 hours after a 12-hour warm-up.

`kalos_job_sizes.csv` has `gpu_num`, `jobs` and `gpu_seconds` for each size of job.
"""

import csv
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.harness import Figure, Inputs, Target, at_least, shown, simulated, span
from benchmarks.support.clusters import kunlun
from benchmarks.support.searches import SharedSearches
from myriad import TrainSpec
from myriad.specs.loading import load_cluster, load_job
from myriad_hwsim import Layout
from myriad_kernel.core.inventory import build_pools
from myriad_kernel.core.writes import Writes
from myriad_modelbuilder.scheduler.planning import Workload, resolve_model, shortlist
from myriad_modelbuilder.scheduler.planning.plan_fields import plan_layout
from myriad_modelbuilder.whatif.replay.engine import Replay
from myriad_modelbuilder.whatif.replay.scenario import JobArrival, Scenario

CHIPS = 10_240
SEEDS = 5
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
# By whether the fleet is mixed.
SEARCHES = {False: SharedSearches(), True: SharedSearches()}

Totals = dict[str, float]


def run(inputs: Inputs) -> Iterator[Figure]:
    runs = {
        policy: [play(inputs, seed, policy) for seed in range(inputs.size(SEEDS, 1))]
        for policy in ("predicted", "best_fit", "first_fit")
    }
    yield compared("Chips allocated while jobs wait", runs, "allocated", at_least(0.98))
    yield compared("Uncontended bandwidth kept, by chip-time", runs, "bandwidth", at_least(0.95))
    yield compared("Training throughput, of the ideal", runs, "throughput")
    for policy, least in (("best_fit", 0), ("first_fit", 0.1)):
        what = f"Throughput gained over `{policy}`"
        yield gained(what, runs["predicted"], runs[policy], at_least(least))
    ours = runs["predicted"]
    solves, wins, won = (sum(each[name] for each in ours) for name in ("solves", "wins", "gain"))
    detail = f"of {solves:,} solves, and then by {shown(won / max(wins, 1), '%')}"
    yield simulated("CP-SAT beats its greedy hint", wins / max(solves, 1), "%", detail=detail)


def gained(
    what: str, ours: list[Totals], theirs: list[Totals], target: Target | None = None
) -> Figure:
    gains = [a["throughput"] / b["throughput"] - 1 for a, b in zip(ours, theirs, strict=True)]
    return simulated(what, fmean(gains), "%", target, span(gains, "%"))


def compared(
    what: str, runs: dict[str, list[Totals]], name: str, target: Target | None = None
) -> Figure:
    values = {policy: [each[name] for each in played] for policy, played in runs.items()}
    ours = values.pop("predicted")
    others = (f"`{policy}` {shown(fmean(theirs), '%')}" for policy, theirs in values.items())
    return simulated(what, fmean(ours), "%", target, "; ".join((span(ours, "%"), *others)))


@cache
def ideal(model: str, chips: int) -> tuple[dict[str, Any], Any, float]:
    """A job's fields, its best layout on an empty Kunlun pool, and its step time there."""
    fields = {"kind": "train", "model": model, "chips": chips}
    fields |= {"global_batch": 2 * chips, "seq_len": 4096}
    spec = resolve_model(load_job(fields | {"steps": 1}))
    assert isinstance(spec, TrainSpec)
    found = shortlist(Workload.of(spec), tuple(build_pools(load_cluster(KUNLUN)).values()), 5e9)
    assert isinstance(found, tuple) and isinstance(found[0].design, Layout), found
    return fields, plan_layout(found[0].design), found[0].step_s


def arrivals(sizes_file: Path, seed: int, load: float, same_layouts: bool) -> list[JobArrival]:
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
        made.append(JobArrival(at_s, load_job(spec)))
    return made


@dataclass
class Meter:
    """Integrates over the time after the warm-up."""

    totals: dict[str, float] = field(default_factory=dict)
    _rates: dict[str, float] = field(default_factory=dict)
    _since_s: float = 0.0

    def __call__(self, replay: Replay, writes: Writes | None = None) -> None:
        span_s = max(replay.now_s - max(self._since_s, WARM_UP_S), 0.0)
        for name, rate in self._rates.items():
            self.totals[name] = self.totals.get(name, 0.0) + rate * span_s
        state, self._since_s = replay.state, replay.now_s
        waiting = len(state.jobs) > len(state.chips_of)
        self._rates = defaultdict(float, waiting=CHIPS * waiting)
        self._rates["leased while waiting"] = state.leased.bit_count() * waiting
        for job in (state.jobs[number] for number in state.chips_of):
            spec, attempt = job.spec, job.attempt
            if isinstance(spec, TrainSpec) and attempt and attempt.plan:
                ideal_s = ideal(spec.model.name, spec.chips)[2]
                self._rates["training"] += spec.chips
                self._rates["bandwidth"] += spec.chips * attempt.uplink_share
                # In chips' worth of each job's ideal speed, so that all models count alike.
                step_s = attempt.plan.step_s * attempt.slowdown * attempt.step_factor
                self._rates["work"] += spec.chips * ideal_s / step_s


def play(
    inputs: Inputs, seed: int, policy: str, fleet: str = "kunlun", prediction_errors: bool = False
) -> Totals:
    mixed, sizes_file = fleet != "kunlun", inputs.file("kalos_job_sizes.csv")
    jobs = arrivals(sizes_file, seed, OFFERED_LOAD * (2 if mixed else 1), fleet != "free")
    cluster = load_cluster((MIXED if mixed else KUNLUN) | {"policy": {"placement": policy}})
    meter = Meter()
    scenario = Scenario(cluster, jobs, until_s=END_S, prediction_errors=prediction_errors)
    replay = Replay(scenario, seed, SEARCHES[mixed])
    replay.run(meter)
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
