"""Runs every check that needs real Slurm, side by side in one lab: `… FOLDER [NAME...]`."""

import json
import multiprocessing
import os
import sys
import time
import traceback
from pathlib import Path

from benchmarks.support import slurm_lab
from benchmarks.support.slurm_lab import slurm
from tests.kernel.drivers import conformance
from tests.kernel.drivers.slurm.guide import the_guide_leads_to_a_finished_job
from tests.kernel.drivers.slurm.rig import OnSlurm
from tests.kernel.drivers.slurm.scenarios import SCENARIOS
from tests.servers import eventually

PARTITIONS = [f"p{number}" for number in range(6)]
# The longest first.
CHECKS = [
    the_guide_leads_to_a_finished_job,
    SCENARIOS[0],
    *reversed(conformance.CHECKS),
    *SCENARIOS[1:],
]


_FORKING = multiprocessing.get_context("fork")
_free = _FORKING.SimpleQueue()


def run(check, folder):
    if check is the_guide_leads_to_a_finished_job:
        check(folder / "guide")
        return
    partition = _free.get()
    try:
        conformance.run(check, OnSlurm(partition, folder / "work" / check.__name__), folder)
    finally:
        slurm("scancel", f"--partition={partition}")
        for node in slurm("sinfo", "-hN", "-p", partition, "-t", "down", "-o", "%N").split():
            slurm("scontrol", "update", f"NodeName={node}", "State=RESUME")
        eventually(lambda: slurm("sinfo", "-h", "-p", partition, "-o", "%t") == "idle")
        _free.put(partition)


def failure_of(check, folder):
    began_s, failure = time.monotonic(), ""
    try:
        run(check, folder)
    except Exception:
        failure = traceback.format_exc()
    print(f"{check.__name__} took {time.monotonic() - began_s:.0f} s", failure, file=sys.stderr)
    return failure


def main(folder, names):
    nodes = {name: [[f"{name}-0", f"{name}-1"]] for name in PARTITIONS}
    gpus = dict.fromkeys(PARTITIONS, 8) | {"gpu": 1}
    slurm_lab.start(folder / "lab", {"gpu": [["n0", "n1"], ["n2", "n3"]], **nodes}, gpus)
    os.environ["OTHER"] = "a key of the server's"
    for name in PARTITIONS:
        _free.put(name)
    checks = [each for each in CHECKS if any(name in each.__name__ for name in names or [""])]
    with _FORKING.Pool(len(PARTITIONS) + 1) as workers:
        failures = workers.starmap(failure_of, [(each, folder) for each in checks], chunksize=1)
    results = {check.__name__: failure for check, failure in zip(checks, failures, strict=True)}
    (folder / "failures.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
