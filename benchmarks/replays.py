"""How fast Microsoft's Philly trace replays, in processor time."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.harness import Figure, Inputs, at_most, measured
from benchmarks.support.philly import time_replay
from myriad_modelbuilder.whatif.importers.traces import read_trace


def run(inputs: Inputs) -> Iterator[Figure]:
    jobs, times_s = read_trace(inputs.file("philly.csv")).jobs, {}
    for chips, most_s in ((1024, 60), (640, 120)):
        times_s[chips], deepest, *_ = time_replay(jobs, chips)
        detail = f"{len(jobs):,} jobs, at most {deepest:,} waiting"
        yield measured(f"On {chips:,} chips", times_s[chips], "s", at_most(most_s), detail)
    span_s = max(job.submit_s + job.duration_s for job in jobs)
    copies = [replace(job, submit_s=job.submit_s + n * span_s) for n in range(10) for job in jobs]
    ratio = time_replay(copies, 1024).cpu_s / times_s[1024]
    yield measured("Ten copies end to end, against one", ratio, "×", at_most(12))
