"""The readers that `limits` tries, each with a made-up file of any length."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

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
from myriad_modelbuilder.models.serving.event_streams import Response, documents_in
from myriad_modelbuilder.models.serving.openai_api.batches.lines import survey
from myriad_modelbuilder.whatif.compare.comparison import load_comparison
from myriad_modelbuilder.whatif.importers.topology_conf import read_wiring
from myriad_modelbuilder.whatif.importers.traces import read_trace
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from myriad_modelbuilder.whatif.serving.request_traces import read_requests

CATALOG = load_catalog()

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


def read_log(path: Path) -> None:
    Measurements(CATALOG["dgx-h100"], CATALOG, Hints()).read(path)


def read_sweep(path: Path) -> None:
    spec = load_job(path)
    for variables in combinations_in(spec):
        with_variables(spec, variables)


async def chunks_of(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while data := file.read(2**16):
            yield data


def read_events(path: Path) -> None:
    async def read() -> None:
        async for _ in documents_in(Response(200, "text/event-stream", chunks_of(path))):
            pass

    asyncio.run(read())


def read_comparison(path: Path) -> None:
    path.with_name("trace.csv").write_text("".join(samples.jobs_table(10)))
    load_comparison(path)


def read_batch(path: Path) -> None:
    if problems := asyncio.run(survey(chunks_of(path), "/v1/chat/completions")).problems:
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
    Reader("Preference pairs", read_dataset, samples.preference_pairs, 2000),
    Reader("Prompts", partial(read_dataset, prompts_only=True), samples.labelled_rows, 2000),
    Reader("A row of tool calls", read_dataset, samples.tool_calls_row, 100, 100_000),
    Reader("A provider's stream", read_events, samples.event_stream, 10_000),
    Reader("Comparison", read_comparison, samples.comparison, 3, 40_000),
    Reader("Job with requirements", load_job, samples.requirements_job, 20, 40_000),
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
