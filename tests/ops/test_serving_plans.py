"""`myriad plan` for real jobs and request rates, and `myriad replay` for requests."""

import csv
import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from myriad.errors import InvalidInput, MyriadError
from myriad_ops.cli.app import build_app

CLUSTER = {"pools": [{"name": "a", "system": "dgx-h100", "chips": 16, "price_per_chip_hour": 2}]}
SERVE = {"kind": "serve", "model": "llama3-8b"}
RATED = SERVE | {"request_rate": 40, "output_tokens": 32, "target": {"ttft": "1s"}}
TUNE = {"kind": "finetune", "model": "llama3-8b", "data": "rows.jsonl", "learning_rate": 1e-4}
PLAN = "plan job.yaml --cluster cluster.yaml"
REPLAY = "replay requests.csv --job job.yaml --cluster cluster.yaml"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cluster.yaml").write_text(yaml.safe_dump(CLUSTER))
    burst = [f"{second}.{tenth},8000,16" for second in range(30) for tenth in range(10)]
    rows = ["arrival_s,input_tokens,output_tokens", *burst, "600,100,1", "601,9000000,1"]
    Path("requests.csv").write_text("\n".join(rows))

    def invoke(command, job, **fields):
        Path("job.yaml").write_text(yaml.safe_dump(job | fields))
        result = CliRunner().invoke(build_app(), command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in command else result.output

    return invoke


def test_plans_for_a_rate_keep_the_shape_of_a_plan_and_can_each_be_replayed(run):
    plans = run(f"{PLAN} --json", RATED)["plans"]
    assert {"pools", "layout", "step_s", "tokens_per_s", "mfu", "basis"} <= plans[0].keys()
    assert [plan["cost_per_hour"] for plan in plans] == sorted(2 * plan["chips"] for plan in plans)
    rank, split = next((n, it) for n, it in enumerate(plans, 1) if len(it["stages"]) == 2)
    assert run(f"{REPLAY} --plan {rank} --json", RATED)["stages"] == split["stages"]


def test_plans_for_a_rate_as_tables_and_files(run):
    options = "--system dgx-h100 --chips 1 --top 2 --csv plans.csv --html plans.html"
    text = run(f"plan job.yaml {options}", RATED, name="<b>")
    assert "simulated" in text and "95% of requests within 1s for the first token" in text
    assert all(heading in text for heading in ("prefill+decode", "TTFT p95", "KV transfer"))
    assert "TTFT is the time to the first token" in text and "Prefill reads" in text
    ranks = [row["rank"] for row in csv.DictReader(Path("plans.csv").read_text().splitlines())]
    assert (len(ranks), set(ranks)) == (3, {"1", "2"})
    assert "&lt;b&gt;" in Path("plans.html").read_text()


@pytest.mark.parametrize(
    ("real", "simulated"),
    [
        (SERVE | {"cpus": 2, "Max-Queue": 5}, SERVE | {"chips": 1}),
        (
            TUNE | {"steps": 10, "simulate": False},
            SERVE
            | {"kind": "finetune", "chips": 1, "steps": 10, "global_batch": 8, "seq_len": 1024},
        ),
    ],
)
def test_a_real_job_is_planned_as_its_simulated_twin(run, real, simulated):
    assert run(f"{PLAN} --json", real) == run(f"{PLAN} --json", simulated, simulate=True)


def test_a_replay_sets_autoscaling_beside_the_smallest_fixed_fleet(run):
    job = SERVE | {"chips": 1, "autoscale": {"max_replicas": 99, "idle": "1m"}}
    found = run(f"{REPLAY} --start-up 5s --json", job)
    scaled, fixed = found["summary"], found["smallest_fixed"]
    assert (scaled["requests"], scaled["refused"], scaled["meets_target"]) == (302, 1, True)
    assert scaled["saving"] == pytest.approx(1 - scaled["chip_hours"] / fixed["chip_hours"])
    assert (scaled["saving"] > 0.5, fixed["starts"]) == (True, 0)
    assert (found["autoscale"]["max_replicas"], found["start_up_s"]) == (16, 5)


def test_a_replay_that_misses_says_what_would_not_and_writes_its_files(run):
    text = run(f"{REPLAY} --csv out.csv --html out.html", SERVE, chips=1)
    assert "The target is missed. Too long for a replica's KV cache: 1 request." in text
    assert "fixed fleet that meets it has 2 replicas" in text
    *_, last, refused = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert (float(last["ttft_s"]) < 1, refused["ttft_s"]) == (True, "")
    assert "Requests a second" in Path("out.html").read_text()


def test_a_job_with_neither_chips_nor_a_rate_is_planned_for_the_trace(run):
    assert "planned for the trace's means: request_rate 0.502" in run(REPLAY, SERVE)


@pytest.mark.parametrize(
    ("command", "job", "error", "message"),
    [
        (PLAN, TUNE | {"epochs": 2}, InvalidInput, r"job.yaml:2: .* Give steps"),
        (PLAN, SERVE | {"model": "support@2"}, InvalidInput, "To plan a registered model"),
        (PLAN, {"kind": "command", "command": "true"}, InvalidInput, "a command runs no model"),
        (PLAN, RATED | {"target": {"tpot": "1ms"}}, MyriadError, "even for a lone request"),
        ("replay requests.csv --cluster cluster.yaml", SERVE, InvalidInput, "holds requests"),
        ("replay requests.csv --job job.yaml", SERVE, InvalidInput, "needs --cluster"),
        ("replay job.yaml --start-up 1s", SERVE, InvalidInput, "goes with --job"),
        (f"{REPLAY} --until 1h", SERVE, InvalidInput, "--until is not for requests"),
        (f"{REPLAY} --csv job.yaml", SERVE, InvalidInput, "also an input"),
        (f"{REPLAY} --plan 2", SERVE | {"chips": 1}, InvalidInput, "has only 1 plan"),
        (REPLAY, TUNE | {"steps": 1}, InvalidInput, "kind: serve"),
    ],
)
def test_what_cannot_be_done_is_said_plainly(run, command, job, error, message):
    with pytest.raises(error, match=message):
        run(command, job)
