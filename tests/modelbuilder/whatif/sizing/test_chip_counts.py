"""The search for chip counts, against trying every count."""

import random
from functools import cache

import pytest

from myriad.specs.loading import load_job
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans
from myriad_modelbuilder.whatif.sizing.chip_counts import Limits, size_job

JOB = {"kind": "train", "model": "llama3-8b", "global_batch": 48, "seq_len": 2048, "tokens": "20B"}
SPEC = load_job(JOB | {"chips": 1, "layout": {"cp": 1, "vp": 1, "micro_batch": 1}})
POOL = Pool("a", load_catalog()["dgx-h100"], 64, price_per_chip_hour=2)
COUNTS = (1, 2, 4, *range(8, 65, 8))
DAY_S = 86400


@cache
def ranking(chips, pool=POOL):
    return rank_plans(SPEC.model_copy(update={"chips": chips}), {"a": pool}, each=1)


def sized(pool=POOL, counts=(), **limits):
    found = size_job(
        SPEC, {"a": pool}, lambda spec, _: ranking(spec.chips, pool), Limits(**limits), counts
    )
    return found.plans[0] if found.plans else found.refusals["a"]


def every_plan():
    return [plan for chips in COUNTS for plan in ranking(chips).plans[:1]]


@pytest.mark.parametrize("seed", range(12))
def test_a_deadline_gets_the_fewest_chips_or_a_cheaper_round_count(seed):
    plans = every_plan()
    days = random.Random(seed).choice(plans).days * (1 + seed / 50 + 1e-9)
    fewest = next(plan for plan in plans if plan.days <= days)
    found = sized(deadline_s=days * DAY_S)
    assert found.days <= days
    assert found.chips == fewest.chips or (
        found.cost < fewest.cost and found.chips < 2 * fewest.chips
    )
    if found.safe_chips:
        assert found.safe_chips >= found.chips and found.safe_cost >= found.cost
        assert ranking(found.safe_chips).plans[0].days_high <= days
    else:
        assert plans[-1].days_high > days


@pytest.mark.parametrize("chips", [4, 8, 16, 32])
def test_a_budget_gets_a_plan_at_least_as_fast_as_a_round_count_that_it_covers(chips):
    covered = ranking(chips).plans[0]
    found = sized(budget=covered.cost)
    assert found.cost <= covered.cost
    assert found.days <= covered.days


def test_what_cannot_be_met_says_what_could():
    fastest = every_plan()[-1]
    assert "on 64 chips, and there are 64" in sized(deadline_s=fastest.days * DAY_S / 2).message
    assert "the cheapest plan costs $" in sized(budget=1).message
    assert "that is on time costs $" in sized(deadline_s=30 * DAY_S, budget=1).message
    assert "no price" in sized(Pool("a", load_catalog()["kunlun-64"], 64), budget=1e9).message
    assert sized(counts=[1], deadline_s=1e9).cause == "memory"


def test_only_given_counts_are_tried():
    assert sized(counts=[24, 56], deadline_s=1e9).chips == 24
    assert "leave out --chips" in sized(counts=[24], deadline_s=60).suggestion


def test_a_torus_is_given_a_slice_that_it_has():
    pool = Pool("a", load_catalog()["tpu-v6e"], 64)
    assert sized(pool, deadline_s=10 * DAY_S).chips in pool.system.fabric.slice_sizes
