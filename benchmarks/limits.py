"""How each reader's cost grows with its input, and what it takes to refuse too much.

Each reader takes a made-up file in a child process, which may use 1 GB more memory and 30 s of
processor time. Growth is the processor time at ten times the size over that at once, each the best
of four; a quadratic reader would show 100. A refusal is the costlier of a 9 GB file and, where the
reader also limits its rows or names, a file just past that limit. Its detail is the memory that it
took.
"""

import asyncio
import logging
import math
import multiprocessing
import os
import re
import resource
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from benchmarks.harness import Figure, Inputs, at_most, measured, shown
from benchmarks.support import samples
from myriad import InvalidInput
from myriad.files.datasets import read_dataset
from myriad.sbatch.reading import read_batch_script
from myriad.specs.apps import load_app
from myriad.specs.loading import load_cluster, load_job
from myriad.specs.real_jobs import combinations_in, with_variables
from myriad_hwsim import load_catalog
from myriad_hwsim.calibration.site.measurements import Hints, Measurements
from myriad_hwsim.faults.trace import read_fault_trace
from myriad_hwsim.tables import estimate_table
from myriad_kernel.drivers.node.ranks.report_file import ReportFile
from myriad_kernel.drivers.slurm import parsing
from myriad_kernel.drivers.tasks.steps.megatron_log import steps_in
from myriad_modelbuilder.models.routing.scores import read_scores
from myriad_modelbuilder.models.serving.openai_api.batches.lines import survey
from myriad_modelbuilder.whatif.importers.topology_conf import read_wiring
from myriad_modelbuilder.whatif.importers.traces import read_trace
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from myriad_modelbuilder.whatif.serving.request_traces import read_requests

CATALOG = load_catalog()
MOST_BYTES, MOST_CPU_S = 10**9, 30
TOO_LARGE_BYTES = 9 * 10**9
TRIES = 4
NAMES_A_LIMIT = re.compile(
    "limit|too large|more than|at most|longer than|may have|is over", re.IGNORECASE
)

Lines = Callable[[int], Iterable[str]]


class Reader(NamedTuple):
    name: str
    read: Callable[[Path], object]
    lines: Lines
    items: int
    too_many: int | None = None
    """Past its limit on rows or names, in a file that is within its limit on bytes."""
    excess: Literal["refused", "skipped", "unlimited"] = "refused"
    """What a site's own Slurm prints has no limit, and a log is read a piece at a time."""


class Cost(NamedTuple):
    cpu_s: float
    grown_bytes: int = 0
    refusal: str = ""


def read_log(path: Path) -> None:
    Measurements(CATALOG["dgx-h100"], CATALOG, Hints()).read(path)


def read_sweep(path: Path) -> None:
    spec = load_job(path)
    for variables in combinations_in(spec):
        with_variables(spec, variables)


def read_batch(path: Path) -> None:
    async def content() -> AsyncIterator[bytes]:
        with path.open("rb") as file:
            while data := file.read(2**20):
                yield data

    if problems := asyncio.run(survey(content(), "/v1/chat/completions")).problems:
        raise InvalidInput(problems[0]["message"])


def read_reports(path: Path) -> None:
    """As a node does. Of a flood it skips all but the latest lines, since the job must go on."""

    async def follow() -> None:
        report, ended = ReportFile(), asyncio.Future[int]()
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (its_own := report.create(Path(folder))).unlink()
            its_own.hardlink_to(path)
            ended.set_result(0)
            await report.follow(os.getpid(), ended)

    asyncio.run(follow())


def of_text(name: str, read: Callable[[str], object], lines: Lines, items: int) -> Reader:
    return Reader(name, lambda path: read(path.read_text()), lines, items, excess="unlimited")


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
    Reader("Sweep", read_sweep, samples.sweep, 100, 100_000),
    Reader("`topology.yaml`", read_wiring, samples.topology_yaml, 20_000, 500_016),
    Reader("`sbatch` script", read_batch_script, samples.batch_script, 60, 1000),
    Reader("Batch of requests", read_batch, samples.batch_requests, 2000, 50_001),
    Reader("Report file", read_reports, samples.step_reports, 2000, 1_000_000, "skipped"),
    of_text("Megatron's log", lambda text: list(steps_in(text, 0)), samples.megatron_log, 2000),
    of_text("Slurm's nodes", parsing.read_nodes, samples.slurm_nodes, 1000),
    of_text("Slurm's jobs", lambda text: parsing.read_jobs(text, "own-"), samples.slurm_jobs, 1000),
    of_text("Slurm's topology", parsing.read_topology, samples.slurm_topology, 500),
)


def run(inputs: Inputs) -> Iterator[Figure]:
    path = inputs.scratch / "input"
    tiny = [each._replace(items=each.items // 100 + 2, too_many=None) for each in READERS]
    readers = inputs.size(list(READERS), tiny)
    growths = [growth(reader, path, inputs.size(TRIES, 1)) for reader in readers]
    refusals = [refusal(reader, path) for reader in readers if reader.excess != "unlimited"]
    yield from (*growths, *refusals)
    yield worst("Reading ten times the size, in the worst reader", growths)
    yield worst("Refusing a file past a limit, in the worst reader", refusals)


def worst(what: str, figures: Sequence[Figure]) -> Figure:
    found = max(figures, key=lambda figure: figure.value)
    return measured(what, found.value, found.unit, detail=found.what.rpartition(":")[0])


def growth(reader: Reader, path: Path, tries: int) -> Figure:
    times_s = []
    for items in (reader.items, 10 * reader.items):
        write(path, reader.lines(items))
        cost = in_child(reader, path, tries)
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
    if reader.excess == "refused" and not all(NAMES_A_LIMIT.search(cost.refusal) for cost in costs):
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
    logging.disable()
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
