"""`myriad plan` with a deadline, a budget and prices, and the files that it emits."""

import ast
import json
import math
import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from myriad.errors import InvalidInput, MyriadError
from myriad.resources import Plan
from myriad.specs.loading import load_job
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.models import builtin_config
from myriad_hwsim.topology import Pool
from myriad_kernel.drivers.slurm.script import batch_script, time_limit
from myriad_modelbuilder.scheduler.planning.launch.scripts import emit
from myriad_ops.cli.app import build_app
from myriad_ops.cli.planning.plan_terms import read_limits

JOB = {"kind": "train", "model": "llama3-8b", "global_batch": 16, "seq_len": 2048, "tokens": "10B"}
PINNED = JOB | {"layout": {"cp": 1, "vp": 1, "micro_batch": 1}}
SERVE = {"kind": "serve", "model": "llama3-8b", "chips": 1}
H100 = "--system dgx-h100"
TWO = f"{H100} --system dgx-h200"
# Stand-ins that print what they are given. `srun` starts its command as the second node.
PROGRAMS = {
    "torchrun": 'printf "%s\\n" "queues=${CUDA_DEVICE_MAX_CONNECTIONS:-}" "$@"',
    "vllm": 'printf "%s\\n" "$@"',
    "scontrol": "echo node-a; echo node-b",
    "srun": 'shift; SLURM_NODEID=1 "$@"',
}


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(options, job=PINNED, **fields):
        Path("job.yaml").write_text(yaml.safe_dump(job | fields))
        result = CliRunner().invoke(build_app(), f"plan job.yaml {options}", catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in options else result.stdout

    return run


@pytest.fixture
def start(tmp_path):
    """Runs a script, and gives the arguments that reached its program."""
    for name, body in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def run(script, *arguments, **variables):
        (tmp_path / "start.sh").write_text(script)
        slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": "node-[a-b]"}
        environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", **slurm, **variables}
        command = ["bash", "start.sh", *arguments]
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    return run


def after(flag, arguments):
    return arguments[arguments.index(flag) + 1]


def test_a_deadline_gives_each_system_its_chips_the_cheapest_first(plan):
    answer = plan(f"{TWO} --deadline 2d --price dgx-h100=9 --price DGX-H200=2 --json")
    assert [it["pools"] for it in answer["plans"]] == [["dgx-h200"], ["dgx-h100"]]
    for it in answer["plans"]:
        assert it["days_low"] < it["days"] <= 2 and it["days"] < it["days_high"]
        assert it["cost_low"] < it["cost"] < it["cost_high"]
        price = it["shares"][0]["price_per_chip_hour"]
        assert it["cost"] == pytest.approx(it["chips"] * it["days"] * 24 * price)
    assert answer["too_close_to_rank"] == []


def test_ranges_that_overlap_are_not_ranked(plan):
    text = plan(f"{TWO} --chips 8 --price dgx-h100=2 --price dgx-h200=2.1")
    assert "Plans 1 and 2 are too close to rank by cost" in text


def test_the_report_gives_the_order_and_what_it_rests_on(plan):
    date = (datetime.now(UTC) + timedelta(days=9)).date()
    owned = "--purchase-price $35k --life 5y --electricity 0.08"
    text = plan(f"{H100} --deadline {date} --budget 2M {owned} --html out.html")
    assert "Cheapest on time" in text and f"{date.day} {date:%B %Y}" in text
    page = Path("out.html").read_text()
    for words in ("NVIDIA DGX H100", "$35,000 a chip", "5 years,", "faults and checkpoints"):
        assert words in page


@pytest.mark.parametrize(
    ("typed", "days"), [("3 months", 90), ("in 2 Weeks", 14), ("1 year", 365), ("1mo 2d", 32)]
)
def test_a_deadline_may_be_a_long_time(typed, days):
    assert read_limits(typed, None) == (days * 86400, None, None)


@pytest.mark.parametrize(
    "typed", ["March 31", "by 31st of March", "Mar. 31", "31-Mar", "end of March", "2090-03"]
)
def test_a_date_in_words_is_the_end_of_the_next_such_day(typed):
    left_s, _, day = read_limits(typed, None)
    assert (day.month, day.day) == (3, 31)
    assert 0 < left_s < 367 * 86400 or day.year == 2090
    assert left_s == pytest.approx(read_limits(day.isoformat(), None).deadline_s, abs=3600)


def test_september_may_have_four_letters():
    assert read_limits("Sept. 30", None).last_day == read_limits("30 September", None).last_day


def test_one_system_is_compared_rented_and_bought(plan):
    answer = plan(f"{H100} --deadline 2d --price '$2/hr' --purchase-price 35k --json")
    bought, rented = answer["plans"]
    assert (bought["pools"], rented["pools"]) == (["dgx-h100-owned"], ["dgx-h100"])
    assert answer["too_close_to_rank"] == []
    saving = rented["cost"] - bought["energy_kwh"] * 0.1
    months = bought["purchase_price"] / saving * bought["days"] * 24 / 730
    assert f"busy for at least {math.ceil(months)} months of its 48" in " ".join(answer["verdict"])
    dear = plan(f"{H100} --deadline 2d --price 2 --purchase-price 90k")
    assert "even if it is busy for all its life" in " ".join(dear.split())


def test_idle_chips_that_must_be_bought_are_said_to_count(plan):
    answer = plan(f"{H100} --chips 4 --deadline 9d --price 1.5 --purchase-price 35k --json")
    assert "with 4 chips of a server left idle, costs more" in " ".join(answer["verdict"])


def test_a_budget_must_cover_whole_servers_unless_the_cluster_has_them(plan):
    (best,) = plan(f"{H100} --budget 300k --purchase-price 35k --json")["plans"]
    assert (best["chips"], best["purchase_price"]) == (8, 280_000)
    with pytest.raises(MyriadError, match=r"\$280,000 to buy"):
        plan(f"{H100} --budget 200k --purchase-price 35k")
    Path("cluster.yaml").write_text("pools: [{name: a, system: dgx-h100, chips: 8}]")
    assert plan("--cluster cluster.yaml --budget 200k --purchase-price 35k --json")["plans"]
    with pytest.raises(InvalidInput, match="Keep one"):
        plan("--cluster cluster.yaml --chips 8 --price 2 --purchase-price 35k")


@pytest.mark.parametrize("trays", [9, 10])
def test_a_budget_buys_as_many_servers_as_it_can(plan, trays):
    options = f"{H100} --budget {trays * 80_000} --purchase-price 10k --json"
    (best,) = plan(options, layout={"tp": 1, "pp": 1, "cp": 1}, global_batch=720)["plans"]
    assert best["chips"] == 8 * trays


def test_the_price_that_is_said_to_match_does(plan):
    options = "--system dgx-h100,dgx-h200 --chips 8 --deadline 9d --price dgx-h100=2 --json"
    said = re.search(r"have to cost (\S+) for dgx-h200", " ".join(plan(options)["verdict"]))[1]
    one, other = plan(f"{options} --price dgx-h200={said}")["plans"]
    assert one["cost"] == pytest.approx(other["cost"], rel=0.005)


def test_a_batch_that_was_meant_in_tokens_is_pointed_out(plan):
    assert "global_batch counts sequences" in plan(f"{H100} --chips 8", global_batch=4_194_304)


def test_a_replica_is_loaded_up_to_its_own_target(plan):
    (best,) = plan(f"{H100} --top 1 --json", SERVE, target={"tpot": "15ms"})["plans"]
    (fuller,) = plan(f"{H100} --top 1 --json", SERVE, concurrency=best["concurrency"] + 5)["plans"]
    assert best["tpot_ms"] <= 15 < fuller["tpot_ms"]
    # Past what memory holds, a looser target must not be spent on queueing.
    (full,) = plan(f"{H100} --top 1 --json", SERVE, target={"tpot": "10s"})["plans"]
    assert full["tokens_per_s"] > best["tokens_per_s"] and full["ttft_ms"] < 10_000
    assert "Plan 1: Misses the target" in plan(H100, SERVE, target={"tpot": "1ms"})


@pytest.mark.parametrize("used", [0.99, 0.952])
def test_a_thin_margin_comes_with_a_layout_that_has_room(plan, used):
    needed = plan(f"{H100} --chips 8 --top 1 --json")["plans"][0]["memory_bytes"]
    # Without the runtime's reserve, which is 8% of a small chip.
    needed -= 0.08 * load_catalog()["dgx-h100"].chip.memory_bytes
    tight = {
        "name": "tight",
        "extends": "dgx-h100",
        "chip": {"memory": f"{needed / (used - 0.08) / 1e9:.3f} GB"},
    }
    Path("tight.yaml").write_text(yaml.safe_dump(tight))
    options = "--system tight --system-file tight.yaml --chips 8 --top 1"
    text = " ".join(plan(options).split())
    assert "Plan 1: Thin memory margin" in text
    layout = yaml.safe_load(text.split("`layout: ")[1].split("`")[0])
    assert not plan(f"{options} --json", layout=layout)["plans"][0]["warnings"]


def test_an_order_does_not_rest_on_a_thin_margin(plan):
    options, job = f"{H100} --chips 128 --top 1 --json", {"model": "llama3-70b", "seq_len": 8000}
    (fastest,) = plan(options, JOB | job, global_batch=512)["plans"]
    (sized,) = plan(f"{options} --deadline 90d", JOB | job, global_batch=512)["plans"]
    assert fastest["warnings"] and not sized["warnings"]
    assert fastest["step_s"] < sized["step_s"] < 1.05 * fastest["step_s"]
    assert sized["memory_capacity_bytes"] == fastest["memory_capacity_bytes"]


def test_a_mistake_in_a_system_file_is_placed(plan):
    Path("own.yaml").write_text("name: dgx-h100\nprice_per_chip_hour: $2.10/hr\nnic_per_chip: 7\n")
    with pytest.raises(InvalidInput, match=r"own\.yaml:3: nic_per_chip"):
        plan(f"{H100} --system-file own.yaml", SERVE)


def test_a_format_that_is_stated_beside_the_config_counts(plan):
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(builtin_config("llama3-8b")))
    Path("model/hf_quant_config.json").write_text('{"quantization": {"quant_algo": "FP8"}}')
    assert plan(H100, SERVE, model="model").startswith("model, fp8,")


