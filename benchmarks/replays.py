"""How fast a trace replays: `python -m benchmarks.replays philly.csv`.

The trace is Microsoft's Philly (ATC 2019), as pkusys/ElasticFlow publishes it.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.common import report
from myriad.specs.loading import load_cluster
from myriad_modelbuilder.importing.traces import TraceJob, read_trace
from myriad_modelbuilder.replay.from_trace import trace_scenario
from myriad_modelbuilder.replay.results import run_replay


def replay_s(jobs: list[TraceJob], chips: int) -> tuple[float, int]:
    """The processor time taken, and the most jobs that waited at once."""
    deepest = 0

    def note_depth(replay, _writes) -> None:
        nonlocal deepest
        deepest = max(deepest, len(replay.state.jobs) - len(replay.state.chips_of))

    start = time.process_time()
    cluster = load_cluster({"pools": [{"name": "a", "system": "dgx-h100", "chips": chips}]})
    summary = run_replay(trace_scenario(jobs, cluster), 0, note_depth).summary()
    assert summary["states"] == {"succeeded": len(jobs)}
    return time.process_time() - start, deepest


def main(path: Path) -> None:
    jobs = read_trace(path).jobs
    print(f"{len(jobs):,} jobs, without quotas (measured on this host)")
    times_s = {}
    for chips, target in ((1024, "60 s"), (640, "120 s")):
        times_s[chips], deepest = replay_s(jobs, chips)
        report(
            f"on {chips:,} chips, at most {deepest:,} waiting", f"{times_s[chips]:.1f} s", target
        )
    span_s = max(job.submit_s + job.duration_s for job in jobs)
    copies = [replace(job, submit_s=job.submit_s + n * span_s) for n in range(10) for job in jobs]
    ratio = replay_s(copies, 1024)[0] / times_s[1024]
    report("ten copies end to end on 1,024 chips", f"{ratio:.1f} times", "12 times")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
