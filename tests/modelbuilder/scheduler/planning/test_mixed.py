import itertools
import pickle
import random

import numpy as np
import pytest

from myriad_hwsim.training import Ranks
from myriad_modelbuilder.scheduler.planning import Workload, evaluate, shortlist
from myriad_modelbuilder.scheduler.planning.mixed.shares import (
    GANG_CUTS,
    chip_shares,
    in_proportion,
    share_choices,
)
from myriad_modelbuilder.scheduler.planning.mixed.solver import Portion, divide
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans


@pytest.fixture(scope="module")
def pools(pool):
    return {"slow": pool("kunlun-64", 16, "slow"), "fast": pool("dgx-h100", 16, "fast")}


@pytest.fixture(scope="module")
def spec(train):
    return train(chips=32, global_batch=64, pools=["slow", "fast"])


@pytest.fixture(scope="module")
def plans(spec, pools):
    return rank_plans(spec, pools).plans


def test_the_faster_pool_takes_more_of_the_batch(plans):
    slow, fast = next(plan for plan in plans if plan.shares[0].batch).shares
    assert slow.batch + fast.batch == 64
    assert fast.batch > 1.5 * slow.batch


def test_the_faster_pool_takes_more_layers(plans):
    plan = next(plan for plan in plans if plan.shares[0].layers)
    slow, fast = plan.shares
    assert sum(slow.stage_layers) + sum(fast.stage_layers) == 32
    assert fast.layers > 1.5 * slow.layers
    assert slow.layout.dp == fast.layout.dp
    assert plan.layout.pp == slow.layout.pp + fast.layout.pp


def test_every_plan_fits_adds_up_and_uses_its_chips(plans):
    for plan in plans:
        assert plan.memory_bytes <= plan.memory_capacity_bytes
        assert plan.step_s == pytest.approx(plan.compute_s + plan.communication_s + plan.bubble_s)
        for share in plan.shares:
            layout = share.layout
            assert layout.tp * layout.cp * layout.pp * layout.dp == share.chips == 16


def test_efficiency_is_against_each_pools_own_best_plan(plans, train, pools):
    alone = [
        rank_plans(train(chips=16, global_batch=32, pool=name), pools).plans[0].tokens_per_s
        for name in pools
    ]
    assert [share.alone_batch for share in plans[0].shares] == [32, 32]
    assert plans[0].efficiency == pytest.approx(plans[0].tokens_per_s / sum(alone))
    # An even split runs at the pace of the slower pool.
    assert 2 * min(alone) / sum(alone) < 0.8 < plans[0].efficiency < 1.05


def test_a_thin_bridge_favours_the_pipeline(spec, pools, plans):
    best = rank_plans(spec, pools, between_pools_bytes_per_s=2e8, each=1).plans[0]
    assert best.shares[0].layers
    assert best.step_s > plans[0].step_s


def test_a_model_that_no_share_holds_alone_is_pipelined(train, pools):
    job = train(model="llama3-70b", chips=24, global_batch=16, pools=["slow", "fast"])
    plan = rank_plans(job, pools, each=1).plans[0]
    assert sum(share.layers for share in plan.shares) == 80
    assert plan.memory_bytes <= plan.memory_capacity_bytes
    assert plan.efficiency is None


def test_three_pools_with_pins_and_experts(train, pool, pools):
    three = {**pools, "amd": pool("mi300x", 64, "amd")}
    job = train(model="gpt-oss-20b", chips=24, pools=list(three), layout={"tp": 2})
    for plan in rank_plans(job, three, each=1).plans:
        assert [share.layout.tp for share in plan.shares] == [2, 2, 2]


def test_a_batch_of_one_can_only_be_pipelined(train, pools):
    plans = rank_plans(train(global_batch=1, pools=["slow", "fast"]), pools).plans
    assert plans
    assert all(plan.shares[0].layers for plan in plans)


def test_candidates_repeat_and_are_timed_on_real_chips(spec, pools):
    workload, both = Workload.of(spec), tuple(pools.values())
    found = shortlist(workload, both, 5e9, rivals=1)
    assert pickle.loads(pickle.dumps(found)) == shortlist(workload, both, 5e9, rivals=1)
    for candidate in found:
        evaluation = evaluate(workload, candidate, [Ranks(pool, np.arange(16)) for pool in both])
        assert evaluation.plan.step_s == pytest.approx(candidate.step_s)
        assert min(evaluation.uplink_bytes_per_s[name, 0] for name in pools) > 0


@pytest.mark.parametrize("seed", range(10))
def test_the_solver_divides_work_as_trying_everything_does(seed):
    rng = random.Random(seed)
    parts = [
        [
            Portion(n, n + rng.randrange(2), n * pace, rng.random(), rng.random())
            for n in range(1, 6)
        ]
        for pace in (rng.uniform(1, 3) for _ in range(3))
    ]

    def time_s(chosen):
        _, _, paces, tails, own = zip(*chosen, strict=True)
        return max(paces) + max(tails) + sum(own)

    possible = [
        chosen
        for chosen in itertools.product(*parts)
        if sum(it.least for it in chosen) <= 9 <= sum(it.most for it in chosen)
    ]
    found = tuple(part[index] for part, index in zip(parts, divide(9, parts), strict=True))
    assert found in possible
    assert time_s(found) == pytest.approx(min(map(time_s, possible)), abs=1e-3)
    assert divide(99, parts) is None


@pytest.mark.parametrize(
    ("chips", "sizes", "segment", "expected"),
    [
        (1024, (512, 512), None, [512, 512]),
        (256, (1024, 256), None, [208, 48]),
        (16, (1024, 8), None, [8, 8]),
        (2, (64, 64), None, [1, 1]),
        (24, (64, 64), 8, [16, 8]),
    ],
)
def test_chips_are_shared_in_proportion(pool, chips, sizes, segment, expected):
    both = [pool("kunlun-64", sizes[0]), pool("dgx-h100", sizes[1])]
    assert chip_shares(chips, both, segment) == expected


def test_shares_always_add_up_and_fit_with_at_most_one_partial_tray(pool):
    rng = random.Random(0)
    for _ in range(300):
        systems = rng.choices(["kunlun-64", "dgx-h100", "gb200-nvl72"], k=rng.choice([2, 3]))
        several = [pool(system, 8 * rng.randint(1, 20)) for system in systems]
        chips = rng.randint(24, max(24, sum(it.chips for it in several)))
        if chips > sum(it.chips for it in several):
            continue
        for choice in share_choices(chips, several, None, GANG_CUTS):
            shares = list(zip(choice, several, strict=True))
            assert sum(choice) == chips
            assert all(0 < n <= its.chips for n, its in shares)
            assert sum(n % its.system.chips_per_tray > 0 for n, its in shares) <= 1


def test_a_job_may_lean_either_way_as_far_as_the_other_pool_has_room(pool):
    both = [pool("kunlun-64", 640), pool("dgx-h100", 1920)]
    found = share_choices(1024, both, None, (1 / 2, 1 / 4))
    assert found == [(256, 768), (128, 896), (640, 384), (64, 960)]


def test_a_proportion_leaves_nobody_empty():
    assert in_proportion(10, [1, 3]) in ([3, 7], [2, 8])
    assert in_proportion(3, [1, 1, 1000]) == [1, 1, 1]
