"""The month of `reliability`, under the InfiniteHBD trace with its own repair times."""

from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs
from benchmarks.reliability import FEWER_SEEDS, SPARES, effective_time, play


def run(inputs: Inputs) -> Iterator[Figure]:
    trace = str(inputs.file("infinitehbd.json"))
    for cabinets, spares in (("two", SPARES), ("eight", 4 * SPARES)):
        months = play(FEWER_SEEDS, spares, failure_rate=None, fault_trace=trace)
        yield effective_time(f"Under the trace, with {cabinets} spare cabinets", months)
