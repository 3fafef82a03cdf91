"""Effective training time at 10,240 chips: `python -m benchmarks.reliability [--trace FILE]`.

All but the replay's own running time is simulated. The trace is stepfun-ai/InfiniteHBD-Trace.
"""

import argparse
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.common import kunlun, report
from myriad_hwsim.faults import closed_form, timings
from myriad_modelbuilder.replay.results import run_replay
from myriad_modelbuilder.replay.scenario import load_scenario

CHIPS, SPARES, DAYS = 10_240, 128, 30
RATE = closed_form.RATES["llama3"]
JOB = {
    "kind": "train",
    "model": "llama3-405b",
    "chips": CHIPS,
    "global_batch": 2048,
    "seq_len": 8192,
    "tokens": "15T",
}
MECHANISMS = ("warm_spares", "tiered_checkpoints", "step_watchdog", "early_drain")


def play(seed: int, changes: dict[str, Any]) -> tuple[dict[str, Any], float]:
    changes = dict(changes)
    cluster = kunlun(CHIPS + changes.pop("spares", SPARES)) | {
        "policy": changes.pop("policy", None)
    }
    jobs = [JOB | changes.pop("job", {})]
    scenario = {"cluster": cluster, "jobs": jobs, "failure_rate": RATE, "until": f"{DAYS}d"}
    start = time.process_time()
    summary = run_replay(load_scenario(scenario | changes), seed).summary()
    return summary, time.process_time() - start


def main(seeds: int, other_seeds: int, trace: Path | None) -> None:
    with ProcessPoolExecutor(2) as workers:

        def row(what: str, target: str = "", count: int = other_seeds, **changes: Any) -> list[Any]:
            runs = list(workers.map(play, range(count), [changes] * count))
            shares = [summary["effective_training_time"] for summary, _ in runs]
            figure = f"{fmean(shares):.2%} ({min(shares):.2%} to {max(shares):.2%})"
            report(what, figure, target)
            return runs

        print(f"Llama 3 405B on {CHIPS:,} kunlun-64 chips and {SPARES} more, for {DAYS} days")
        runs = row(f"default policies, {seeds} seeds", "98.8%", seeds)
        lost = sum((Counter(summary["lost_chip_s"]) for summary, _ in runs), Counter())
        for cause, chip_s in lost.most_common():
            report(f"  lost to {cause}", f"{chip_s / (seeds * CHIPS * DAYS * 86400):.2%}")
        report("  the spares' share of the cluster", f"{SPARES / (CHIPS + SPARES):.2%}")
        report(
            "  a replay's processor time, slowest (measured)",
            f"{max(s for _, s in runs):.1f} s",
            "10 s",
        )
        row(f"elastic: true, {seeds} seeds", "99.5%", seeds, job={"elastic": True})
        if not other_seeds:
            return
        print(f"With {other_seeds} seeds")
        for mechanism in MECHANISMS:
            row(f"{mechanism} off", policy={mechanism: False})
        hourly = {"checkpoint_interval": "1h"}
        row("all off, hourly checkpoints", policy=dict.fromkeys(MECHANISMS, False), job=hourly)
        down_s = timings.requeue_s(CHIPS) + 0.099 * timings.HANG_TIMEOUT_S + 15
        stall_s = timings.checkpoint_stall_s("blocking")
        expected = closed_form.effective_time(
            closed_form.mttf_s(CHIPS, RATE), down_s, 3600, stall_s
        )
        report("  the closed form for that", f"{expected:.2%}")
        row("one spare cabinet", spares=SPARES // 2)
        for name, rate in closed_form.RATES.items():
            if rate != RATE:
                row(f"at the {name} rate, {rate}", failure_rate=rate)
        if trace:
            real = {"failure_rate": None, "fault_trace": str(trace)}
            row("the real trace, with its own repair times", **real)
            row("  elastic", job={"elastic": True}, **real)
            row("  with eight spare cabinets", spares=4 * SPARES, **real)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--other-seeds", type=int, default=5)
    parser.add_argument("--trace", type=Path)
    main(**vars(parser.parse_args()))
