"""What a submit and its cancel cost on ten times the chips, behind the varied jobs of `queues`.

The likely reason that it costs more, which has not been profiled, is that ten times the jobs run,
so more arrivals can preempt one.
"""

from collections.abc import Iterator

from benchmarks.harness import Figure, Inputs
from benchmarks.queues import CHIPS, JOBS, loaded, ratio, varied_jobs


def run(inputs: Inputs) -> Iterator[Figure]:
    costs_s, varied = [], varied_jobs()
    for chips in (CHIPS, 10 * CHIPS):
        with loaded(inputs, chips, varied) as load:
            costs_s.append(load.fill(inputs.size(JOBS // 10, 10)).pair_cpu_s())
    yield ratio("Ten times the cluster: 102,400 chips, with 2,000 jobs", costs_s[1], costs_s[0], 10)
