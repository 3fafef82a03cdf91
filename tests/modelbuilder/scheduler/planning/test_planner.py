import pickle
import subprocess
import sys

import numpy as np
import pytest

from myriad.errors import InvalidInput
from myriad_hwsim.collectives import Conditions
from myriad_hwsim.training import Ranks
from myriad_modelbuilder.scheduler.planning import (
    Workload,
    evaluate,
    resolve_model,
    shortlist,
)
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans


def best_plan(spec, pool):
    return rank_plans(spec, {pool.name: pool}, each=1).plans[0]


def test_importing_planning_loads_no_solver():
    check = "import sys, myriad_modelbuilder.scheduler.planning; sys.exit('ortools' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_built_in_model_is_embedded(train):
    spec = resolve_model(train())
    assert spec.model.config["num_hidden_layers"] == 32
    assert resolve_model(spec) is spec
    assert Workload.of(spec) == Workload.of(train())


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": "lama3-8b"}, "model: unknown model 'lama3-8b'. Did you mean 'llama3-8b'"),
        ({"model": {"name": "odd", "config": {"model_type": "llama"}}}, "model: "),
        ({"framework": "megatron-cor"}, "framework: .* Did you mean 'megatron-core'"),
        ({"framework": "vllm"}, "framework: unknown training framework"),
    ],
)
def test_a_wrong_field_is_named(train, fields, message):
    with pytest.raises(InvalidInput, match=f"^{message}"):
        resolve_model(train(**fields))


def test_a_serving_job_names_an_engine(serve):
    assert resolve_model(serve(framework="TensorRT-LLM")).model.config
    with pytest.raises(InvalidInput, match="unknown serving engine"):
        resolve_model(serve(framework="megatron-core"))


def test_jobs_that_differ_only_in_name_owner_or_length_are_one_workload(train):
    same = {Workload.of(train()), Workload.of(train(name="b", tenant="t", priority=3, steps=7))}
    assert len(same) == 1
    for change in (
        {"chips": 8},
        {"layout": {"tp": 2}},
        {"segment": 8},
        {"kind": "finetune", "simulate": True},
    ):
        assert Workload.of(train(**change)) not in same


def test_a_shortlist_is_ordered_varied_repeatable_and_picklable(train, pool):
    workload, pools = Workload.of(train(chips=64)), (pool("kunlun-64"),)
    found = shortlist(workload, pools, 5e9)

    assert 2 <= len(found) <= 6
    assert [it.step_s for it in found] == sorted(it.step_s for it in found)
    assert len({(it.design.tp, it.design.cp, it.design.pp) for it in found}) == len(found)
    assert min(it.group_size for it in found) <= pools[0].system.chips_per_tray
    assert all(64 % it.group_size == 0 and it.shares == (("kunlun-64", 64),) for it in found)
    assert pickle.loads(pickle.dumps(found)) == shortlist(
        *pickle.loads(pickle.dumps((workload, pools))), 5e9
    )


def test_with_one_split_left_its_other_settings_are_the_runner_up(train, pool):
    pinned = {"tp": 4, "pp": 1, "dp": 4, "cp": 1}
    assert len(shortlist(Workload.of(train(layout=pinned)), (pool(),), 5e9)) > 1


@pytest.mark.parametrize(
    "pins",
    [{"tp": 4}, {"pp": 2, "vp": 4}, {"dp": 2, "cp": 2}, {"micro_batch": 5, "recompute": "full"}],
)
def test_pinned_fields_are_kept_and_the_rest_are_set(train, pool, pins):
    layout = best_plan(train(layout=pins), pool()).layout.model_dump()
    assert pins.items() <= layout.items()
    assert None not in layout.values()


