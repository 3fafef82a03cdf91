"""Real files, with each total counted again by plainer means."""

import csv
import re
from datetime import datetime

import pytest

from myriad.errors import InvalidInput
from myriad_modelbuilder.whatif.importers.clusters import Site, cluster_for
from myriad_modelbuilder.whatif.importers.topology_conf import read_wiring
from myriad_modelbuilder.whatif.importers.traces import read_trace
from tests.published import published


def date_s(text):
    return (datetime.fromisoformat(text[:19]) - datetime(2000, 1, 1)).total_seconds()


# A row's submission, run time and chips.
TRACES = {
    "philly": lambda r: (date_s(r["timestamp"]), float(r["duration"]), r["num_gpus"]),
    "itp_cluster04": lambda r: (int(r["submission_time"]), int(r["duration"]), r["num_gpu"]),
    "helios_venus": lambda r: (int(r["submit_time"]) / 1e6, float(r["duration_s"]), r["num_chips"]),
    "kalos_first800": lambda r: (
        date_s(r["submit_time"]),
        float(r["duration"]) - float(r["queue"]),
        r["gpu_num"],
    ),
}


@pytest.mark.parametrize("name", TRACES)
def test_every_job_of_a_trace_is_read_unaided(name):
    path = published(f"traces/jobs/{name}.csv")
    rows = [TRACES[name](row) for row in csv.DictReader(path.read_text().splitlines())]
    rows.sort(key=lambda row: row[0])
    jobs = read_trace(path).jobs
    assert [(job.submit_s, job.duration_s, job.chips) for job in jobs] == [
        (submit - rows[0][0], run, int(chips)) for submit, run, chips in rows
    ]
    assert {job.time_limit_s for job in jobs} == {None}


@pytest.mark.parametrize("name", ["helios_venus", "kalos_first800"])
def test_a_trace_saved_by_a_european_spreadsheet_is_the_same(name, tmp_path):
    path = published(f"traces/jobs/{name}.csv")
    header, body = path.read_text().replace(",", ";").replace(".", ",").split("\n", 1)
    saved = f"Export;2024\n\n{header.upper()}\n{body}".replace("\n", "\r\n")
    (tmp_path / "saved.csv").write_bytes(saved.encode("utf-8-sig"))
    assert read_trace(tmp_path / "saved.csv").jobs == read_trace(path).jobs


@pytest.mark.parametrize("name", ["sacct_gpu_gangs", "sacct_all_fields_multiline"])
def test_a_dump_gives_its_jobs_without_their_steps(name):
    path = published(f"samples/{name}.txt")
    # Only a job has a billing figure, and it has one in both AllocTRES and ReqTRES.
    chips = re.findall(r"billing=\d+,cpu=\d+,gres/gpu=(\d+)", path.read_text())[::2]
    trace = read_trace(path)
    assert [job.chips for job in trace.jobs] == [int(count) for count in chips]
    assert [job.duration_s for job in trace.jobs] == [79396, 87356]
    assert trace.skipped == {"job step": trace.rows_read - 2}


@pytest.mark.parametrize(
    ("name", "missing"),
    [
        ("traces/jobs/kalos_job_sizes.csv", "--column submit=NAME. If columns say when"),
        ("samples/sacct_states_steps.txt", "--column submit=NAME --column chips=NAME"),
    ],
)
def test_a_file_that_lacks_a_column_is_refused(name, missing):
    with pytest.raises(InvalidInput, match=missing):
        read_trace(published(name))


@pytest.mark.parametrize("name", ["block_generated", "tree_generated", "tree_lingjun847"])
def test_each_leaf_or_block_of_a_topology_is_a_pod(name):
    path = published(f"samples/topology_{name}.conf")
    leaves = re.findall(r"Nodes=gpu\[(\d+)-(\d+)\]", path.read_text())
    (pool,) = cluster_for(read_wiring(path), Site("dgx-h100")).pools
    sizes = pool.pod_sizes or (pool.pod_chips,) * pool.pods
    assert list(sizes) == [8 * (int(last) - int(first) + 1) for first, last in leaves]
    assert pool.chips == 8 * (847 if "847" in name else 96)
