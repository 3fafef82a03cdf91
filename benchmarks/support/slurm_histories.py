"""Records what a real Slurm does with a workload, in the format of `sacct --parsable2`.

`python -m benchmarks.support.slurm_histories WORKLOAD OUT` starts a throwaway Slurm, as root, and
takes some minutes. The jobs only sleep. That Slurm has no accounting database, so the fields are
those that `scontrol show job` gives for each ended job.
"""

import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.support import slurm_lab
from benchmarks.support.slurm_lab import slurm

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
            partition = rng.randrange(workload.partitions) if workload.partitions > 1 else 0
            yield at_s, [*options, f"--partition=part{partition}"]
        at_s += rng.expovariate(1 / apart_s)


def record(workload: Workload) -> str:
    began_s = time.monotonic()
    for at_s, options in submissions(workload):
        time.sleep(max(began_s + at_s - time.monotonic(), 0))
        slurm("sbatch", *options)
    while slurm("squeue", "--noheader"):
        time.sleep(_POLL_S)
    rows = [["JobID", *_FIELDS, "AllocTRES"]]
    for number, job in _jobs().items():
        asked = int((job.get("TresPerJob") or job["TresPerNode"]).rpartition(":")[2])
        gpus = asked if workload.any_nodes else asked * int(job["NumNodes"])
        tres = f"cpu={job['NumCPUs']},gres/gpu={gpus},node={job['NumNodes']}"
        rows.append([number, *(job[field] for field in _FIELDS.values()), tres])
    return "".join(f"{'|'.join(row)}\n" for row in rows)


def _start_slurm(workload: Workload, folder: Path) -> None:
    leaves = [(f"n{first}", f"n{first + 1}") for first in range(0, workload.nodes, 2)]
    size = len(leaves) // workload.partitions
    partitions = {f"part{i}": leaves[i * size : (i + 1) * size] for i in range(workload.partitions)}
    slurm_lab.start(folder, partitions, dict.fromkeys(partitions, GPUS_PER_NODE))
    unwanted = r"^Preempt.*| MaxTime=\S+" + "|^SchedulerParameters=.*" * workload.default_timers
    settings = folder / "slurm.conf"
    settings.write_text(re.sub(unwanted, "", settings.read_text(), flags=re.MULTILINE))
    slurm("scontrol", "reconfigure")
    time.sleep(_POLL_S)


def _jobs() -> dict[str, dict[str, str]]:
    lines = slurm("scontrol", "show", "job", "--oneliner").splitlines()
    jobs = (dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines)
    return {job["JobId"]: job for job in jobs if "JobId" in job}


if __name__ == "__main__":
    chosen, out = WORKLOADS[sys.argv[1]], Path(sys.argv[2])
    if sys.argv[3:] != ["inside"]:
        command = slurm_lab.isolated("benchmarks.support.slurm_histories", *sys.argv[1:3], "inside")
        sys.exit(slurm_lab.problem() or subprocess.call(command))
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        _start_slurm(chosen, Path(scratch, "slurm"))
        out.write_text(record(chosen))