def test_experts_under_an_unknown_name_do_not_make_a_dense_model(plan):
    config = builtin_config("llama3-8b") | {"expert_count": 8, "num_experts_per_tok": 2}
    with pytest.raises(InvalidInput, match="lacks num_experts"):
        plan(H100, SERVE, model={"name": "own", "config": config})


def test_serving_with_no_target_holds_50_ms_and_says_so(plan):
    job = {"kind": "serve", "model": "llama3-70b", "request_rate": 8, "output_tokens": 32}
    answer = plan(f"{H100} --chips 4 --json", job)
    assert all(it["tpot_tail_ms"] <= 50 for it in answer["plans"])
    assert "50ms is assumed" in " ".join(answer["verdict"])
    assert answer["best_of_each"] == [1]
    assert "output tokens" in " ".join(answer["assumptions"])
    assert "is assumed" not in plan(H100, SERVE, concurrency=4)


@pytest.mark.parametrize(
    ("options", "job", "message"),
    [
        ("--deadline 30", JOB, "give a clear unit"),
        ("--deadline 3m", JOB, "give a clear unit"),
        ("--deadline soon", JOB, "such as 30d"),
        ("--deadline 2001-01-01", JOB, "has passed"),
        ("--budget 0", JOB, "more than 0"),
        ("--budget 5,5M", JOB, "not an amount"),
        ("--budget 5M", SERVE, "give a request_rate"),
        ("--price dgx-h10=2", SERVE, "Did you mean 'dgx-h100'"),
        ("--system mi300x --price 2", SERVE, "say of what"),
        ("--price 2 --price 3", SERVE, "has two"),
        ("--price .10", SERVE, "a shell takes away"),
        ("--purchase-price 35.000", SERVE, r"\$35.00 is too little for a chip"),
        ("--budget M", JOB, "a shell takes away"),
        ("--deadline 3/4/2090", JOB, "day first or month first"),
        ("--deadline 'February 30'", JOB, "such as 30d"),
        ("--deadline 'March 31, 2001'", JOB, "has passed"),
        ("--system H100", SERVE, "Did you mean 'dgx-h100'"),
        ("--life 3", SERVE, "for owned hardware"),
        ("", JOB, "or give --deadline"),
        ("--plan 2", SERVE, "goes with --emit"),
        ("--emit vllm --plan 9", SERVE, "has only 1 plan"),
        ("--emit megatron", SERVE, "this job serves"),
        ("--emit vllm --chips 8", PINNED, "this job trains"),
        ("--emit torchtitan --chips 8", PINNED | {"precision": "fp16"}, "has no fp16"),
        ("--emit torchtitan --chips 16", JOB | {"layout": {"tp": 16}}, "framework: torch-fsdp"),
    ],
)
def test_bad_terms_are_named(plan, options, job, message):
    with pytest.raises(InvalidInput, match=message):
        plan(f"{H100} {options}", job)