@pytest.mark.parametrize(("chips", "batch"), [(296, 512), (1016, 1024), (1280, 256)])
def test_awkward_counts_use_every_chip_and_stay_efficient(train, pool, chips, batch):
    hardware = pool(chips=2048)
    plan = best_plan(train(model="llama3-70b", chips=chips, global_batch=batch), hardware)
    tidy = best_plan(train(model="llama3-70b", chips=256, global_batch=512), hardware)
    layout = plan.layout
    assert layout.tp * layout.cp * layout.pp * layout.dp == chips
    assert sum(plan.shares[0].stage_layers) == 80
    assert plan.mfu > 0.6 * tidy.mfu


def test_a_plan_adds_up_and_matches_its_candidate(train, pool):
    workload, hardware = Workload.of(train(chips=32)), pool(chips_per_pod=16, oversubscription=4)
    candidate = shortlist(workload, (hardware,), 5e9)[0]
    placement = [Ranks(hardware, np.arange(32))]

    evaluation = evaluate(workload, candidate, placement)

    plan = evaluation.plan
    assert plan.step_s == pytest.approx(candidate.step_s)
    assert plan.step_s == pytest.approx(plan.compute_s + plan.communication_s + plan.bubble_s)
    assert plan.step_s_low < plan.step_s < plan.step_s_high
    assert plan.memory_bytes <= plan.memory_capacity_bytes
    assert (plan.domains, plan.pods) == (4, 2)
    assert evaluation.uplink_bytes_per_s.keys() == {("dgx-h100", 0), ("dgx-h100", 1)}
    crowded = [Ranks(hardware, np.arange(32), Conditions(uplink_share=0.1))]
    assert evaluate(workload, candidate, crowded).plan.step_s > plan.step_s


def test_a_scattered_tensor_group_is_slower(train, pool):
    workload, hardware = Workload.of(train(layout={"tp": 8})), pool("kunlun-64")
    candidate = shortlist(workload, (hardware,), 5e9)[0]
    trays = np.concatenate([64 * domain + np.arange(4) for domain in range(4)])
    assert (
        evaluate(workload, candidate, [Ranks(hardware, trays)]).plan.step_s
        > 1.05 * candidate.step_s
    )


def test_ideal_groups_skip_the_end_of_a_domain_that_they_do_not_divide(pool):
    racks = pool("gb200-nvl72", 216)
    domains = racks.domain_of(IdealChips(racks, 144).chips(16)).reshape(-1, 16)
    assert (domains == domains[:, :1]).all()


def test_a_group_size_is_one_that_the_pool_and_the_segment_allow(pool):
    assert IdealChips(pool("gb200-nvl72", 144), 144).group_size(16) == 8
    assert IdealChips(pool("gb200-nvl72", 288), 192, segment=48).group_size(8, 32) == 8
    assert IdealChips(pool(), 32).group_size(16) == 8


def test_lora_fits_where_full_fine_tuning_does_not(train, pool):
    fields = {"kind": "finetune", "simulate": True, "model": "llama3-70b", "chips": 8}
    assert best_plan(train(**fields), pool()).step_s > 0
    assert "lora" in shortlist(Workload.of(train(**fields, method="full")), (pool(),), 0).suggestion


def test_a_replica_asks_for_one_domain_and_can_also_run_on_lone_trays(serve, pool):
    found = shortlist(Workload.of(serve(chips=16)), (pool("kunlun-64"),), 5e9)
    assert found[0].group_size == 16
    assert found[-1].group_size == 4


def test_serving_layouts_are_compared_under_one_interactive_load(serve, pool):
    plans = rank_plans(serve(), {"dgx-h100": pool()}).plans
    assert len(plans) > 1
    assert len({plan.concurrency for plan in plans}) == 1
    assert plans[0].concurrency > 1
    assert min(plan.tpot_ms for plan in plans) <= 50
    assert plans[0].step_s == pytest.approx(plans[0].tpot_ms / 1e3)
    assert None not in plans[0].layout.model_dump().values()


def test_a_given_concurrency_is_served(serve, pool):
    assert best_plan(serve(concurrency=7), pool()).concurrency == 7
