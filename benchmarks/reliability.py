"""Effective training time over a month on 10,240 chips.

Llama 3 405B trains on `kunlun-64`, with two more cabinets as spares. Faults come at Llama 3's rate
and mix of causes, with 20-hour repairs and the published recovery times. The other rates, for each
1,000 eight-chip node-days, are those of Meta's RSC clusters and InfiniteHBD's mean.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.harness import (
    Figure,
    Inputs,
    Target,
    assumed,
    at_least,
    at_most,
    measured,
    simulated,
    span,
)
from benchmarks.support.clusters import Fields, kunlun
from myriad_hwsim.faults import closed_form, timings
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.scenario import load_scenario

CHIPS, SPARES, DAYS = 10_240, 128, 30
SEEDS, FEWER_SEEDS = 20, 5
RATE = closed_form.RATES["llama3"]
JOB = {
    "kind": "train",
    "model": "llama3-405b",
    "chips": CHIPS,
    "global_batch": 2048,
    "seq_len": 8192,
    "tokens": "15T",
}
_QUICK_TO_PLAN = {"layout": {"tp": 8, "pp": 8, "cp": 1, "micro_batch": 1}}
MECHANISMS = ("warm_spares", "tiered_checkpoints", "step_watchdog", "early_drain")


class Month(NamedTuple):
    summary: dict[str, Any]
    cpu_s: float
    progress: float


def run(inputs: Inputs) -> Iterator[Figure]:
    months = play(inputs, SEEDS)
    yield effective_time("Effective training time", months, at_least(0.988))
    elastic = play(inputs, SEEDS, job={"elastic": True})
    yield effective_time("With `elastic: true`", elastic, at_least(0.995))
    yield time_lost(months)
    yield assumed("The spares' share of the cluster", SPARES / (CHIPS + SPARES), "%")
    slowest_s = max(month.cpu_s for month in months)
    yield measured("Processor time of the slowest month's replay", slowest_s, "s", at_most(10))
    for mechanism in MECHANISMS:
        yield effective_time(
            f"`{mechanism}` off", play(inputs, FEWER_SEEDS, policy={mechanism: False})
        )
    none, hourly = dict.fromkeys(MECHANISMS, False), {"checkpoint_interval": "1h"}
    simple = play(inputs, FEWER_SEEDS, policy=none, job=hourly)
    yield effective_time("With plain requeueing, and hourly checkpoints", simple)
    yield simulated("The closed form for that", closed_form_share(), "%")
    for name, rate in closed_form.RATES.items():
        if rate != RATE:
            months = play(inputs, FEWER_SEEDS, failure_rate=rate)
            yield effective_time(f"At the `{name}` failure rate, {rate}", months)


def play(
    inputs: Inputs,
    seeds: int,
    spares: int = SPARES,
    policy: Fields | None = None,
    job: Fields | None = None,
    **changes: Any,
) -> list[Month]:
    cluster = kunlun(CHIPS + spares) | {"policy": policy}
    fields = {
        "cluster": cluster,
        "jobs": [JOB | (job or {}) | inputs.size({}, _QUICK_TO_PLAN)],
        "failure_rate": RATE,
    }
    months, until = [], inputs.size(f"{DAYS}d", "2h")
    for seed in range(inputs.size(seeds, 1)):
        began_s = time.process_time()
        result = run_replay(load_scenario(fields | {"until": until} | changes), seed)
        summary, replay = result.summary(), result.replay
        progress = replay.jobs[0][0].progress_at(replay.now_s)
        months.append(Month(summary, time.process_time() - began_s, progress))
    return months


def effective_time(what: str, months: Sequence[Month], target: Target | None = None) -> Figure:
    shares = [month.summary["effective_training_time"] for month in months]
    return simulated(what, fmean(shares), "%", target, f"{span(shares, '%')}, {len(shares)} seeds")


def time_lost(months: Sequence[Month]) -> Figure:
    lost = sum((Counter(month.summary["lost_chip_s"]) for month in months), Counter[str]())
    whole_chip_s = len(months) * CHIPS * DAYS * 86400
    causes = ", ".join(f"{cause} {s / whole_chip_s:.2%}" for cause, s in lost.most_common())
    return simulated("Time lost, by cause", lost.total() / whole_chip_s, "%", detail=causes)


def closed_form_share() -> float:
    hangs, detection_s = 0.099, 15
    down_s = timings.requeue_s(CHIPS) + hangs * timings.HANG_TIMEOUT_S + detection_s
    stall_s = timings.checkpoint_stall_s("blocking")
    return closed_form.effective_time(closed_form.mttf_s(CHIPS, RATE), down_s, 3600, stall_s)