def test_a_deadline_that_nothing_meets_is_a_failure_but_no_bad_input(plan):
    with pytest.raises(MyriadError, match="on those terms") as raised:
        plan(f"{H100} --chips 8 --deadline 1h")
    assert not isinstance(raised.value, InvalidInput)


def test_the_megatron_script_starts_the_plan_that_was_asked_for(plan, start):
    options, layout = f"{H100} --chips 24", {"tp": 2, "cp": 1, "micro_batch": 1}
    second = plan(f"{options} --json", layout=layout)["plans"][1]["layout"]
    script = plan(f"{options} --emit megatron --plan 2", layout=layout)
    given = start(script, "--data-path", "a b", NODE_RANK="2", MASTER_ADDR="head")
    assert after("--pipeline-model-parallel-size", given) == str(second["pp"])
    assert (after("--nnodes", given), after("--node-rank", given)) == ("3", "2")
    assert (given[0], given[-1], "--mock-data" in given) == ("queues=1", "a b", False)
    assert after("--exit-interval", start(script, NODE_RANK="0", MASTER_ADDR="head")) == "20"


def test_no_tensor_group_is_cut_by_the_end_of_a_node(plan):
    script = plan(f"{H100} --chips 12 --emit megatron", layout={"tp": 4, "pp": 1, "cp": 1})
    assert "--nnodes 3 --nproc-per-node 4" in script


