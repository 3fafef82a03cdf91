import itertools
import random
from dataclasses import replace

import pytest

from myriad.specs.jobs import Layout as Pins
from myriad_hwsim.catalog.system import Observed
from myriad_hwsim.models import builtin_shape
from myriad_hwsim.training import TrainingRun, estimate_step, memory_per_chip
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.search import LayoutSearch
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace, split_of


def exhaustive(space, chips):
    """Every layout that fits, with its time, fastest first."""
    run, system = space.run, chips.pool.system
    timed = [
        (estimate_step(run, layout, chips.training_ranks(run.shape, layout)).step_s, layout)
        for layout in space.layouts()
        if memory_per_chip(run, layout, system).fits
    ]
    return sorted(timed, key=lambda pair: pair[0])


def random_case(seed, pool):
    rng = random.Random(seed)
    model = rng.choice(["llama3-8b", "llama3.2-1b", "gpt-18b", "gpt-oss-20b", "mixtral-8x7b"])
    system = rng.choice(["dgx-h100", "kunlun-32", "dgx-a100-40g", "mi300x", "gb200-nvl72"])
    run = TrainingRun(
        builtin_shape(model),
        seq_len=rng.choice([1000, 2048, 8192]),
        global_batch=rng.choice([3, 7, 8, 12]),
        method=rng.choice(["pretrain", "pretrain", "lora"]),
        framework=rng.choice([None, None, "megatron-lm", "torch-fsdp"]),
    )
    pins = rng.choice([{}, {}, {"vp": 2}, {"recompute": "full"}, {"sharding": "zero1"}])
    count = rng.choice([6, 8, 12, 16, 24])
    hardware = pool(system, 144)
    return LayoutSpace(run, hardware.system, count, Pins(**pins)), IdealChips(hardware, count)


@pytest.mark.parametrize("seed", range(16))
def test_finds_what_exhaustive_search_finds_in_the_same_order(seed, pool):
    space, chips = random_case(seed, pool)
    expected = [step_s for step_s, _ in exhaustive(space, chips)[:25]]
    found = [timed.step_s for timed in LayoutSearch(space, chips).fastest(25)]
    assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("seed", range(16, 22))
def test_stays_exact_where_real_jobs_have_beaten_the_estimates(seed, pool):
    space, chips = random_case(seed, pool)
    system = replace(space.system, observed=Observed(0.9, 0.5, 0.3, 1.2))
    space, chips = (
        replace(space, system=system),
        IdealChips(replace(chips.pool, system=system), chips.count),
    )
    expected = [step_s for step_s, _ in exhaustive(space, chips)[:5]]
    assert [timed.step_s for timed in LayoutSearch(space, chips).fastest(5)] == expected


def test_the_random_cases_mostly_have_something_to_find(pool):
    cases = (random_case(seed, pool) for seed in range(16))
    assert sum(LayoutSearch(*case).next_fastest() is not None for case in cases) >= 10


def test_varied_layouts_are_the_best_of_each_split_and_of_smaller_group_sizes(pool):
    run = TrainingRun(builtin_shape("llama3-70b"), 8192, 4)
    chips = IdealChips(pool("kunlun-64", 64), 32)
    space = LayoutSpace(run, chips.pool.system, 32, Pins(micro_batch=1))
    everything = exhaustive(space, chips)
    best_of_split = {}
    for step_s, layout in everything:
        best_of_split.setdefault(split_of(layout), step_s)
    on_trays = [
        step_s for step_s, layout in everything if chips.suits_lone_trays(run.shape, layout)
    ]

    found = LayoutSearch(space, chips).varied(2)

    assert [timed.step_s for timed in found[:2]] == list(best_of_split.values())[:2]
    assert not chips.suits_lone_trays(run.shape, found[0].layout)
    assert on_trays[0] in [timed.step_s for timed in found]


def test_times_few_of_a_large_space(pool):
    run = TrainingRun(builtin_shape("gpt3-175b"), 2048, 1536)
    space = LayoutSpace(run, pool("dgx-a100-80g").system, 512, Pins())
    search = LayoutSearch(space, IdealChips(pool("dgx-a100-80g", 512), 512))
    assert search.next_fastest() is not None
    assert len(list(itertools.islice(space.layouts(), 20 * search.layouts_timed))) == (
        20 * search.layouts_timed
    )


def test_a_sequence_that_tp_does_not_divide_turns_sequence_parallelism_off(pool):
    run = TrainingRun(builtin_shape("llama3-8b"), 1001, 8)
    splits = list(LayoutSpace(run, pool().system, 8, Pins(tp=8)).splits())
    assert [(split.tp, split.sequence_parallel) for split in splits] == [(8, False)]
