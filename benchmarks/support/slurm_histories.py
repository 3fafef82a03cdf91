"""Records what a real Slurm does with a workload, in the format of `sacct --parsable2`.

Run it beside a throwaway Slurm whose nodes have four GPUs each, since it changes the settings:
`python -m benchmarks.support.slurm_histories WORKLOAD OUT`. The jobs only sleep. Such a Slurm has
no accounting database, so the fields are those that `scontrol show job` gives for each ended job.
"""

import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from pathlib import Path

GPUS_PER_NODE = 4
_POLL_S = 20
_ACCOUNTS = ("research", "speech", "vision")
# sacct's name for each field, and scontrol's.
_FIELDS = {
    **{name: name for name in ("Account", "Partition", "Priority", "NodeList")},
    **{name: f"{name}Time" for name in ("Submit", "Eligible", "Start", "End")},
    "Elapsed": "RunTime",
    "Timelimit": "TimeLimit",
    "State": "JobState",
}
Shape = tuple[int, int]  # Nodes, and GPUs on each.
_MIXED = ((1, 1), (1, 1), (1, 2), (1, 2), (1, 4), (1, 4), (2, 4), (3, 4))
_DOUBLING = ((1, 1), (1, 2), (1, 4), (2, 4), (4, 4))


@dataclass(frozen=True)
class Workload:
    seed: int
    nodes: int
    shapes: tuple[Shape, ...]
    run_s: tuple[float, float]
    # GPU-time asked for, over what there is, while jobs arrive.
    load: float
    arrivals_s: float = 240
    # Limits are this many times the run time, rounded up to minutes. None for no limits.
    padding: tuple[float, float] | None = (1.1, 4)
    burst: int = 1
    # The shares of jobs that have a lower priority, and that may not begin at once.
    niced: float = 0
    deferred: float = 0
    partitions: int = 1
    # Whether jobs give only a number of GPUs, and leave the nodes to Slurm.
    any_nodes: bool = False
    # Slurm's own timers, in place of a backfill pass every second.
    default_timers: bool = False


WORKLOADS = {
    "mixed": Workload(1, 4, _MIXED, (8, 50), 1.25),
    "small": Workload(2, 4, ((1, 1), (1, 1), (1, 2), (1, 3), (1, 4)), (8, 45), 1.3),
    "wide": Workload(3, 8, ((1, 2), (1, 4), (2, 2), (2, 4), (4, 4), (6, 4)), (10, 70), 1.2),
    "priorities": Workload(4, 8, _MIXED, (10, 60), 1.25, niced=0.4, deferred=0.15, partitions=2),
    "default-timers": Workload(5, 6, _MIXED, (20, 120), 1.15, 480, default_timers=True),
    "example": Workload(6, 16, (*_MIXED, (4, 4), (8, 4)), (30, 240), 1.1, 1020, niced=0.2),
    "bursts": Workload(7, 6, (*_MIXED, (4, 4)), (6, 60), 1.2, 360, burst=12),
    "no-limits": Workload(8, 4, _MIXED, (8, 40), 1.1, 360, padding=None),
    "short": Workload(9, 4, (*_MIXED, (4, 4)), (3, 15), 1.1, padding=(1, 20)),
    "timeouts": Workload(10, 4, _MIXED, (20, 110), 1.3, 360, padding=(0.4, 2.5)),
    "any-nodes": Workload(11, 4, _MIXED, (8, 50), 1.25, any_nodes=True),
    "doubling": Workload(21, 4, _DOUBLING, (3, 20), 1.2, 200),
    "overloaded": Workload(22, 8, _DOUBLING, (5, 30), 1.3, 200),
    "whole-nodes": Workload(23, 4, ((1, 4), (1, 4), (2, 4), (3, 4)), (2, 12), 1.2, 200, (1, 30)),
    "loose-limits": Workload(24, 8, _MIXED, (4, 25), 1.0, 240, (1, 12)),
    "equal-limits": Workload(25, 4, _DOUBLING[:4], (2, 15), 1.4, 150, (1, 1)),
    "waves": Workload(26, 6, _DOUBLING, (5, 40), 1.0, 260, burst=8),
    "default-timers-short": Workload(27, 4, _DOUBLING, (3, 25), 1.1, 220, default_timers=True),
    "whole-cluster": Workload(
        28, 8, (*_DOUBLING[:3], (2, 2), (2, 4), (8, 4)), (3, 30), 1.1, 220, (1, 10)
    ),
    "short-again": Workload(31, 4, (*_MIXED, (4, 4)), (3, 15), 1.15, 200, (1, 20)),
    "short-large": Workload(32, 8, _DOUBLING, (3, 18), 1.2, 180, (1, 15)),
    "short-waves": Workload(33, 4, _MIXED, (2, 20), 1.1, 200, (1, 8), burst=6),
    "short-niced": Workload(34, 6, _MIXED, (4, 24), 1.2, 200, (1, 10), niced=0.3),
}


