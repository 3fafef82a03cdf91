import csv
import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from myriad.errors import InvalidInput
from myriad_modelbuilder.whatif.compare.comparison import load_comparison
from myriad_modelbuilder.whatif.compare.findings import findings_of, run_trial
from myriad_ops.cli.app import build_app
from myriad_ops.cli.planning.report_files import ReportFiles
from myriad_ops.reports.charts import Axis
from myriad_ops.reports.comparison import comparison_page, comparison_sheet

SCRIPT, FORMULA = "<script>alert(1)</script>", "=1+1"
CLUSTER = {"pools": [{"name": "a", "system": "dgx-h100", "chips": 16}]}
TRAIN = {"kind": "train", "model": "llama3-8b", "global_batch": 32, "seq_len": 4096, "steps": 9}
FILES = "--html out.html --csv out.csv"


class Report(HTMLParser):
    """The page that was written, which must run nothing and fetch nothing."""

    def __init__(self):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.source = Path("out.html").read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(self.texts)
        assert not self.tags & {"script", "link", "img", "iframe", "object"}
        assert not self.attributes & {"src", "href", "onload"}
        assert not any(word in self.source for word in ("url(", "@import", "nan%", "None<"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("cluster.yaml", CLUSTER)


def write(name, document):
    Path(name).write_text(yaml.safe_dump(document))


def write_trace(*rows):
    lines = ["name,submit_s,run_time_s,chips,tenant,wait_s", *rows]
    Path("trace.csv").write_text("\n".join(lines))


def myriad(command):
    result = CliRunner().invoke(build_app(), command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows():
    with Path("out.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_replays_names_stay_text():
    write_trace("a,0,60,16,t,0", f"{SCRIPT},1,60,16,{FORMULA},9", f"{FORMULA},2,60,16,{SCRIPT},9")
    myriad(f"replay trace.csv --cluster cluster.yaml {FILES}")
    assert {SCRIPT, FORMULA, "Replayed against recorded waits"} <= set(Report().texts)
    assert [(row["name"], row["wait_s"]) for row in rows()] == [
        ("a", "0"),
        (SCRIPT, "59"),
        (f"'{FORMULA}", "118"),
    ]
    assert not any(cell.startswith("=") for row in rows() for cell in row.values())


def test_a_replays_json_keeps_its_shape_and_its_report_stays_small():
    write_trace(*(f"j{i},{i * 7},{i % 90 + 1},{i % 8 + 1},t{i % 60},{i}" for i in range(2000)))
    result = json.loads(myriad(f"replay trace.csv --cluster cluster.yaml --json {FILES}"))
    assert {"jobs", "utilization", "mean_wait_s"} <= result["summary"].keys()
    assert len(result["jobs"]) == len(rows()) == 2000
    assert len(result["metrics"]["waits_by_tenant"]) == 60
    report = Report()
    assert f"{result['summary']['utilization']:.1%}" in report.texts
    assert "of 60" in report.text
    assert len(report.source) < 60_000


def test_a_failure_rate_gives_lost_time_by_cause_in_every_form():
    job = {"kind": "gang", "chips": 8, "duration": "10d", "checkpoint_interval": "1h"}
    write("s.yaml", {"cluster": CLUSTER, "jobs": [job]})
    assert "repeated work" not in myriad("replay s.yaml")
    assert "repeated work" in myriad(f"replay s.yaml --failure-rate 1000 {FILES}")
    assert "repeated work" in Report().texts
    assert float(rows()[0]["lost_repeated_work_s"]) > 0


def test_prediction_errors_change_a_training_jobs_end_by_the_seed():
    write("s.yaml", {"cluster": CLUSTER, "jobs": [TRAIN | {"chips": 8}]})
    ends_s = []
    for options in ("", "--prediction-errors", "--prediction-errors --seed 1"):
        myriad(f"replay s.yaml {options} {FILES}")
        ends_s.append(rows()[0]["end_s"])
    assert len(set(ends_s)) == 3
    assert "with prediction errors" in Report().texts


@pytest.mark.parametrize("jobs", [[], [{"kind": "gang", "chips": 64, "duration": 1}]])
def test_a_replay_in_which_nothing_runs_has_a_report(jobs):
    write("s.yaml", {"cluster": CLUSTER, "jobs": jobs})
    myriad(f"replay s.yaml {FILES}")
    assert ("Jobs that never started" in Report().texts) == bool(jobs)
    assert len(rows()) == len(jobs)


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize("chips", [16, 64], ids=["busy", "nothing runs"])
def test_a_comparisons_names_stay_text(seeds, chips):
    write_trace(*(f"j{i},{i * 50},100,{chips},{SCRIPT},5" for i in range(9)))
    variants = [{"name": SCRIPT}, {"name": FORMULA, "pools": {"chips": 32}}]
    fields = {"title": SCRIPT, "trace": "trace.csv", "cluster": "cluster.yaml"}
    write("c.yaml", fields | {"variants": variants})
    comparison = load_comparison(Path("c.yaml"))
    trials = [[run_trial(comparison, v, seed) for seed in range(seeds)] for v in range(3)]
    findings = findings_of(comparison, trials)
    ReportFiles(Path("out.csv"), Path("out.html")).write(
        lambda: comparison_sheet(findings), lambda: comparison_page(findings, [SCRIPT])
    )
    verdict = "no difference found" if seeds > 1 else "too few seeds"
    assert {SCRIPT, FORMULA, verdict} <= set(Report().texts)
    assert {row["variant"] for row in rows()} == {"baseline", SCRIPT, f"'{FORMULA}"}


@pytest.mark.parametrize(
    ("job", "systems", "axis"),
    [
        (TRAIN, "--system dgx-h100 --system kunlun-64", "Cost of a million tokens"),
        (TRAIN, "--system kunlun-64", "Chip-hours of a million tokens"),
        ({"kind": "serve", "model": "llama3-8b"}, "--system dgx-h100", "Cost of a million tokens"),
    ],
)
def test_a_plans_report_has_its_time_and_its_cost(job, systems, axis):
    write("job.yaml", job | {"name": SCRIPT, "chips": 8})
    plans = json.loads(myriad(f"plan job.yaml {systems} --json {FILES}"))["plans"]
    assert {SCRIPT, "Where the time goes", axis} <= set(Report().texts)
    assert [float(row["step_s"]) for row in rows()] == [plan["step_s"] for plan in plans]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--csv trace.csv", "also an input"),
        ("--csv out --html out", "also the --csv file"),
        ("--html absent/out.html", "absent is no folder"),
        ("--html .", "is a folder"),
        ("--failure-rate nan", "give a rate from 0"),
    ],
)
def test_a_bad_option_is_refused_before_the_replay(options, message):
    write_trace("a,0,60,16,t,0")
    with pytest.raises(InvalidInput, match=message):
        myriad(f"replay trace.csv --cluster cluster.yaml {options}")


def test_the_reports_can_be_imported_before_the_commands():
    code = "import myriad_ops.reports.replay, myriad_ops.reports.plans"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("most", [1e-4, 0.6, 1, 7, 86_400, 700_000, 3e9])
def test_an_axis_holds_its_values_with_a_few_ticks(most):
    for axis in (Axis.linear("", most, str), Axis.time(most), Axis.waits(most)):
        assert 0 < axis.share(most) <= 1 + 1e-9
        assert 1 <= len(axis.ticks) <= 10
