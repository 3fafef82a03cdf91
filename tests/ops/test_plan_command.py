import json

import pytest
import yaml
from typer.testing import CliRunner

from myriad.errors import InvalidInput, MyriadError, Unavailable
from myriad.resources import Plan
from myriad.specs.jobs import Layout
from myriad_ops.cli.app import build_app
from myriad_ops.cli.planning.plan_view import describe_layout, explain_choice, print_comparison

JOB = {"kind": "train", "model": "llama3-8b", "chips": 16, "global_batch": 32, "seq_len": 4096}
SERVE = {"kind": "serve", "model": "llama3-70b", "chips": 8, "replicas": 2}
POOLS = [
    {"name": "kunlun", "system": "kunlun-64", "chips": 64},
    {"name": "hopper", "system": "dgx-h100", "chips": 32, "price_per_chip_hour": 2.5},
]


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump({"pools": POOLS}))

    def run(options="--cluster cluster.yaml --json", job=JOB | {"steps": 100}, **fields):
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(job | fields))
        result = CliRunner().invoke(build_app(), f"plan job.yaml {options}", catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in options else result.output

    return run


def test_json_has_what_scripts_rely_on_best_first(plan):
    plans = plan()["plans"]
    assert {"pools", "layout", "step_s", "tokens_per_s", "mfu", "basis"} <= plans[0].keys()
    assert plans[0]["layout"].keys() == Layout.model_fields.keys()
    assert [it["step_s"] for it in plans] == sorted(it["step_s"] for it in plans)
    assert {tuple(it["pools"]) for it in plans} == {("hopper",), ("kunlun",)}


@pytest.mark.parametrize(
    ("fields", "pools"),
    [
        ({"pool": "kunlun"}, ["kunlun"]),
        ({"requires": "cuda"}, ["hopper"]),
        ({"segment": 16}, ["kunlun"]),
        ({"chips": 64}, ["kunlun"]),
        ({"pools": ["hopper", "kunlun"]}, ["hopper", "kunlun"]),
    ],
)
def test_only_pools_that_the_job_allows_are_planned(plan, fields, pools):
    assert {tuple(it["pools"]) for it in plan(**fields)["plans"]} == {tuple(pools)}


def test_the_table_fits_a_terminal_and_answers_every_question(plan):
    text = plan("--cluster cluster.yaml")
    for words in ("simulated", "80% range", "bubble", "MFU", "days", "kWh", "unknown", "datasheet"):
        assert words in text
    assert "--tensor-model-parallel-size" in text
    assert max(len(line) for line in text.splitlines() if "──" in line) <= 80


def test_the_legend_explains_only_the_abbreviations_that_are_shown(plan):
    text = plan("--cluster cluster.yaml --top 1", layout={"tp": 2, "pp": 1, "cp": 1})
    assert "tp: tensor parallel. dp: data parallel." in text and "MFU: the share" in text
    assert "pp:" not in text


def test_a_mixed_plan_states_the_batch_behind_its_efficiency(plan):
    text = plan("--cluster cluster.yaml --top 1", chips=24, pools=["kunlun", "hopper"])
    assert "at a batch of 21" in text
    assert "Megatron" not in text


def test_systems_and_chip_counts_are_compared_without_a_cluster(plan):
    plans = plan("--system dgx-h100 --system MI300X --chips 8 --chips 32 --json")["plans"]
    compared = [(it["pools"][0], it["shares"][0]["chips"]) for it in plans]
    assert sorted(compared) == [("dgx-h100", 8), ("dgx-h100", 32), ("mi300x", 8), ("mi300x", 32)]


def test_top_sets_the_number_of_plans(plan):
    assert len(plan("--system dgx-h100 --top 8 --json")["plans"]) == 8


def test_serving_shows_latencies(plan):
    assert "first token" in plan("--cluster cluster.yaml", job=SERVE)


def test_a_job_that_cannot_run_anywhere_fails_with_each_pools_refusal(plan):
    with pytest.raises(MyriadError, match=r"kunlun: memory: .*\n  hopper: memory: ") as raised:
        plan(model="llama3-405b")
    assert not isinstance(raised.value, InvalidInput)


@pytest.mark.parametrize(
    ("options", "fields", "message"),
    [
        ("--cluster cluster.yaml", {"pool": "hoper"}, "job.yaml: pool: .* Did you mean 'hopper'"),
        ("--cluster cluster.yaml", {"model": "lama3-8b"}, "job.yaml: model: unknown model"),
        ("--system dgx-h1000", {}, "Did you mean 'dgx-h100'"),
        ("--system dgx-h100 --cluster cluster.yaml", {}, "not both"),
        ("--system dgx-h100 --chips many", {}, "--chips many"),
        ("--system dgx-h100 --chips 12", {"segment": 8}, "--chips 12: .*must divide"),
    ],
)
def test_bad_input_is_named(plan, options, fields, message):
    with pytest.raises(InvalidInput, match=message):
        plan(options, **fields)


def test_a_gang_has_nothing_to_plan(plan):
    with pytest.raises(InvalidInput, match="nothing to plan"):
        plan(job={"kind": "gang", "chips": 8, "duration": "1h"})


def test_without_a_server_the_options_are_pointed_out(plan):
    with pytest.raises(Unavailable, match="--cluster FILE"):
        plan("")


def test_with_a_server_its_cluster_is_planned_on(plan, server, monkeypatch):
    monkeypatch.setenv("MYRIAD_HOME", str(server.log.parent))
    plans = plan("--json", chips=128, global_batch=128)["plans"]
    assert {tuple(it["pools"]) for it in plans} == {("kunlun",)}


def test_layouts_are_described_by_what_is_switched_on():
    layout = Layout(tp=4, pp=1, dp=8, micro_batch=2, sharding="zero1", recompute="none")
    assert describe_layout(layout) == "tp4 dp8 mb2 zero1"
    assert describe_layout(Layout(tp=1, sharding="none")) == "unsplit"


def test_a_comparison_says_where_the_time_was_won(plan, capsys):
    best = Plan(**plan()["plans"][0])
    slower = {"bubble_s": best.bubble_s + 0.5, "tokens_per_s": best.tokens_per_s / 1.25}
    other = best.model_copy(update=slower)

    print_comparison(best, other)

    text = capsys.readouterr().out
    assert all(words in text for words in ("runner-up", "compute", "communication", "domain"))
    assert "25.0% faster: each step spends 500ms less on the pipeline bubble." in text
    assert "runner-up would be 25.0% faster" in explain_choice(other, best)
    assert "No other" in explain_choice(best, None)


def test_a_range_is_planned_at_several_sizes(plan):
    ranged = {"chips": {"min": 16, "max": 48}, "deadline": "2d"}
    assert {it["chips"] for it in plan(**ranged)["plans"]} == {16, 32, 48}
    assert {
        it["chips"] for it in plan("--cluster cluster.yaml --chips 8 --json", **ranged)["plans"]
    } == {8}
