"""The gains in `throughput`, when jobs run at a true speed that differs from the predicted one.

The errors change jobs' lengths, and which layout and pool are really best. They leave the cost of a
scattered placement as predicted, so the first figure still rests on the network model. The mixed
fleet is half `kunlun-64` and half `dgx-h100` at twice the load, against keeping the layouts that
suit Kunlun.
"""

from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs, at_least
from benchmarks.throughput import Totals, gained, play

SEEDS = 3


def run(inputs: Inputs) -> Iterator[Figure]:
    def played(policy: str, fleet: str = "kunlun") -> list[Totals]:
        seeds = range(inputs.size(SEEDS, 1))
        return [play(inputs, seed, policy, fleet, prediction_errors=True) for seed in seeds]

    what = "Gained over `best_fit`, with wrong predictions"
    yield gained(what, played("predicted"), played("best_fit"), at_least(0))
    what = "Gained on a mixed fleet by choosing layout and pool"
    yield gained(what, played("predicted", "free"), played("predicted", "pinned"))
