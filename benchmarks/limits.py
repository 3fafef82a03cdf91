"""How each reader's cost grows with its input, and what it takes to refuse too much."""

import math
import multiprocessing
import os
import re
import resource
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support import samples
from myriad import InvalidInput
from myriad.files.datasets import read_dataset
from myriad.specs.apps import load_app
from myriad.specs.loading import load_cluster, load_job
from myriad_hwsim import load_catalog
from myriad_hwsim.calibration.site.measurements import Hints, Measurements
from myriad_hwsim.faults.trace import read_fault_trace
from myriad_hwsim.tables import estimate_table
from myriad_modelbuilder.models.routing.scores import read_scores
from myriad_modelbuilder.whatif.importers.topology_conf import read_wiring
from myriad_modelbuilder.whatif.importers.traces import read_trace
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from myriad_modelbuilder.whatif.serving.request_traces import read_requests

CATALOG = load_catalog()
MOST_BYTES, MOST_CPU_S = 10**9, 30
TOO_LARGE_BYTES = 9 * 10**9
NAMES_A_LIMIT = re.compile("limit|too large|more than|at most", re.IGNORECASE)


class Reader(NamedTuple):
    name: str
    read: Callable[[Path], object]
    lines: Callable[[int], Iterable[str]]
    items: int
    too_many: int | None = None
    """Past its limit on rows or names, in a file that is within its limit on bytes."""


class Cost(NamedTuple):
    cpu_s: float
    grown_bytes: int = 0
    refusal: str = ""


def read_log(path: Path) -> None:
    Measurements(CATALOG["dgx-h100"], CATALOG, Hints()).read(path)


READERS = (
    Reader("Job file", load_job, samples.job, 100, 2_000_001),
    Reader("Cluster file", load_cluster, samples.cluster, 100),
    Reader("Scenario", load_scenario, samples.scenario, 1000),
    Reader("App", load_app, samples.app, 100, 10_000),
    Reader("`sacct` dump", read_trace, samples.sacct_dump, 5000),
    Reader("Table of jobs", read_trace, samples.jobs_table, 10_000, 20_000_001),
    Reader("`topology.conf`", read_wiring, samples.topology, 20_000, 500_016),
    Reader("nccl-tests log", read_log, samples.nccl_log, 15, 201),
    Reader(
        "Table to estimate", lambda p: estimate_table(p, CATALOG), samples.collectives_table, 200
    ),
    Reader("Fault trace", lambda p: read_fault_trace(p, (), 0), samples.fault_trace, 3000),
    Reader("Request trace", read_requests, samples.requests_table, 10_000, 2_000_001),
    Reader(
        "Scored prompts",
        lambda p: read_scores(p, {"weak": 0, "strong": 1}),
        samples.scores_table,
        5000,
        200_001,
    ),
    Reader("Data set", read_dataset, samples.labelled_rows, 10_000, 1_000_001),
)


def run(inputs: Inputs) -> Iterator[Figure]:
    path = inputs.scratch / "input"
    yield from (growth(reader, path) for reader in READERS)
    yield from (refusal(reader, path) for reader in READERS)


def growth(reader: Reader, path: Path) -> Figure:
    times_s = []
    for items in (reader.items, 10 * reader.items):
        write(path, reader.lines(items))
        cost = in_child(reader, path, tries=4)
        assert not cost.refusal, cost.refusal
        times_s.append(cost.cpu_s)
    detail = f"{shown(path.stat().st_size, 'kB')} in {shown(times_s[1], 'ms')}"
    return measured(
        f"{reader.name}: ten times the size", times_s[1] / times_s[0], "×", at_most(15), detail
    )


def refusal(reader: Reader, path: Path) -> Figure:
    write(path, reader.lines(reader.items))
    os.truncate(path, TOO_LARGE_BYTES)  # The rest is a hole, which takes no room on disk.
    costs = [in_child(reader, path)]
    if reader.too_many:
        write(path, reader.lines(reader.too_many))
        costs.append(in_child(reader, path))
    what, target = f"{reader.name}: refusal", at_most(5)
    if not all(NAMES_A_LIMIT.search(cost.refusal) for cost in costs):
        return measured(what, math.inf, "s", target, "no limit was named within the caps")
    grown = shown(max(cost.grown_bytes for cost in costs), "MB")
    return measured(what, round(max(cost.cpu_s for cost in costs), 3), "s", target, grown)


def write(path: Path, lines: Iterable[str]) -> None:
    with path.open("w") as file:
        file.writelines(lines)


def in_child(reader: Reader, path: Path, tries: int = 1) -> Cost:
    """The cost of the quickest try, which is infinite if a cap ends the child."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=capped, args=(reader, path, tries, theirs)
    )
    child.start()
    theirs.close()
    cost = Cost(math.inf)
    with suppress(EOFError):
        cost = ours.recv()
    child.join()
    return cost


def capped(reader: Reader, path: Path, tries: int, answer: Connection) -> None:
    before = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_AS, (before.vms + MOST_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_S,) * 2)
    times_s, said = [], ""
    for _ in range(tries):
        began_s = time.thread_time()  # Under a cap, the process's clock moves only in ticks.
        try:
            reader.read(path)
        except InvalidInput as error:
            said = str(error).replace(str(path), "")
        times_s.append(time.thread_time() - began_s)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    answer.send(Cost(min(times_s), max(peak_bytes - before.rss, 0), said))
