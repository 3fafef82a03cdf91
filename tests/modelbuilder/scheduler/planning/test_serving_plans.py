import pytest

from myriad.errors import InvalidInput
from myriad.resources import Plan
from myriad.specs.loading import load_job
from myriad.v1 import plan_pb2
from myriad.wire.messages import from_message, to_message
from myriad_hwsim import Pool, load_catalog
from myriad_hwsim.models import builtin_config
from myriad_modelbuilder.scheduler.planning import resolve_model
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans
from myriad_modelbuilder.whatif.serving.fleet import simulate
from myriad_modelbuilder.whatif.serving.traffic import Requests
from myriad_modelbuilder.whatif.sizing.fleet_plans import given_fleet
from myriad_modelbuilder.whatif.sizing.fleets import rank_fleets

POOLS = {"a": Pool("a", load_catalog()["dgx-h100"], 256)}
BLOCKS = {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
QUANTISED = {"name": "qwen", "config": builtin_config("qwen3-235b-a22b") | BLOCKS}


def job(model="llama3-70b", chips=8, **fields):
    given = {"kind": "serve", "simulate": True, "model": model, "chips": chips}
    return resolve_model(load_job(given | fields))


def plans(*arguments, **fields):
    return rank_plans(job(*arguments, **fields), POOLS, each=100).plans


def refusal(*arguments, **fields):
    return rank_plans(job(*arguments, **fields), POOLS).refusals["a"]


def test_a_quantised_checkpoint_is_planned_as_stored_and_its_blocks_stay_whole():
    found = plans(QUANTISED)
    assert {plan.stages[0].precision for plan in found} == {"fp8"}
    splits = {(plan.layout.tp, plan.layout.ep) for plan in found}
    assert (8, 8) in splits
    assert (8, 1) not in splits
    assert "blocks of 128" in refusal(QUANTISED, layout={"tp": 8, "ep": 1}).message


@pytest.mark.parametrize(
    ("engine", "has_groups"), [(None, False), ("vllm", False), ("sglang", True)]
)
def test_experts_are_grouped_only_as_the_engine_can(engine, has_groups):
    layouts = [plan.layout for plan in plans(QUANTISED, framework=engine)]
    assert any(1 < layout.ep < layout.tp for layout in layouts) is has_groups


def test_a_request_past_the_context_is_refused():
    job(QUANTISED, input_tokens=40_000, output_tokens=960)
    with pytest.raises(InvalidInput, match="add up to 40,961, but the context of qwen is 40,960"):
        job(QUANTISED, input_tokens=40_000, output_tokens=961)


def test_gpt_oss_on_one_h100_is_refused_at_full_length_and_flagged_below_it():
    fields = {"precision": "fp4", "framework": "vllm"}
    refused = refusal("gpt-oss-120b", 1, input_tokens=130_816, **fields)
    assert (refused.cause, refused.suggestion) == ("memory", "Ask for 2 chips.")
    assert "Thin memory margin" in plans("gpt-oss-120b", 1, **fields)[0].warnings[0]
    assert not plans("gpt-oss-120b", 2, **fields)[0].warnings


def test_attention_groups_are_chosen_or_pinned():
    assert {plan.stages[0].attention_dp for plan in plans(QUANTISED, layout={"tp": 8})} == {1, 8}
    assert {plan.stages[0].attention_dp for plan in plans(QUANTISED, attention_dp=2)} == {2}
    refused = refusal(attention_dp=2)
    assert "no experts" in refused.message
    assert "attention_dp" in refused.suggestion


@pytest.mark.parametrize(
    "setting",
    [
        {"kv_precision": "fp8"},
        {"prefix_reuse": "80%"},
        {"speculative": {"tokens": 2, "acceptance": 0.8}},
    ],
)
def test_each_setting_speeds_up_the_plan_and_the_simulated_requests(setting):
    def times(**fields):
        spec = job(chips=4, concurrency=16, input_tokens=8000, output_tokens=500, **fields)
        plan = rank_plans(spec, POOLS).plans[0]
        burst = Requests.steady(1000, 16, 8000, 500)
        outcome = simulate(given_fleet(spec, plan, POOLS), burst, spec.target)
        return 16 * 500 / plan.tokens_per_s, outcome.end_s.max()

    (planned_s, simulated_s), (plain_s, _) = times(**setting), times()
    assert planned_s < 0.97 * plain_s
    assert simulated_s == pytest.approx(planned_s, rel=0.1)


@pytest.mark.parametrize("fields", [{}, {"concurrency": 40}, {"model": QUANTISED, "chips": 40}])
def test_a_disaggregated_plan_divides_all_its_chips(fields):
    spec = job(**{"chips": 24, "disaggregated": True} | fields)
    found = rank_plans(spec, POOLS).plans
    for plan in found:
        assert [stage.role for stage in plan.stages] == ["prefill", "decode"]
        assert sum(stage.replicas * stage.chips for stage in plan.stages) == spec.chips
        assert plan.tpot_ms < 52
        assert plan.memory_bytes <= plan.memory_capacity_bytes
        assert from_message(Plan, to_message(plan_pb2.Plan, plan)) == plan
    fleet = given_fleet(spec, found[0], POOLS)
    assert (fleet.chips, len(fleet.stages)) == (spec.chips, 2)


def test_longer_prompts_get_more_of_the_chips():
    def prefill_chips(input_tokens):
        stage = plans(chips=64, disaggregated=True, input_tokens=input_tokens)[0].stages[0]
        return stage.replicas * stage.chips

    assert prefill_chips(200) < 32 < prefill_chips(20_000)


def test_a_replica_too_small_to_divide_is_refused_with_a_size_that_works():
    refused = refusal(chips=2, disaggregated=True)
    assert refused.cause == "memory"
    assert refused.suggestion == "Ask for 4 chips, or leave out disaggregated."
    assert "add up to 1 chip" in refusal("llama3-8b", 1, disaggregated=True).message


@pytest.mark.parametrize(("disaggregated", "stages"), [(True, 2), (False, 1)])
def test_a_rate_is_planned_only_in_the_way_asked_for(disaggregated, stages):
    spec = job("llama3-8b", 1, request_rate=2, output_tokens=16, disaggregated=disaggregated)
    choices = rank_fleets(spec, POOLS, 5e9, any_size=False).choices
    assert {len(choice.plan.stages) for choice in choices} == {stages}


@pytest.mark.parametrize("engine", [None, "vllm"])
def test_no_worker_speculates_in_a_pipeline_that_its_engine_would_refuse(engine):
    found = plans(chips=48, disaggregated=True, framework=engine, speculative={"acceptance": 0.8})
    assert {stage.layout.pp for plan in found for stage in plan.stages} == {1}
