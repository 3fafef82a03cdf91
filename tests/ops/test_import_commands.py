import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from myriad.errors import InvalidInput
from myriad.v1 import cluster_pb2
from myriad.wire.messages import from_message, to_message
from myriad_kernel.core.inventory import build_pools
from myriad_modelbuilder.whatif.importers.traces import read_trace
from myriad_ops.cli.app import build_app
from myriad_ops.cli.inputs import read_cluster

JOBS = "name,when,runtime_h,gpus\n=1+1,0,1,16\n<script>,30,2,4\ncpu-only,40,1,0\n"
OPTIONS = "--column submit=when --unit submit=minutes"
TOPOLOGY = "SwitchName=a Nodes=n[1-3]\nSwitchName=b Nodes=n4\n"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("jobs.csv").write_text(JOBS)
    Path("topology.conf").write_text(TOPOLOGY)


def myriad(command):
    result = CliRunner().invoke(build_app(), command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_jobs_become_a_clean_trace_in_which_a_formula_stays_text():
    result = myriad(f"import jobs jobs.csv {OPTIONS} --out trace.csv --json")
    report = json.loads(result.stdout)
    assert (report["jobs"], report["chip_hours"], report["skipped"]) == (2, 24, {"no chips": 1})
    assert "Used 2 of 3 rows" in result.stderr
    assert "\n'=1+1,0,3600,16" in Path("trace.csv").read_text()
    jobs = read_trace(Path("trace.csv")).jobs
    assert [(job.name, job.submit_s) for job in jobs] == [("=1+1", 0), ("<script>", 1800)]


def test_a_topology_becomes_a_cluster_file_whether_written_or_printed():
    Path("ours.yaml").write_text("name: ours\nextends: dgx-h100")
    command = "import topology topology.conf --system ours --system-file ours.yaml"
    Path("printed.yaml").write_text(myriad(command).stdout)
    report = json.loads(myriad(f"{command} --out written.yaml --json").stdout)
    assert (report["nodes"], report["chips"], report["pods"]) == (4, 32, 2)
    cluster = read_cluster(Path("written.yaml"))
    assert cluster == read_cluster(Path("printed.yaml"))
    sent = from_message(type(cluster), to_message(cluster_pb2.ClusterSpec, cluster))
    assert build_pools(sent)["main"].pod_sizes == (24, 8)


def test_several_lists_of_nodes_add_up():
    command = "import topology topology.conf --system dgx-h100 --nodes n[1-2] --nodes n4 --json"
    assert json.loads(myriad(command).stdout)["nodes"] == 3


def test_a_cluster_file_is_replaced_only_until_an_admin_has_added_to_it():
    command = "import topology topology.conf --system dgx-h100 --out cluster.yaml"
    myriad(command)
    myriad(command)
    edited = Path("cluster.yaml").read_text() + "tenants: [{name: vision, quota: 8}]\n"
    Path("cluster.yaml").write_text(edited)
    with pytest.raises(InvalidInput, match="would lose its tenants"):
        myriad(command)
    assert Path("cluster.yaml").read_text() == edited


def test_the_imported_jobs_replay_on_the_imported_cluster():
    myriad(f"import jobs jobs.csv {OPTIONS} --out trace.csv")
    myriad("import topology topology.conf --system dgx-h100 --out cluster.yaml")
    replay = json.loads(myriad("replay trace.csv --cluster cluster.yaml --json").stdout)
    assert [job["end_s"] for job in replay["jobs"]] == [3600, 9000]


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("jobs jobs.csv --out ./jobs.csv", "also an input"),
        ("jobs jobs.csv --unit us", "write it like --unit submit=us"),
        ("jobs absent.csv", "No such file"),
        ("topology topology.conf --system dgx-h10", "Did you mean 'dgx-h100'"),
        ("topology topology.conf --system dgx-a100", "Did you mean 'dgx-a100-.0g'"),
    ],
)
def test_refusals_name_the_cause(command, problem):
    with pytest.raises(InvalidInput, match=problem):
        myriad(f"import {command}")


def test_a_piped_cluster_file_has_its_mistake_named():
    reading, writing = os.pipe()
    os.write(writing, b"pools:\n- {name: a, system: nonesuch, chips: 8}\n")
    os.close(writing)
    stdin = os.dup(0)
    os.dup2(reading, 0)
    try:
        with pytest.raises(InvalidInput, match=r"stdin:2: pools\[0\].*nonesuch"):
            read_cluster(Path("-"))
    finally:
        os.dup2(stdin, 0)
        os.close(stdin)
        os.close(reading)


def test_a_slurm_history_takes_its_rules_and_pools_from_the_options(tmp_path):
    times = "2024-05-06T08:00:00|2024-05-06T08:00:00|01:00:00"
    rows = [f"{job}|{job}-part|{times}|gres/gpu=8\n" for job in ("x", "y")]
    (tmp_path / "dump.txt").write_text(
        "JobID|Partition|Submit|Start|Elapsed|AllocTRES\n" + "".join(rows)
    )
    pools = "[{name: a, system: dgx-h100, chips: 8}, {name: b, system: dgx-h100, chips: 8}]"
    (tmp_path / "two.yaml").write_text(f"pools: {pools}")

    def replay(options=""):
        return myriad(f"replay dump.txt --cluster two.yaml --json {options}")

    plain = json.loads(replay().stdout)
    assert (next(iter(plain)), plain["summary"]["queue"]) == ("match", "slurm")
    assert "Run on any pool" in plain["match"]["notes"][0]
    chosen = json.loads(replay("--queue Myriad --run-on x-part=b --run-on y-part=b").stdout)
    assert (chosen["summary"]["queue"], chosen["summary"]["mean_wait_s"]) == ("myriad", 1800)
    for options in ("--queue fifo", "--run-on x-part", "--run-on x-part=c"):
        with pytest.raises(InvalidInput, match=options.split()[0]):
            replay(options)
