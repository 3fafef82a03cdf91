"""The gains in `throughput`, when jobs run at a true speed that differs from the predicted one."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from benchmarks.harness import Figure, Inputs, simulated, span
from benchmarks.throughput import gain, gains_over_other_policies, play

SEEDS = range(3)


def run(inputs: Inputs) -> Iterator[Figure]:
    played = partial(play, inputs.file("kalos_job_sizes.csv"), prediction_errors=True)
    runs = {
        policy: [played(seed, policy) for seed in SEEDS]
        for policy in ("predicted", "best_fit", "first_fit")
    }
    yield from gains_over_other_policies(runs)
    gains = [gain(played(n, "predicted", "free"), played(n, "predicted", "pinned")) for n in SEEDS]
    what = "Gained on a mixed fleet by choosing layout and pool"
    yield simulated(what, fmean(gains), "%", detail=span(gains, "%"))
