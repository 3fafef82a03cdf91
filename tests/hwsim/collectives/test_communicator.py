import math

import numpy as np
import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import BridgedCommunicator, Communicator, Conditions, Op, Pool, load_catalog
from myriad_hwsim.collectives import uplink_shares

CATALOG = load_catalog()
GIB = 2**30
HUGE = 2**40  # So large that latency vanishes.


def pool_of(name, chips, **options):
    return Pool(name, CATALOG[name], chips, **options)


def whole(name, chips, **conditions):
    return Communicator(pool_of(name, chips), range(chips), Conditions(**conditions))


@pytest.mark.parametrize(
    ("name", "chips", "op", "size", "algorithm", "link"),
    [
        ("dgx-a100-80g", 8, Op.ALL_REDUCE, GIB, "ring", "switch link"),
        ("dgx-h100", 8, Op.ALL_REDUCE, GIB, "in-switch", "switch link"),
        ("dgx-h100", 16, Op.ALL_REDUCE, GIB, "in-switch + tree", "switch link"),
        ("dgx-h100", 1024, Op.ALL_REDUCE, 2**16, "tree", "NIC"),
        ("dgx-h100", 1024, Op.ALL_GATHER, 2**20, "hierarchical", "NIC"),
        ("dgx-h100", 64, Op.ALL_GATHER, 8 * GIB, "ring", "NIC"),
        ("dgx-h100", 64, Op.ALL_TO_ALL, GIB, "direct", "NIC"),
        ("tpu-v7", 64, Op.ALL_REDUCE, GIB, "per-dimension", "torus link"),
        ("atlas-950", 64, Op.ALL_GATHER, GIB, "per-dimension", "mesh link"),
    ],
)
def test_it_says_what_it_chose_and_what_limits_it(name, chips, op, size, algorithm, link):
    time = whole(name, chips).time(op, size)
    assert (time.algorithm, time.limiting_link) == (algorithm, link)


def test_one_member_costs_nothing():
    communicator = Communicator(pool_of("dgx-h100", 8), [[0], [1]])
    assert [communicator.time_s(op, GIB) for op in Op] == [0] * len(Op)
    assert communicator.uplink_bytes(Op.ALL_REDUCE, GIB) == {}


def test_part_of_a_full_mesh_has_only_its_own_links():
    pool = pool_of("mi300x", 8)
    half, full = (Communicator(pool, range(n)).time_s(Op.BROADCAST, HUGE) for n in (4, 8))
    assert half / full == pytest.approx(7 / 3, rel=0.03)


def test_a_group_leaves_a_domain_through_its_own_nics_only():
    pool, ranks = pool_of("dgx-h100", 64), np.arange(64)
    rails = Communicator(pool, ranks.reshape(-1, 8).T).time_s(Op.BROADCAST, HUGE)
    pairs_of_rails = Communicator(pool, ranks.reshape(-1, 4).T).time_s(Op.BROADCAST, HUGE)
    assert rails / pairs_of_rails == pytest.approx(2, rel=0.01)


def test_a_pipeline_sends_in_full_duplex_but_two_sends_share_a_nic():
    pool = pool_of("dgx-h100", 24)
    one, chain, fork = (
        Communicator(pool, pairs).time_s(Op.SEND, HUGE)
        for pairs in ([[0, 8]], [[0, 8], [8, 16]], [[0, 8], [0, 16]])
    )
    assert chain == one
    assert fork / one == pytest.approx(2, rel=0.01)


def test_groups_share_an_oversubscribed_uplink():
    groups = np.arange(32).reshape(-1, 8).T
    times = [
        Communicator(pool_of("dgx-h100", 32, chips_per_pod=16, oversubscription=ratio), groups)
        for ratio in (1, 2, 8)
    ]
    free, enough, thin = (communicator.time(Op.ALL_GATHER, HUGE) for communicator in times)
    assert free == enough  # Only half of the rings' hops leave a pod.
    assert (thin.limiting_link, thin.time_s / free.time_s) == ("pod uplink", pytest.approx(4, 0.01))
    assert times[0].uplink_bytes(Op.ALL_GATHER, HUGE) == {0: 6 * HUGE, 1: 6 * HUGE}
    assert times[0].uplink_bytes(Op.ALL_TO_ALL, 4) == {0: 32, 1: 32}


def test_jobs_on_one_uplink_slow_each_other():
    pool = pool_of("dgx-h100", 32, chips_per_pod=16, oversubscription=4)
    chips = [*range(8), *range(16, 24)]
    alone = Communicator(pool, chips)
    alone_s = alone.time_s(Op.ALL_TO_ALL, HUGE)
    load = {pod: size / alone_s for pod, size in alone.uplink_bytes(Op.ALL_TO_ALL, HUGE).items()}
    share = uplink_shares({"a": load, "b": load}, pool.uplink_bytes_per_s)["a"]
    shared_s = Communicator(pool, chips, Conditions(share)).time_s(Op.ALL_TO_ALL, HUGE)
    assert shared_s / alone_s == pytest.approx(2, rel=0.01)