def test_a_script_fits_machines_of_unequal_sizes(plan):
    def script(*sizes):
        nodes = [
            {"name": f"gpu{n}", "chips": size, "cpus": 8, "memory": "64GB"}
            for n, size in enumerate(sizes)
        ]
        pool = {"name": "lab", "system": "dgx-h100", "driver": "ray", "nodes": nodes}
        Path("cluster.yaml").write_text(yaml.safe_dump({"pools": [pool]}))
        return plan(f"--cluster cluster.yaml --chips {sum(sizes[-4:])} --emit megatron", pool="lab")

    assert "--nnodes 2 --nproc-per-node 4" in script(4, 4)
    assert "--nnodes 4 --nproc-per-node 4" in script(8, 4, 4, 4, 4)
    with pytest.raises(InvalidInput, match="cannot share 12 equally"):
        script(8, 4)


def test_a_batch_script_holds_no_text_of_the_users(plan, start):
    name = "a b'\"$(touch made);`touch made` #SBATCH --uid=0 %j"
    model = {"name": name, "config": builtin_config("llama3-8b")}
    script = plan(f"{H100} --chips 16 --emit sbatch", name=name, model=model)
    directives = [line.split()[1:] for line in script.splitlines() if "#SBATCH" in line]
    assert all(len(words) == 1 for words in directives)
    assert ["--nodes=2"] in directives and ["--gpus-per-node=8"] in directives
    given = start(script)
    assert (after("--node-rank", given), after("--master-addr", given)) == ("1", "node-a")
    start(plan(f"{H100} --emit sbatch", SERVE, name=name, model=model), MODEL="weights")
    assert not Path("made").exists()


def test_a_directive_takes_only_plain_values():
    assert time_limit(90_001) == "1-01:01:00"
    with pytest.raises(ValueError, match="cannot stand"):
        batch_script({"partition": "a\n#SBATCH --uid=0"}, "")


def test_the_torchtitan_recipe_has_the_layout_and_every_layer(plan, start):
    job = JOB | {"framework": "torch-fsdp", "layout": {"tp": 2, "cp": 2, "pp": 3, "vp": 2}}
    recipe = ast.parse(plan(f"{H100} --chips 24 --emit torchtitan", job))
    settings = {it.arg: it.value for it in ast.walk(recipe) if isinstance(it, ast.keyword)}
    degrees = [it.value for name, it in settings.items() if name.endswith("_degree")]
    assert sorted(degrees) == [1, 1, 2, 2, 3]
    assert "context_parallel_degree = 2" in ast.unparse(recipe)
    parts = ast.literal_eval(settings["pipeline_parallel_module_fqns_per_model_part"])
    modules = ["tok_embeddings", *(f"layers.{n}" for n in range(32)), "norm", "lm_head"]
    assert (len(parts), [name for part in parts for name in part]) == (6, modules)

    given = start(plan(f"{H100} --chips 24 --emit sbatch", job), HF_ASSETS="a", DATASET="b")
    written = Path(f"{after('--module', given)}.py").read_text()
    assert ast.dump(ast.parse(written)) == ast.dump(recipe)


