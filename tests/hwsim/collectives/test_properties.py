"""What must hold of any collective on any fabric."""

import math
import random
from dataclasses import replace
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from myriad_hwsim import Communicator, Conditions, Op, Pool
from myriad_hwsim.collectives.conditions import damage_by_domain
from tests.hwsim.small_systems import SMALL_SYSTEMS

SIZE = 2**34


def random_job(rng, system):
    """A pool of several pods, and disjoint groups on it, strided or scattered."""
    fabric = system.fabric
    domains = 1 if fabric.chips > 64 else 4
    pod = 2 * fabric.chips
    pool = Pool("p", system, domains * fabric.chips, pod, oversubscription=rng.choice((1, 4)))
    if fabric.slice_sizes:
        counts = [count for count in fabric.slice_sizes if count > 1 and count != 64]
        chips = np.arange(rng.choice([*counts, pool.chips]))
    else:
        chips = np.arange(rng.randint(2, rng.choice((max(fabric.chips, 2), pool.chips))))
        if rng.random() < 0.5:
            chips = np.array(sorted(rng.sample(range(pool.chips), len(chips))))
    members = rng.choice([n for n in range(2, len(chips) + 1) if len(chips) % n == 0])
    return pool, rng.choice((chips.reshape(-1, members), chips.reshape(members, -1).T))


def ops_for(groups):
    return [op for op in Op if op is not Op.SEND or groups.shape[1] == 2]


def flow(graph, senders, receivers):
    joined = graph.copy()
    joined.add_edges_from([("from", chip) for chip in senders.ravel().tolist()])
    joined.add_edges_from([(chip, "to") for chip in receivers.ravel().tolist()])
    return nx.maximum_flow_value(joined, "from", "to")


@pytest.mark.parametrize("name", SMALL_SYSTEMS)
def test_no_time_beats_the_bandwidth_of_a_cut(name):
    rng = random.Random(name)
    for _ in range(5 if name == "torus-3d" else 12):
        pool, groups = random_job(rng, SMALL_SYSTEMS[name])
        graph, (count, members) = pool.graph(), groups.shape
        communicator = Communicator(pool, groups)
        for near in {members // 2, members - 1}:
            far = members - near
            crossing = {
                Op.ALL_GATHER: near / members,
                Op.REDUCE_SCATTER: near / members,
                Op.ALL_TO_ALL: near * far / members,
            }
            bytes_per_s = flow(graph, groups[:, :near], groups[:, near:])
            for op in ops_for(groups):
                bound_s = count * crossing.get(op, 1.0) * SIZE / bytes_per_s
                assert communicator.time_s(op, SIZE) >= bound_s, (op, groups)


@pytest.mark.parametrize("name", SMALL_SYSTEMS)
def test_more_bytes_are_never_faster(name):
    rng = random.Random(name)
    for _ in range(20):
        pool, groups = random_job(rng, SMALL_SYSTEMS[name])
        communicator = Communicator(pool, groups)
        for op in ops_for(groups):
            times = [communicator.time_s(op, size) for size in (0, *(4**n for n in range(18)))]
            assert times[0] > 0 and times[-1] < math.inf
            assert all(shorter < longer for shorter, longer in pairwise(times))
            assert communicator.time(op, 4**17).time_s == times[-1]


def worsened(rng, pool, conditions):
    fabric, chip = pool.system.fabric, rng.randrange(min(pool.chips, 12))
    domain, local = divmod(chip, fabric.chips)
    if fabric.kind == "wafer" or rng.random() < 0.2:
        return replace(conditions, uplink_share=conditions.uplink_share / 2)
    if fabric.kind == "switch":
        choices = {
            "broken_ports": (chip, rng.randrange(fabric.links_per_chip)),
            "broken_switches": (domain, rng.randrange(fabric.switches)),
        }
        if fabric.switch_trays:
            choices["broken_switch_trays"] = (domain, rng.randrange(fabric.switch_trays))
    else:
        choices = {"broken_links": (chip, chip - local + rng.choice([*fabric.neighbours(local)]))}
    field = rng.choice([*choices])
    return replace(conditions, **{field: getattr(conditions, field) | {choices[field]}})


@pytest.mark.parametrize("name", SMALL_SYSTEMS)
def test_fewer_links_are_never_faster_nor_beat_what_a_chip_has_left(name):
    rng = random.Random(name)
    for _ in range(6):
        pool, groups = random_job(rng, SMALL_SYSTEMS[name])
        fabric, conditions = pool.system.fabric, Conditions()
        before = dict.fromkeys(ops_for(groups), 0.0)
        for _ in range(10):
            communicator = Communicator(pool, groups, conditions)
            after = {op: communicator.time_s(op, SIZE) for op in before}
            assert all(after[op] >= before[op] for op in before), conditions
            for domain, damage in damage_by_domain(pool, conditions).items():
                graph = fabric.graph(damage)
                for chip in groups[groups // fabric.chips == domain].tolist():
                    left = graph.degree(chip % fabric.chips, "capacity") + pool.nic_bytes_per_s
                    assert after[Op.ALL_REDUCE] >= SIZE / left
            before, conditions = after, worsened(rng, pool, conditions)


@pytest.mark.parametrize("name", SMALL_SYSTEMS)
def test_the_order_of_groups_and_members_does_not_matter(name):
    rng = random.Random(name)
    for _ in range(10):
        pool, groups = random_job(rng, SMALL_SYSTEMS[name])
        ordered, reversed_ = Communicator(pool, groups), Communicator(pool, groups[::-1, ::-1])
        for op in ops_for(groups):
            assert reversed_.time_s(op, SIZE) == pytest.approx(ordered.time_s(op, SIZE))
