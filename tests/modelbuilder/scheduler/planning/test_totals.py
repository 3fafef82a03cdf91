import random
from dataclasses import replace

import pytest

from myriad.errors import InvalidInput
from myriad.specs.cluster import PoolSpec
from myriad_hwsim.faults import closed_form
from myriad_modelbuilder.scheduler.planning import with_totals
from myriad_modelbuilder.scheduler.planning.ranking import rank_plans
from myriad_modelbuilder.scheduler.planning.totals import STALL_S, down_s


def best_plan(spec, pool):
    return rank_plans(spec, {pool.name: pool}, each=1).plans[0]


def test_totals_follow_from_length_power_and_price(train, pool):
    hardware, spec = pool(price_per_chip_hour=2.5, pue=1.3), train(steps=None, tokens="10B")
    plan = best_plan(spec, hardware)
    hours = spec.total_steps * plan.step_s / 3600 / plan.effective_time
    assert plan.days == pytest.approx(hours / 24)
    assert plan.cost == pytest.approx(hours * 16 * 2.5)
    assert plan.cost_per_million_tokens == pytest.approx(plan.cost / 10_000, rel=1e-4)
    assert plan.energy_kwh == pytest.approx(hours * 16 * hardware.system.watts_per_chip * 1.3e-3)


def test_an_unknown_price_is_unknown_and_a_zero_price_is_zero(train, pool):
    assert best_plan(train(), pool("kunlun-64")).cost is None
    assert best_plan(train(), pool("kunlun-64", price_per_chip_hour=0)).cost == 0


def test_serving_totals_count_every_replica_and_need_a_duration(serve, pool):
    hardware = pool(price_per_chip_hour=2)
    endless = best_plan(serve(replicas=4), hardware)
    assert endless.days is None
    assert endless.cost_per_million_tokens > 0
    timed = with_totals(endless, serve(replicas=4, duration="2h"), {hardware.name: hardware})
    assert timed.cost == pytest.approx(4 * 8 * 2 * 2)


@pytest.mark.parametrize("rate", [200, 4000])
def test_days_agree_with_runs_that_fail_at_random(train, pool, rate):
    hardware, spec = pool(), train(steps=100_000, checkpoint_interval="1h")
    plan = with_totals(best_plan(spec, hardware), spec, {hardware.name: hardware}, rate)
    rng, mttf_s, intervals = random.Random(0), closed_form.mttf_s(16, rate), 5000
    elapsed_s = 0.0
    for _ in range(intervals):
        needed_s = 3600 + STALL_S
        while (failure_s := rng.expovariate(1 / mttf_s)) < needed_s:
            elapsed_s, needed_s = elapsed_s + failure_s, down_s(16) + 3600 + STALL_S
        elapsed_s += needed_s
    assert plan.effective_time == pytest.approx(intervals * 3600 / elapsed_s, rel=0.015)


@pytest.mark.parametrize("interval", [None, "1s", "3000d"])
@pytest.mark.parametrize("steps", [1, 10**12])
def test_ranges_are_in_order_and_no_shorter_than_the_steps(train, pool, steps, interval):
    plan = best_plan(train(chips=4, steps=steps, checkpoint_interval=interval), pool())
    assert steps * plan.step_s / 86400 < plan.days
    assert plan.days_low < plan.days < plan.days_high
    assert plan.cost_low < plan.cost < plan.cost_high
    assert plan.chips == 4


def test_owned_hardware_costs_its_wear_and_its_electricity(train, pool):
    plan = best_plan(train(), pool(purchase_price_per_chip=35_040, price_per_kwh=0.2))
    assert plan.cost == pytest.approx(16 * plan.days * 24 * 1 + plan.energy_kwh * 0.2)
    assert plan.purchase_price == 16 * 35_040
    assert "4 years (assumed)" in plan.shares[0].price_source
    assert plan.shares[0].price_source.endswith("$0.200 a kWh")


def test_each_price_says_where_it_comes_from(train, pool):
    pools = (pool(), pool(price_per_chip_hour=2), pool("kunlun-64"))
    listed, own, none = (best_plan(train(chips=4), it).shares[0].price_source for it in pools)
    assert ("list prices" in listed, own, none) == (True, "Your own price", "")


def test_a_pool_is_either_rented_or_owned():
    pool = {"name": "a", "system": "dgx-h100", "chips": 8}
    assert PoolSpec(**pool, purchase_price_per_chip="$32.5k").purchase_price_per_chip == 32_500
    with pytest.raises(InvalidInput, match="not both"):
        PoolSpec(**pool, purchase_price_per_chip=9000, price_per_chip_hour=1)
    with pytest.raises(InvalidInput, match="Add purchase_price_per_chip"):
        PoolSpec(**pool, life_years=3)


def test_only_a_thin_margin_of_memory_is_flagged(train, pool):
    layout = {"tp": 8, "micro_batch": 1, "sharding": "none", "recompute": "full"}
    spec, roomy = train(chips=8, layout=layout), pool("mi300x")
    plan = best_plan(spec, roomy)
    assert not plan.warnings
    for _ in range(3):  # The runtime's reserve shrinks with the memory.
        chip = replace(roomy.system.chip, memory_bytes=1.01 * plan.memory_bytes)
        plan = best_plan(spec, replace(roomy, system=replace(roomy.system, chip=chip)))
    assert "Thin memory margin" in plan.warnings[0]