@pytest.mark.parametrize(
    ("system", "precision", "dispatcher"),
    [("dgx-h200", "bf16", "DeepEP"), ("dgx-b200", "fp8", "HybridEP"), ("mi300x", "bf16", None)],
)
def test_the_torchtitan_recipe_has_the_dispatcher_that_was_timed(
    plan, system, precision, dispatcher
):
    job = JOB | {"framework": "torch-fsdp", "model": "qwen3-30b-a3b", "precision": precision}
    job |= {"layout": {"tp": 1, "cp": 2, "pp": 1, "ep": 8, "micro_batch": 1}}
    recipe = ast.parse(plan(f"--system {system} --chips 8 --emit torchtitan", job))
    given = {
        it.arg: ast.unparse(it.value) for it in ast.walk(recipe) if isinstance(it, ast.keyword)
    }
    assert given.get("dispatcher") == (
        dispatcher and f"token_dispatcher.{dispatcher}TokenDispatcher"
    )
    assert given.get("num_max_tokens_per_rank") == (dispatcher and "1024")
    assert ("pad_multiple" in given.get("kwargs", "")) == (precision == "fp8")


def test_the_vllm_script_has_the_jobs_serving_settings(plan, start):
    job = SERVE | {"model": "deepseek-v3-mtp", "chips": 16, "precision": "fp8", "concurrency": 64}
    job |= {"layout": {"tp": 16, "ep": 16}}
    job |= {"speculative": {"tokens": 2, "acceptance": 0.8}, "disaggregated": False}
    (found,) = plan("--system dgx-h200 --top 1 --json", job)["plans"]
    found["stages"][0] |= {"attention_dp": 16, "kv_precision": "bf16"}
    pools = {"dgx-h200": Pool("dgx-h200", load_catalog()["dgx-h200"], 16)}
    script = emit("vllm", load_job(job | {"simulate": True}), Plan(**found), pools)
    given = start(script, MODEL="weights", NODE_RANK="1", MASTER_ADDR="head")
    wanted = {
        "serve": "weights",
        "--tensor-parallel-size": "1",
        "--data-parallel-size": "16",
        "--max-num-seqs": "4",
        "--max-model-len": "auto",
        "--kv-cache-dtype": "auto",
        "--nnodes": "2",
        "--speculative-config": '{"method":"mtp","num_speculative_tokens":2}',
    }
    assert {flag: after(flag, given) for flag in wanted} == wanted
    assert {"--enable-expert-parallel", "--headless"} <= set(given)


def test_the_vllm_script_answers_other_machines_only_when_told_to(plan, start):
    script = plan(f"{H100} --emit vllm", SERVE)
    assert after("--host", start(script, MODEL="weights")) == "127.0.0.1"
    assert after("--host", start(script, MODEL="weights", VLLM_API_KEY="k")) == "127.0.0.1"
    assert after("--host", start(script, MODEL="weights", LISTEN="0.0.0.0")) == "0.0.0.0"


def test_the_vllm_script_says_what_it_takes_for_granted(plan):
    script = plan(f"{H100} --emit vllm", SERVE, precision="fp8", framework="sglang")
    assert "for another engine" in script and "16-bit weights" in script


def test_small_workers_of_a_split_plan_take_no_whole_node(plan):
    job = SERVE | {"chips": 10, "disaggregated": True, "layout": {"tp": 8}}
    script = plan(f"{H100} --emit sbatch", job)
    assert "--gpus-per-node=8" in script and "--exclusive" not in script


@pytest.mark.parametrize("target", ["megatron", "torchtitan"])
def test_tpus_get_no_script_for_pytorch(plan, target):
    with pytest.raises(InvalidInput, match="does not run on TPU"):
        plan(f"--system tpu-v5p --chips 8 --emit {target}")


def test_a_split_fleet_has_a_command_for_each_phase(plan, start):
    job = SERVE | {"request_rate": 5, "output_tokens": 16}
    plans = plan(f"{H100} --json", job)["plans"]
    rank = next(n for n, it in enumerate(plans, 1) if len(it["stages"]) == 2)
    script = plan(f"{H100} --emit vllm --plan {rank}", job)
    for role, kv_role in (("prefill", "kv_producer"), ("decode", "kv_consumer")):
        transfer = after("--kv-transfer-config", start(script, role, MODEL="weights"))
        assert json.loads(transfer)["kv_role"] == kv_role
