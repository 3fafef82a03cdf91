import pickle
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from myriad.errors import InvalidInput
from myriad_hwsim import Pool, load_catalog

CATALOG = load_catalog()


def test_the_last_domain_may_be_partial():
    pool = Pool("p", CATALOG["gb200-nvl72"], 300)
    assert (pool.trays, pool.domains, pool.pod_chips, pool.pods) == (75, 5, 288, 2)
    assert pool.domain_of(np.array([71, 72, 299])).tolist() == [0, 1, 4]
    assert (pool.tray_of(299), pool.cabinet_of(299), pool.pod_of(299)) == (74, 4, 1)
    assert {pool: 1}[pickle.loads(pickle.dumps(pool))]


def test_a_pools_own_figures_win_even_when_zero():
    system = CATALOG["dgx-h100"]
    assert Pool("p", system, 8).price == 10
    assert Pool("p", system, 8, price_per_chip_hour=0).price == 0
    assert Pool("p", CATALOG["helios"], 8).price is None
    assert Pool("p", system, 8, nic_gbps_per_chip=100).nic_bytes_per_s == 12.5e9


def test_the_graph_has_the_uplinks_and_routes_of_the_closed_forms():
    pool = Pool("p", CATALOG["mi300x"], 32, chips_per_pod=16, oversubscription=4)
    graph = pool.graph()
    for target, hops in ((1, 1), (8, 2), (9, 3), (16, 4), (17, 5)):
        route = pool.route(0, target)
        assert len(route) - 1 == hops
        assert all(graph.has_edge(*link) for link in pairwise(route))
        assert ("spine" in route) == (target >= 16)
    assert nx.maximum_flow_value(graph, 0, 31) == pytest.approx(pool.uplink_bytes_per_s[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chips": 0}, "from 1 to"),
        ({"chips": 10**6}, "from 1 to"),
        ({"chips": 20}, "Try 16 or 24"),
        ({"chips_per_pod": 12}, "whole domains of 8"),
        ({"oversubscription": 0.5}, "1 or more"),
        ({"nic_gbps_per_chip": 0}, "nic_gbps_per_chip"),
        ({"pue": float("nan")}, "pue"),
    ],
)
def test_nonsense_is_refused(options, message):
    with pytest.raises(InvalidInput, match=message):
        Pool("p", CATALOG["dgx-h100"], **{"chips": 8} | options)