def submissions(workload: Workload) -> Iterator[tuple[float, list[str]]]:
    """When to call `sbatch`, and with what."""
    rng, shapes = random.Random(workload.seed), workload.shapes
    mean_gpu_s = sum(n * gpus for n, gpus in shapes) / len(shapes) * sum(workload.run_s) / 2
    apart_s = workload.burst * mean_gpu_s / (workload.load * workload.nodes * GPUS_PER_NODE)
    at_s = 0.0
    while at_s < workload.arrivals_s:
        for _ in range(workload.burst):
            (nodes, gpus), run_s = rng.choice(shapes), rng.uniform(*workload.run_s)
            shape = [f"--nodes={nodes}", f"--gpus-per-node={gpus}"]
            options = [f"--gpus={nodes * gpus}"] if workload.any_nodes else shape
            options.append(f"--wrap=sleep {run_s:.1f}")
            options += [f"--account={rng.choice(_ACCOUNTS)}", "--output=/dev/null"]
            if workload.padding:
                options.append(f"--time={ceil(run_s * rng.uniform(*workload.padding) / 60)}")
            if rng.random() < workload.niced:
                options.append("--nice=10000")
            if rng.random() < workload.deferred:
                options.append(f"--begin=now+{rng.randint(20, 90)}")
            if workload.partitions > 1:
                options.append(f"--partition=part{rng.randrange(workload.partitions)}")
            yield at_s, options
        at_s += rng.expovariate(1 / apart_s)


def record(workload: Workload) -> str:
    _configure(workload)
    jobs: dict[str, dict[str, str]] = {}
    began_s = polled_s = time.monotonic()
    for at_s, options in submissions(workload):
        time.sleep(max(began_s + at_s - time.monotonic(), 0))
        _slurm("sbatch", *options)
        if time.monotonic() > polled_s + _POLL_S:  # Slurm forgets a job soon after its end.
            jobs, polled_s = jobs | _jobs(), time.monotonic()
    while _slurm("squeue", "--noheader"):
        jobs |= _jobs()
        time.sleep(_POLL_S)
    rows = [["JobID", *_FIELDS, "AllocTRES"]]
    for number, job in (jobs | _jobs()).items():
        asked = int((job.get("TresPerJob") or job["TresPerNode"]).rpartition(":")[2])
        gpus = asked if workload.any_nodes else asked * int(job["NumNodes"])
        tres = f"cpu={job['NumCPUs']},gres/gpu={gpus},node={job['NumNodes']}"
        rows.append([number, *(job[field] for field in _FIELDS.values()), tres])
    return "".join(f"{'|'.join(row)}\n" for row in rows)


def _configure(workload: Workload) -> None:
    if workload.default_timers:
        settings = Path(os.environ["SLURM_CONF"])
        settings.write_text(re.sub(r"(?m)^SchedulerParameters=.*\n", "", settings.read_text()))
        _slurm("scontrol", "reconfigure")
        time.sleep(10)
    if workload.partitions > 1:
        names = _slurm("sinfo", "--noheader", "--Node", "--format=%N").split()
        size = len(names) // workload.partitions
        for index in range(workload.partitions):
            nodes = ",".join(names[index * size : (index + 1) * size])
            _slurm("scontrol", "create", f"PartitionName=part{index}", f"Nodes={nodes}")


def _jobs() -> dict[str, dict[str, str]]:
    lines = _slurm("scontrol", "show", "job", "--oneliner").splitlines()
    jobs = (dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines)
    return {job["JobId"]: job for job in jobs if "JobId" in job}


def _slurm(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(record(WORKLOADS[sys.argv[1]]))
