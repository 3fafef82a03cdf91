"""The month of `reliability`, under the InfiniteHBD trace with its own repair times.

With a range, the time lost to a smaller size counts as lost. The last figure checks that account
against the steps that were done, and is the stricter measure. Both rest on sizes a few replicas
short of the largest, whose replicas share the batch unevenly. The step time pays for that, since
the fullest replica sets it. Real jobs are not given those sizes.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean

from benchmarks.harness import Figure, Inputs, at_least, shown, simulated
from benchmarks.reliability import CHIPS, FEWER_SEEDS, SPARES, Month, effective_time, play

FEWEST_CHIPS = 8192


def run(inputs: Inputs) -> Iterator[Figure]:
    trace = str(inputs.file("infinitehbd.json"))
    fixed = {}
    for cabinets, spares in (("two", SPARES), ("eight", 4 * SPARES)):
        fixed[spares] = play(inputs, FEWER_SEEDS, spares, failure_rate=None, fault_trace=trace)
        yield effective_time(f"Under the trace, with {cabinets} spare cabinets", fixed[spares])
    job = {"chips": {"min": FEWEST_CHIPS, "max": CHIPS}}
    ranged = play(inputs, FEWER_SEEDS, job=job, failure_rate=None, fault_trace=trace)
    what = f"With two, and a range from {FEWEST_CHIPS:,} chips"
    yield effective_time(what, ranged, at_least(0.96))
    (faultless,) = play(inputs, 1, failure_rate=None)

    def steps_done(months: Sequence[Month]) -> float:
        return fmean(month.progress for month in months) / faultless.progress

    detail = f"{shown(steps_done(fixed[SPARES]), '%')} with a fixed size"
    yield simulated("Its steps, of a month's without faults", steps_done(ranged), "%", None, detail)