def test_uplink_shares_are_max_min_fair():
    loads = {"light": {0: 10}, "heavy": {0: 90, 1: 5}, "flood": {0: 500}, "apart": {2: 70}, "": {}}
    assert uplink_shares(loads, [100] * 3) == pytest.approx(
        {"light": 1 / 3, "heavy": 0.45, "flood": 0.45, "apart": 1, "": 1}
    )


@pytest.mark.parametrize(
    ("broken", "lost"),
    [("broken_ports", 0.03), ("broken_switches", 0.08), ("broken_switch_trays", 0.17)],
)
def test_helios_loses_what_amd_says_it_does(broken, lost):
    healthy_s = whole("helios", 72).time_s(Op.ALL_GATHER, HUGE)
    damaged_s = whole("helios", 72, **{broken: frozenset({(0, 1)})}).time_s(Op.ALL_GATHER, HUGE)
    assert 1 - healthy_s / damaged_s == pytest.approx(lost, abs=0.005)


def test_damage_elsewhere_costs_nothing():
    pool, damage = pool_of("mi300x", 16), Conditions(broken_links=frozenset({(4, 5), (8, 9)}))
    assert Communicator(pool, range(4), damage).time(Op.ALL_REDUCE, GIB) == Communicator(
        pool, range(4)
    ).time(Op.ALL_REDUCE, GIB)


def test_one_break_halves_a_ring_and_two_cut_it():
    healthy, opened, cut = (
        whole("helios-ring", 72, broken_links=frozenset(links)).time(Op.ALL_GATHER, HUGE)
        for links in ([], [(71, 0)], [(71, 0), (5, 6)])
    )
    assert opened.time_s / healthy.time_s == pytest.approx(2, rel=0.01)
    assert (cut.time_s, cut.limiting_link) == (math.inf, "no route")


@pytest.mark.parametrize(
    ("name", "groups", "conditions", "message"),
    [
        ("dgx-h100", [0, 8], {}, "numbered 0 to 7"),
        ("dgx-h100", [1, 1], {}, "twice"),
        ("dgx-h100", [], {}, "chip numbers"),
        ("dgx-h100", [[0, 1], [2]], {}, "one length"),
        ("dgx-h100", [0, 1], {"uplink_share": 0}, "above 0"),
        ("dgx-h100", [0, 1], {"broken_switches": frozenset({(0, 4)})}, "no switch 4"),
        ("dgx-h100", [0, 1], {"broken_switches": frozenset({(1, 0)})}, "no domain 1"),
        ("dgx-h100", [0, 1], {"broken_links": frozenset({(0, 1)})}, "ports instead"),
        ("x-man-5", [0, 1], {"broken_links": frozenset({(0, 5)})}, r"linked to \[1, 2, 3, 4\]"),
        ("mi300x", [0, 1], {"broken_switch_trays": frozenset({(0, 0)})}, "no switch to break"),
    ],
)
def test_nonsense_is_refused(name, groups, conditions, message):
    with pytest.raises(InvalidInput, match=message):
        Communicator(pool_of(name, 8), groups, Conditions(**conditions))


@pytest.mark.parametrize(
    ("op", "size"), [(Op.SEND, 1), (Op.BROADCAST, -1), (Op.BROADCAST, math.nan)]
)
def test_an_impossible_collective_is_refused(op, size):
    with pytest.raises(InvalidInput):
        whole("dgx-h100", 8).time(op, size)


def test_ops_are_read_in_any_usual_spelling():
    spellings = ("AllReduce", "all-gather", "alltoall_perf", "send_recv")
    assert [*map(Op.parse, spellings)] == [Op.ALL_REDUCE, Op.ALL_GATHER, Op.ALL_TO_ALL, Op.SEND]


def bridge(near, far, **options):
    sides = [(pool_of("dgx-h100", 64), near), (pool_of("kunlun-64", 64), far)]
    return BridgedCommunicator(sides, **options)


def test_a_send_between_vendors_runs_at_the_bridges_rate():
    time = bridge([[0], [1]], [[0], [1]], bytes_per_s_per_chip=1e9).time(Op.SEND, 1e12)
    assert (time.time_s, time.limiting_link) == (pytest.approx(1000), "bridge")
    narrowed = bridge([0, 1], [0], bytes_per_s_per_chip=1e9).time_s(Op.SEND, 1e12)
    assert narrowed == pytest.approx(2000)


def test_an_all_reduce_between_vendors_adds_the_slow_step_to_the_slower_side():
    both = bridge(range(8), range(8))
    slower_s = Communicator(pool_of("kunlun-64", 64), range(8)).time_s(Op.ALL_REDUCE, HUGE)
    assert both.time_s(Op.ALL_REDUCE, HUGE) == pytest.approx(slower_s + HUGE / (8 * 5e9), rel=1e-4)
    halves = both.time_s(Op.REDUCE_SCATTER, HUGE) + both.time_s(Op.ALL_GATHER, HUGE)
    assert halves == pytest.approx(both.time_s(Op.ALL_REDUCE, HUGE), rel=1e-3)


def test_the_sides_of_a_bridge_must_match():
    with pytest.raises(InvalidInput, match="same number of groups"):
        bridge([[0], [1]], [[0]])
