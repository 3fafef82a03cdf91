"""How fast Microsoft's Philly trace replays, in processor time.

The whole trace runs on `dgx-h100` chips, without quotas. The ten copies run on 1,024 chips, and
show whether a replay slows as its history grows.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.harness import Figure, Inputs, at_most, measured
from myriad.specs.loading import load_cluster
from myriad_kernel.core.writes import Writes
from myriad_modelbuilder.whatif.importers.traces import TraceJob, read_trace
from myriad_modelbuilder.whatif.replay.engine import Replay
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario


def run(inputs: Inputs) -> Iterator[Figure]:
    jobs, times_s = read_trace(inputs.file("philly.csv")).jobs, {}
    for chips, most_s in ((1024, 60), (640, 120)):
        times_s[chips], deepest = time_replay(jobs, chips)
        what = f"Replay the Philly trace on {chips:,} chips"
        detail = f"{len(jobs):,} jobs, at most {deepest:,} waiting"
        yield measured(what, times_s[chips], "s", at_most(most_s), detail)
    span_s = max(job.submit_s + job.duration_s for job in jobs)
    copies = [replace(job, submit_s=job.submit_s + n * span_s) for n in range(10) for job in jobs]
    ratio = time_replay(copies, 1024)[0] / times_s[1024]
    yield measured("Ten copies end to end, against one", ratio, "×", at_most(12))


def time_replay(jobs: list[TraceJob], chips: int) -> tuple[float, int]:
    """Its processor time, and the most jobs that waited."""
    deepest = 0

    def note_depth(replay: Replay, writes: Writes) -> None:
        nonlocal deepest
        state = replay.state
        deepest = max(deepest, len(state.jobs) - len(state.chips_of))

    began_s = time.process_time()
    cluster = load_cluster({"pools": [{"name": "a", "system": "dgx-h100", "chips": chips}]})
    result = run_replay(trace_scenario(jobs, cluster), 0, note_depth)
    assert result.summary()["states"] == {"succeeded": len(jobs)}
    return time.process_time() - began_s, deepest
