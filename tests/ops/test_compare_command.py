"""`myriad compare` on real Ray, which needs a process of its own."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from myriad_modelbuilder.whatif.compare.comparison import load_comparison
from myriad_modelbuilder.whatif.compare.findings import run_trial
from tests.servers import eventually, gang, myriad, write_yaml

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/what-if"
CLUSTER = {"pools": [{"name": "a", "system": "dgx-h100", "chips": 8}]}


def comparison_file(folder, variant, **job):
    write_yaml(folder / "s.yaml", {"cluster": CLUSTER, "jobs": [gang(duration="1h", **job)] * 5})
    fields = {"scenario": "s.yaml", "jitter": "20m", "variants": [{"name": "other", **variant}]}
    return write_yaml(folder / "c.yaml", fields)


def test_the_guides_commands_lead_from_sacct_to_its_reports(tmp_path):
    guide = (ROOT / "docs/guides/slurm-history.md").read_text()

    def blocks(language):
        return re.findall(rf"```{language}\n(.*?)```", guide, re.DOTALL)

    def words(text):
        return " ".join(re.findall("[a-z]{3,}", text))

    assert blocks("yaml") == [(EXAMPLE / "what-if.yaml").read_text()]
    header = (EXAMPLE / "sacct.txt").read_text().partition("\n")[0]
    # The Slurm that ran the example had no QOS.
    assert set(re.search(r"--format (\S+)", guide)[1].split(",")) - set(header.split("|")) == {
        "QOS"
    }
    for name in ("what-if.yaml", "topology.conf"):
        shutil.copy(EXAMPLE / name, tmp_path)
    commands = 'sacct() { cat "$DUMP"; }; myriad() { "$PYTHON" -m myriad_ops "$@"; }\n'
    run = subprocess.run(
        ["bash", "-ec", commands + "".join(blocks("sh"))],
        cwd=tmp_path,
        env=os.environ | {"DUMP": str(EXAMPLE / "sacct.txt"), "PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert "40 of 40 replays" in run.stderr
    verdict, difference = map(words, blocks("text"))
    assert words(run.stdout).count(verdict) == 2
    assert difference in words(run.stdout)
    for page in ("replay.html", "what-if.html"):
        assert "matches the record closely" in (tmp_path / page).read_text()
    assert "Replayed against recorded waits" in (tmp_path / "replay.html").read_text()
    assert "one more cabinet" in (tmp_path / "what-if.html").read_text()
    with (tmp_path / "what-if.csv").open() as file:
        waits = {r["variant"]: r for r in csv.DictReader(file) if r["figure"] == "mean_wait_s"}
    assert waits["one more cabinet"]["verdict"] == "lower"
    assert waits["30% more jobs"]["verdict"] == "higher"


def test_rays_results_are_those_of_one_process(tmp_path):
    file = comparison_file(tmp_path, {"pools": {"chips": 16}})
    run = myriad(tmp_path, "compare", file, "--seeds", 3, "--json")
    comparison = load_comparison(file)
    for index, variant in enumerate(json.loads(run.stdout)["variants"]):
        alone = [run_trial(comparison, index, seed).summary["mean_wait_s"] for seed in range(3)]
        assert variant["figures"]["mean_wait_s"]["by_seed"] == alone


def test_bad_input_that_only_a_replay_finds_names_its_variant(tmp_path):
    renamed = {"pools": [CLUSTER["pools"][0] | {"name": "b"}]}
    run = myriad(tmp_path, "compare", comparison_file(tmp_path, {"cluster": renamed}, pool="a"))
    assert run.returncode == 2
    assert re.search(r"error: other: .*s\.yaml:\d+: pool: unknown pool 'a'", run.stderr)


@pytest.mark.parametrize("moment", ["gcs_server", "ray::"], ids=["starting", "replaying"])
def test_ctrl_c_leaves_nothing_behind(tmp_path, moment):
    file, temporary = comparison_file(tmp_path, {}), tmp_path / "tmp"
    temporary.mkdir()

    def its_processes():
        # Found by what they inherit, since a process that is left behind loses its parent.
        found = psutil.process_iter(["environ", "name"])
        return [p for p in found if (p.info["environ"] or {}).get("TMPDIR") == str(temporary)]

    # Not `preexec_fn`, which would fork this process with its gRPC threads.
    heeding_ctrl_c = "env", "--default-signal=INT"
    with psutil.Popen(
        [*heeding_ctrl_c, sys.executable, "-m", "myriad_ops", "compare", file, "--seeds", "1000"],
        env=os.environ | {"TMPDIR": str(temporary), "SPT_NOENV": "1"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as command:
        eventually(lambda: any(p.info["name"].startswith(moment) for p in its_processes()))
        scratch = next(temporary.glob("*/scratch")).readlink()
        os.killpg(command.pid, signal.SIGINT)
        errors = command.communicate(timeout=60)[1]
    assert command.returncode == 130
    assert "Traceback" not in errors
    eventually(lambda: not its_processes(), wall_s=5)
    assert not scratch.exists()
    assert not list(temporary.iterdir())
