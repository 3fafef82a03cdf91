import itertools
import random
from collections import Counter

import pytest

from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.collectives import Conditions, Op
from myriad_hwsim.ranks import Ranks, strided_groups
from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import set_of
from myriad_modelbuilder.scheduler.placement import greedy
from myriad_modelbuilder.scheduler.placement.domain_selection import solve_spanning
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, FreeChips, fits
from myriad_modelbuilder.scheduler.placement.greedy import best_fit, first_fit
from myriad_modelbuilder.scheduler.placement.packing import pack_in_order

CATALOG = load_catalog()


def random_case(rng):
    system = CATALOG[rng.choice(["dgx-h100", "kunlun-32", "gb200-nvl72", "atlas-950", "x-man-5"])]
    tray, domain = system.chips_per_tray, system.chips_per_domain
    chips = tray * rng.randint(1, min(3 * domain // tray, 40))
    pool = Pool("p", system, chips, chips_per_pod=domain * rng.randint(1, 2))
    free = 0
    for first in range(0, chips, tray):
        free |= rng.choice([2**tray - 1, 2**tray - 1, 0, rng.getrandbits(tray)]) << first
    segment = rng.choice([1, 1, 2, 3, 4, 6, 8, 12, 16])
    return pool, free, ChipRequest(segment * rng.randint(1, max(1, chips // segment // 2)), segment)


def is_legal(pool, chips, want):
    on_tray = Counter(map(pool.tray_of, chips)).values()
    return (
        len(set(chips)) == len(chips) == want.chips
        and sum(count < pool.system.chips_per_tray for count in on_tray) <= 1
        and all(count % want.segment == 0 for count in Counter(map(pool.domain_of, chips)).values())
    )


@pytest.mark.parametrize("seed", range(4))
def test_bits_and_arrays_choose_the_same_tray(seed, monkeypatch):
    rng, cases = random.Random(seed), []
    for _ in range(100):
        pool = Pool("p", CATALOG["dgx-h100"], 8 * rng.randint(1, 20), chips_per_pod=32)
        trays = (rng.choice([255, 0, 15, rng.getrandbits(8)]) << n for n in range(0, pool.chips, 8))
        cases.append((pool, sum(trays), ChipRequest(rng.randint(1, 8))))
    by_bits = [best_fit(*case) for case in cases]
    monkeypatch.setattr(greedy, "_FEW_PODS", 0)
    assert by_bits == [best_fit(*case) for case in cases]


def could_fit(pool, free, want):
    """Tries every count in every domain."""
    tray = pool.system.chips_per_tray
    on_tray = Counter(pool.tray_of(chip) for chip in range(pool.chips) if free >> chip & 1)

    def gives(domain, count):
        trays = sorted((n for t, n in on_tray.items() if pool.domain_of(t * tray) == domain))[::-1]
        needs = [tray] * (count // tray) + [count % tray] * (count % tray > 0)
        return len(needs) <= len(trays) and all(map(int.__ge__, trays, needs))

    counts = range(0, want.chips + 1, want.segment)
    choices = [[n for n in counts if gives(domain, n)] for domain in range(pool.domains)]
    return any(
        sum(split) == want.chips and sum(n % tray > 0 for n in split) <= 1
        for split in itertools.product(*choices)
    )


@pytest.mark.parametrize("seed", range(10))
def test_every_placer_succeeds_exactly_when_a_legal_placement_exists(seed):
    rng = random.Random(seed)
    for _ in range(60):
        pool, free, want = random_case(rng)
        possible = could_fit(pool, free, want)
        assert fits(pool, free, want) == possible
        packed = pack_in_order(pool, free, [want])
        by_solver = [c for c in range(pool.chips) if packed[0] >> c & 1] if packed else None
        for chips in (best_fit(pool, free, want), first_fit(pool, free, want), by_solver):
            assert bool(chips) == possible
            assert not chips or (is_legal(pool, chips, want) and not set_of(chips) & ~free)
        if possible and (chips := solve_spanning(FreeChips(pool, free), want, {}, [])):
            assert is_legal(pool, chips, want)
            assert not set_of(chips) & ~free


def test_segments_keep_to_consecutive_ranks():
    pool = Pool("p", CATALOG["gb200-nvl72"], 216)
    ranks = best_fit(pool, 2**216 - 1, ChipRequest(120, 6))
    assert all(len({pool.domain_of(c) for c in ranks[i : i + 6]}) == 1 for i in range(0, 120, 6))


def test_a_small_gang_takes_the_tightest_tray():
    pool = Pool("p", CATALOG["dgx-h100"], 24)
    assert best_fit(pool, 0x07_3F_FF, ChipRequest(3)) == [16, 17, 18]


def test_a_gang_stays_in_one_pod_when_one_can_hold_it():
    pool = Pool("p", CATALOG["dgx-h100"], 64, chips_per_pod=32)
    assert {pool.pod_of(chip) for chip in best_fit(pool, 0xFFFFFF00_FFFF0000, ChipRequest(24))} == {
        1
    }


def test_the_solver_avoids_a_pod_whose_uplink_is_busy():
    pool = Pool("p", CATALOG["kunlun-64"], 768)
    ranks = solve_spanning(FreeChips(pool, 2**768 - 1), ChipRequest(512), {0: 0.9}, range(512))
    assert {pool.pod_of(chip) for chip in ranks} == {1, 2}


@pytest.mark.parametrize("chips", [128, 1024, 6400])
def test_among_very_many_pods_a_gang_takes_the_fewest_and_avoids_busy_uplinks(chips):
    rng, pool = random.Random(chips), Pool("p", CATALOG["kunlun-32"], 300 * 64, chips_per_pod=64)
    loads = {pod: rng.uniform(0.3, 1) for pod in range(180)}
    free, want = pool.installed, ChipRequest(chips, 32)
    for pod in rng.sample(range(300), 20):
        free ^= 1 << pod * 64
    ranks = solve_spanning(FreeChips(pool, free), want, loads, best_fit(pool, free, want))
    assert is_legal(pool, ranks, want) and not set_of(ranks) & ~free
    pods = set(map(pool.pod_of, ranks))
    assert len(pods) == chips // 64 and pods.isdisjoint(loads)


def test_ranks_that_are_given_a_share_of_the_uplinks_time_as_new_ones_do():
    pool = Pool("p", CATALOG["dgx-h100"], 256, chips_per_pod=64, oversubscription=4)
    alone, new = Ranks(pool, range(256)), Ranks(pool, range(256), Conditions(0.25))

    def time_s(ranks):
        return strided_groups(ranks, 8, 32).communicator.time_s(Op.ALL_REDUCE, 1e9)

    alone_s = time_s(alone)
    assert time_s(alone.with_uplink_share(0.25)) == time_s(new) > alone_s == time_s(alone)
