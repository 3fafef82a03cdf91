from functools import cache

import pytest

from myriad.specs.jobs import SimulatedServeSpec
from myriad_hwsim import Pool, load_catalog
from myriad_modelbuilder.scheduler.planning.workload import Workload
from myriad_modelbuilder.whatif.serving.fleet import simulate
from myriad_modelbuilder.whatif.serving.replays import smallest_fixed_fleet
from myriad_modelbuilder.whatif.serving.traffic import Requests
from myriad_modelbuilder.whatif.sizing.fleets import rank_fleets
from myriad_modelbuilder.whatif.sizing.replica_counts import cheapest_stages
from myriad_modelbuilder.whatif.sizing.replica_designs import designs_on

CATALOG = load_catalog()
POOLS = {
    "gpu": Pool("gpu", CATALOG["dgx-h100"], 256, price_per_chip_hour=2.5),
    "lpu": Pool("lpu", CATALOG["groq-lpx"], 512, price_per_chip_hour=0.1),
    "unpriced": Pool("unpriced", CATALOG["kunlun-64"], 64),
}
JOBS = {
    "quick tokens": {"precision": "fp8", "input_tokens": 2048, "target": {"ttft": 2, "tpot": 0.01}},
    "quick start": {"pool": "gpu", "target": {"ttft": 0.4, "share": 0.99}},
    "patient": {"pool": "gpu", "output_tokens": 64, "request_rate": 30},
    "experts": {"pool": "gpu", "model": "qwen3-30b-a3b", "target": {"ttft": 1, "tpot": 0.02}},
}


def job(**fields):
    return SimulatedServeSpec(**{"model": "llama3-70b", "chips": 1, "request_rate": 20} | fields)


def rank(pools=("gpu", "lpu"), link_bytes_per_s=5e9, spec=None, **fields):
    any_size, allowed = "chips" not in fields, {name: POOLS[name] for name in pools}
    return rank_fleets(spec or job(**fields), allowed, link_bytes_per_s, any_size=any_size)


@cache
def choices(name):
    return rank(**JOBS[name]).choices


def steady(spec, requests=3000):
    """Another seed and a longer run than the planner's own trials."""
    return Requests.steady(spec.request_rate, requests, spec.input_tokens, spec.output_tokens, 7)


@pytest.mark.parametrize("name", JOBS)
def test_a_replay_at_the_rate_agrees_with_every_plan(name):
    spec = job(**JOBS[name])
    assert {len(plan.stages) for plan, _ in choices(name)} == {1, 2}
    for plan, fleet in choices(name):
        outcome = simulate(fleet, steady(spec), spec.target)
        assert outcome.meets_target, plan.stages
        assert outcome.tpot_s.mean() * 1e3 == pytest.approx(plan.tpot_ms, rel=0.3)
        assert outcome.cost / outcome.elapsed_s * 3600 == pytest.approx(plan.cost_per_hour)
        assert plan.step_s == pytest.approx(plan.compute_s + plan.communication_s + plan.bubble_s)
        assert plan.memory_bytes <= plan.memory_capacity_bytes


@pytest.mark.parametrize("name", ["quick start", "patient"])
def test_a_plan_wastes_no_more_than_its_headroom_and_a_replica(name):
    spec = job(**JOBS[name])
    (stage,) = next(fleet.stages for _, fleet in choices(name) if len(fleet.stages) == 1)
    least = smallest_fixed_fleet(stage.design, steady(spec), spec.target, stage.replicas)
    assert stage.replicas <= 1.1 * len(least.lifetimes) + 1


def test_the_search_finds_what_sizing_every_design_does():
    spec = job(model="llama3-8b", request_rate=40, target={"ttft": 0.5, "tpot": 0.012})
    designs = designs_on(POOLS["gpu"], Workload.of(spec), any_size=True)

    def fewest_chips(among):
        return [it.chips for it in cheapest_stages(among, "both", 40, lambda _: spec.target)]

    each = [chips for it in designs if it.layout.chips <= 4 for chips in fewest_chips([it])]
    assert fewest_chips(designs) == [min(each)]


def test_gpus_read_prompts_and_lpus_decode_where_tokens_must_be_quick():
    plans = [plan for plan, _ in choices("quick tokens")]
    assert [(it.role, it.pool) for it in plans[0].stages] == [("prefill", "gpu"), ("decode", "lpu")]
    assert [it.cost_per_hour for it in plans] == sorted(it.cost_per_hour for it in plans)
    # 80 layers × 8 KV heads × 256 bytes a token, from each of the prefill replica's chips.
    sent_ms = 2048 * 80 * 8 * 256 / (plans[0].stages[0].chips * 5e9) * 1e3
    assert (plans[0].kv_transfer_ms, plans[0].basis) == (pytest.approx(sent_ms), "datasheet")


def test_pools_pins_a_split_which_a_slow_link_rules_out():
    spec = job(**JOBS["quick tokens"], pools=["lpu", "gpu"])
    assert {plan.pools for plan, _ in rank(spec=spec).choices} == {("gpu", "lpu"), ("lpu", "gpu")}
    assert list(rank(spec=spec, link_bytes_per_s=1e6).refusals) == ["lpu+gpu"]


def test_given_chips_layout_and_concurrency_are_kept_and_autoscaling_rules_out_splits():
    pins = {"chips": 8, "layout": {"pp": 2}, "concurrency": 40, "autoscale": {"max_replicas": 9}}
    ((plan, _),) = rank(["gpu"], **pins).choices
    (stage,) = plan.stages
    assert (stage.chips, stage.layout.tp, stage.layout.pp, stage.concurrency) == (8, 4, 2, 40)


def test_plans_without_a_price_come_last():
    plans = [plan for plan, _ in rank(["unpriced", "gpu"], chips=4, output_tokens=1).choices]
    assert [plan.cost_per_hour is None for plan in plans] == [False, False, True, True]


@pytest.mark.parametrize(
    ("fields", "cause", "words"),
    [
        ({"target": {"tpot": "1ms"}}, "layout", "even for a lone request"),
        ({"request_rate": 1e5}, "capacity", "within the 256 chips"),
        ({"chips": 1}, "memory", "Ask for 2 chips"),
        ({"requires": "rocm"}, "software", "requires rocm"),
    ],
)
def test_a_refusal_names_its_cause(fields, cause, words):
    found, refusals = rank(["gpu"], **fields)
    assert (found, refusals["gpu"].cause) == ([], cause)
    assert words in str(refusals["gpu"])
