import json
import random
from pathlib import Path

import pytest
from typer.testing import CliRunner

from myriad.errors import InvalidInput
from myriad_hwsim import Op, load_catalog
from myriad_ops.cli.app import build_app
from myriad_ops.cli.inputs import read_cluster
from tests.published import published
from tests.site_logs import log_text, simulated_log, true_times_s

SITE = {"domain_latency": 1.5, "domain_transfer": 1.2, "network_latency": 2, "network_transfer": 3}
TRUTH = load_catalog([{"name": "dgx-h100", "corrections": SITE}])["dgx-h100"]
RUNS = """\
system,chips,model,seq_len,global_batch,tp,pp
kunlun-64,8,llama3-8b,4096,64,2,1
kunlun-64,64,llama3-8b,8192,256,4,1
kunlun-64,128,llama3-70b,4096,512,8,4
kunlun-64,32,llama2-13b,4096,128,2,2
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MYRIAD_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def myriad(command):
    result = CliRunner().invoke(build_app(), command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in command else result.output


def write_logs():
    rng = random.Random(0)
    for chips in (8, 64):
        noisy = [t * rng.gauss(1, 0.03) for t in true_times_s(TRUTH, Op.ALL_REDUCE, chips)]
        Path(f"{chips}.txt").write_text(log_text(Op.ALL_REDUCE, chips, noisy))


def write_steps(slowdown, rows=3):
    Path("runs.csv").write_text(RUNS)
    header, *lines = (line.partition(",")[2] for line in RUNS.splitlines())
    times = [row["step_s"] * slowdown for row in myriad("estimate runs.csv --json")]
    measured = [f"{line},{time}" for line, time in zip(lines, times, strict=True)]
    Path("steps.csv").write_text("\n".join([f"{header},Step time (s)", *measured[:rows]]))
    return times


def test_planted_corrections_are_found_and_reach_a_collective_that_was_never_measured():
    write_logs()
    report = myriad("calibrate --system dgx-h100 8.txt 64.txt --json")
    assert report["corrections"] == pytest.approx(SITE, rel=0.1)
    total = report["stages"][0]["total"]
    assert total["rows"] == 42 and total["held_out"] < 0.04 < 0.3 < total["before"]

    Path("unseen.csv").write_text(f"system,chips,op,bytes\ndgx-h100,32,all_to_all,{2**32}")
    (row,) = myriad("estimate unseen.csv --json")
    assert row["time_us"] / 1e6 == pytest.approx(true_times_s(TRUTH, Op.ALL_TO_ALL, 32)[-1], 0.05)


def test_three_step_times_predict_a_fourth_and_make_the_basis_calibrated():
    times = write_steps(1.4)
    assert myriad("estimate runs.csv --json")[3]["basis"] == "datasheet"
    assert "steps.csv: training steps" in myriad("calibrate --system kunlun-64 steps.csv")
    unseen = myriad("estimate runs.csv --json")[3]
    assert (unseen["step_s"], unseen["basis"]) == (pytest.approx(times[3], 0.03), "calibrated")
    assert myriad("systems kunlun-64 --json")[0]["basis"] == "calibrated"
    assert "corrections.step_compute" in myriad("systems kunlun-64")


def test_a_held_out_row_is_really_unseen():
    write_steps(1.0, rows=2)
    header, first, second = Path("steps.csv").read_text().splitlines()
    setting, _, time = second.rpartition(",")
    Path("steps.csv").write_text(f"{header}\n{first}\n{setting},{2 * float(time)}")
    report = myriad("calibrate --system kunlun-64 steps.csv --json")
    (stage,) = report["stages"]
    assert stage["total"]["held_out"] > 0.6 > stage["total"]["before"]
    assert not stage["applied"] and report["corrections"] == {}


def test_a_slow_network_leaves_the_domain_alone_and_later_runs_add_to_it():
    write_logs()
    first = myriad("calibrate --system dgx-h100 64.txt --nic-gbps 200 --json")
    assert set(first["corrections"]) == {"network_latency", "network_transfer"}
    assert first["corrections"]["network_transfer"] == pytest.approx(1.5, rel=0.1)
    assert myriad("calibrate --system dgx-h100 64.txt --json") == first
    second = myriad("calibrate --system dgx-h100 8.txt --json")
    assert second["corrections"].items() > first["corrections"].items()


def test_a_cluster_file_can_name_the_result():
    write_logs()
    myriad("calibrate --system dgx-h100 8.txt --out site.yaml")
    assert not Path("home").exists()
    Path("c.yaml").write_text(
        "pools: [{name: a, system: dgx-h100, chips: 8}]\nsystems: [site.yaml]"
    )
    system = load_catalog(read_cluster(Path("c.yaml")).systems)["dgx-h100"]
    assert system.corrections.domain_transfer == pytest.approx(1.2, rel=0.05)


def test_a_system_of_ones_own_is_defined_before_it_is_corrected():
    Path("home/systems").mkdir(parents=True)
    Path("home/systems/zoo.yaml").write_text("name: ours\nextends: dgx-h100")
    write_logs()
    myriad("calibrate --system ours 8.txt")
    assert myriad("systems ours --json")[0]["basis"] == "calibrated"


def test_a_log_of_other_chips_is_flagged():
    Path("log").write_text(simulated_log(TRUTH, Op.ALL_REDUCE, 8))
    assert "ran on NVIDIA H100" in myriad("calibrate --system dgx-b200 log --dry-run")
    assert not Path("home").exists()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (RUNS, "no column is named step_s"),
        ("Dear diary", "neither the output of nccl-tests nor a table"),
        ("system,chips,op,bytes,time_us\nmi300x,8,send,8,9", "Skipped for another system: 1"),
        ("chips,op,bytes,time_us\n8,all_reduce,8,-9", "line 2, column time_us"),
        ("chips,op,bytes,time_us\n8,all_reduce,-8,9", "line 2: A collective's size"),
        ("chips,model,seq_len,gbs,step_time\n8,llama3-8b,4096,64,4500", "step_s is in seconds"),
    ],
)
def test_refusals_name_the_cause(text, problem):
    Path("bad.csv").write_text(text)
    with pytest.raises(InvalidInput, match=problem):
        myriad("calibrate --system dgx-h100 bad.csv")


@pytest.mark.parametrize(
    ("name", "system"),
    [
        ("nccl_all_reduce_a100_128_old_format", "dgx-a100-80g"),
        ("nccl_all_reduce_a100_16", "dgx-a100-40g"),
        ("rccl_all_reduce_mi300x_8", "mi300x"),
    ],
)
def test_published_logs_lower_the_error_on_unseen_rows(name, system):
    report = myriad(
        ["calibrate", "--system", system, str(published(f"samples/{name}.txt")), "--json"]
    )
    total = report["stages"][0]["total"]
    assert total["held_out"] < total["before"] * 0.6
