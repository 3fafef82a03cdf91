"""Times a replay. As a script it uses whichever Myriad is first on the path, so it imports no other
part of the benchmarks.
"""

import hashlib
import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

from myriad.specs.loading import load_cluster
from myriad_kernel.core.writes import Writes
from myriad_modelbuilder.whatif.importers.traces import TraceJob, read_trace
from myriad_modelbuilder.whatif.replay import engine
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario


class Timing(NamedTuple):
    cpu_s: float
    most_waiting: int
    # Of every job's start, end and chips.
    digest: str
    source: str


def time_replay(jobs: list[TraceJob], chips: int) -> Timing:
    deepest = 0

    def note_depth(replay: engine.Replay, writes: Writes) -> None:
        nonlocal deepest
        state = replay.state
        deepest = max(deepest, len(state.jobs) - len(state.chips_of))

    began_s = time.process_time()
    cluster = load_cluster({"pools": [{"name": "a", "system": "dgx-h100", "chips": chips}]})
    result = run_replay(trace_scenario(jobs, cluster), 0, note_depth)
    assert result.summary()["states"] == {"succeeded": len(jobs)}
    cpu_s, digest = time.process_time() - began_s, hashlib.sha256()
    for job, _ in result.replay.jobs:
        digest.update(repr((job.start_s, job.end_s, [it.runs for _, it in job.shares()])).encode())
    return Timing(cpu_s, deepest, digest.hexdigest(), engine.__file__)


if __name__ == "__main__":
    print(json.dumps(time_replay(read_trace(Path(sys.argv[1])).jobs, int(sys.argv[2]))))
