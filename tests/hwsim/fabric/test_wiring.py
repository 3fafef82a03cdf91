"""The closed forms against the graph."""

import random
from itertools import combinations, pairwise, product

import networkx as nx
import numpy as np
import pytest

from myriad_hwsim import Conditions, Pool, load_catalog
from myriad_hwsim.collectives.spread import analyse
from myriad_hwsim.fabric import FABRIC_KINDS, Damage
from tests.hwsim.small_systems import SMALL_SYSTEMS

WIRED = [name for name in SMALL_SYSTEMS if name != "wafer"]
CATALOG = load_catalog()


def reach(system, groups):
    return analyse(Pool("p", system, system.chips_per_domain), groups).reach


def test_the_small_systems_cover_every_kind():
    assert {system.fabric.kind for system in SMALL_SYSTEMS.values()} == set(FABRIC_KINDS)


@pytest.mark.parametrize("name", SMALL_SYSTEMS)
def test_routes_are_shortest_paths_of_the_graph(name):
    fabric = SMALL_SYSTEMS[name].fabric
    graph = fabric.graph()
    longest = 0
    for source in range(0, fabric.chips, 1 + fabric.chips // 16):
        distances = nx.shortest_path_length(graph, source)
        for target in range(fabric.chips):
            route = fabric.route(source, target)
            assert (route[0], route[-1]) == (source, target)
            assert all(graph.has_edge(*link) for link in pairwise(route))
            assert fabric.hops(source, target) == distances[target]
            longest = max(longest, distances[target])
    assert fabric.diameter == longest


@pytest.mark.parametrize("name", SMALL_SYSTEMS)
def test_a_chips_links_add_up_to_its_bandwidth(name):
    fabric = SMALL_SYSTEMS[name].fabric
    graph = fabric.graph()
    for chip in range(fabric.chips):
        assert graph.degree(chip, "capacity") == pytest.approx(fabric.bytes_per_s)


@pytest.mark.parametrize("name", [name for name in WIRED if name != "torus-3d"])
def test_bisection_is_the_narrowest_of_all_halvings(name):
    fabric = SMALL_SYSTEMS[name].fabric
    graph = fabric.graph()
    nodes = [*range(fabric.chips), *(node for node in graph if isinstance(node, str))]
    capacity = nx.to_numpy_array(graph, nodes, weight="capacity")
    halves = [(0, *rest) for rest in combinations(range(1, fabric.chips), fabric.chips // 2 - 1)]
    chips = fabric.chips
    sides = np.zeros((len(halves), chips))
    np.put_along_axis(sides, np.array(halves), 1, axis=1)
    direct = ((sides @ capacity[:chips, :chips]) * (1 - sides)).sum(axis=1)
    # Each switch may fall on either side, and then cuts its links to the other one.
    placed = np.array(list(product((0, 1), repeat=len(nodes) - chips)))
    near, far = sides @ capacity[:chips, chips:], (1 - sides) @ capacity[:chips, chips:]
    trunks = ((placed @ capacity[chips:, chips:]) * (1 - placed)).sum(axis=1)
    narrowest = (direct[:, None] + near @ (1 - placed).T + far @ placed.T + trunks).min()
    assert fabric.bisection_bytes_per_s == pytest.approx(narrowest)


def test_a_3d_torus_is_narrowest_across_its_longest_axis():
    fabric = SMALL_SYSTEMS["torus-3d"].fabric
    graph, shape = fabric.graph(), fabric.slice_of(fabric.chips).shape
    cuts = [
        nx.cut_size(graph, [c for c in graph if fabric.point_of(c)[axis] < n / 2], None, "capacity")
        for axis, n in enumerate(shape)
    ]
    assert fabric.bisection_bytes_per_s == pytest.approx(min(cuts)) == cuts[2]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("full-mesh", range(2, 9)),
        ("twin-mesh", (2, 4, 8)),
        ("ub-mesh", (2, 4, 6)),
        ("torus-2d", (4, 8, 16)),
        ("torus-3d", (4, 8, 16, 32, 128)),
        ("ring", range(2, 11)),
    ],
)
def test_a_job_gathers_as_fast_as_its_worst_linked_chip_allows(name, counts):
    system = SMALL_SYSTEMS[name]
    graph = system.fabric.graph().copy()
    for count in counts:
        own = graph.subgraph(range(count)).copy()
        if name == "torus-3d" and count < 64:  # Only whole cubes pass the optical switches.
            points = system.fabric.point_of
            own.remove_edges_from(
                [
                    (a, b)
                    for a, b in own.edges
                    if np.abs(np.subtract(points(a), points(b))).max() > 1
                ]
            )
        least = min(bytes_per_s for _, bytes_per_s in own.degree(weight="capacity"))
        assert reach(system, range(count)).gather_bytes_per_s == pytest.approx(least)


@pytest.mark.parametrize("name", ["full-mesh", "twin-mesh", "ub-mesh", "torus-2d", "ring"])
def test_an_exchange_is_as_fast_as_shortest_paths_load_the_links(name):
    system = SMALL_SYSTEMS[name]
    graph, chips = system.fabric.graph(), system.chips_per_domain
    pairs_per_link = nx.edge_betweenness_centrality(graph, normalized=False)
    seconds = max(pairs / graph.edges[link]["capacity"] for link, pairs in pairs_per_link.items())
    expected = (chips - 1) / seconds
    assert reach(system, range(chips)).exchange_bytes_per_s == pytest.approx(expected)


@pytest.mark.parametrize("name", ["switch", "reducing-switch", "two-level-switch"])
def test_a_damaged_switch_fabric_keeps_what_still_flows(name):
    fabric, rng = SMALL_SYSTEMS[name].fabric, random.Random(1)
    pool = Pool("p", SMALL_SYSTEMS[name], fabric.chips)
    for _ in range(10):
        ports = frozenset((0, rng.randrange(fabric.links_per_chip)) for _ in range(3))
        switch = rng.randrange(fabric.switches)
        graph = fabric.graph(Damage(ports=ports, switches=frozenset({switch})))
        conditions = Conditions(broken_ports=ports, broken_switches=frozenset({(0, switch)}))
        left = analyse(pool, range(fabric.chips), conditions).reach.gather_bytes_per_s
        assert left == pytest.approx(nx.maximum_flow_value(graph, 0, fabric.chips - 1))


@pytest.mark.parametrize(
    ("name", "count", "shape", "wraps"),
    [
        ("tpu-v5p", 4, (2, 2, 1), (False,) * 3),
        ("tpu-v5p", 16, (2, 2, 4), (False,) * 3),
        ("tpu-v5p", 32, (2, 4, 4), (False,) * 3),
        ("tpu-v5p", 64, (4, 4, 4), (True,) * 3),
        ("tpu-v5p", 256, (4, 8, 8), (True,) * 3),
        ("tpu-v5p", 6144, (16, 16, 24), (True,) * 3),
        ("tpu-v6e", 32, (4, 8), (False, False)),
        ("tpu-v6e", 128, (8, 16), (False, True)),
        ("tpu-v6e", 256, (16, 16), (True, True)),
    ],
)
def test_slices_have_the_published_shapes(name, count, shape, wraps):
    assert CATALOG[name].fabric.slice_of(count) == (shape, wraps)


def test_slice_sizes_leave_out_what_cannot_be_built():
    v5p, v7 = CATALOG["tpu-v5p"].fabric.slice_sizes, CATALOG["tpu-v7"].fabric.slice_sizes
    assert (v5p[0], v5p[-1], v7[0], v7[-1]) == (4, 6144, 1, 9216)
    assert 67 * 64 not in v7  # A prime number of cubes in a row would be longer than 256.
    assert CATALOG["dgx-h100"].fabric.slice_sizes is None


def test_torus_groups_take_whole_axes_and_share_split_ones():
    system, ranks = CATALOG["tpu-v7"], np.arange(64)
    link = system.fabric.link_bytes_per_s
    assert reach(system, ranks.reshape(-1, 4)).gather_bytes_per_s == 2 * link
    assert reach(system, ranks.reshape(-1, 4).T).gather_bytes_per_s == 4 * link
    # Pairs split an axis of 4, so the groups across them share that axis two ways.
    assert reach(system, ranks.reshape(-1, 2).T).gather_bytes_per_s == 4.5 * link


def test_interleaved_groups_share_a_rings_links():
    system, ranks = CATALOG["helios-ring"], np.arange(72)
    link = system.fabric.bytes_per_s / 2
    assert reach(system, ranks.reshape(-1, 8)).gather_bytes_per_s == link
    assert reach(system, ranks.reshape(-1, 8).T).gather_bytes_per_s == 2 * link / 8
    assert reach(system, ranks[:32].reshape(-1, 8).T).gather_bytes_per_s == link / 8
    assert reach(system, [70, 71, 0, 1]).pass_latency_s == 3 * system.fabric.latency_s


@pytest.mark.parametrize("crews", [1, 64])
def test_a_ragged_mesh_crew_has_only_the_links_between_its_members(crews):
    system = CATALOG["atlas-950"]
    corner = np.array([0, 1, 8])  # Chips 1 and 8 are linked to chip 0, but not to each other.
    found = reach(system, corner + 16 * np.arange(crews)[:, None]).gather_bytes_per_s
    assert found == pytest.approx(system.fabric.graph().edges[0, 1]["capacity"])


def test_mesh_chips_without_a_direct_link_are_relayed():
    system = CATALOG["atlas-950"]
    direct, relayed = reach(system, [0, 1]), reach(system, [0, 9])
    assert relayed.gather_bytes_per_s == direct.gather_bytes_per_s / 2
