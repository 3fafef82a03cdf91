"""What a benchmark is written with.

def run(inputs: Inputs) -> Iterator[Figure]:
    trace = inputs.file("philly.csv")
    yield measured("A replay", replay_s(trace), "s", at_most(60))
"""

from benchmarks.harness.figures import (
    Figure,
    Target,
    Unit,
    assumed,
    at_least,
    at_most,
    between,
    measured,
    percentile,
    shown,
    simulated,
    span,
)
from benchmarks.harness.inputs import Inputs, Missing

__all__ = [
    "Figure",
    "Inputs",
    "Missing",
    "Target",
    "Unit",
    "assumed",
    "at_least",
    "at_most",
    "between",
    "measured",
    "percentile",
    "shown",
    "simulated",
    "span",
]
