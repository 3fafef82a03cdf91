"""What a machine finds of itself, and the cluster file that it would make."""

import ctypes
import os
import socket
from types import SimpleNamespace

import pynvml
import pytest

from myriad import InvalidInput, Unavailable
from myriad.specs.loading import load_cluster
from myriad_hwsim import load_catalog
from myriad_kernel.core.inventory import build_pools
from myriad_kernel.drivers.node import survey
from myriad_kernel.drivers.node.hardware import discovery
from myriad_kernel.drivers.node.hardware.devices import Device
from myriad_kernel.drivers.node.ray_cluster import addresses
from myriad_kernel.drivers.node.ray_cluster.daemon import Plan, RayDaemon
from tests.ops.nodes.cards import Cards, library

CATALOG = load_catalog()


@pytest.fixture
def cards(tmp_path, monkeypatch):
    made = Cards(tmp_path / "cards")
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(library()))
    monkeypatch.setenv("STAND_IN_CARDS", made.environment["STAND_IN_CARDS"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return made


def machine_of(system):
    stack = discovery.stack_of(system.stack, system.device_variable)
    return discovery.machine_with("lab", stack, range(8), 8 * 10**9)


@pytest.mark.parametrize(
    ("listed", "offered"),
    [(None, [0, 1, 2, 3]), ("3, 1", [3, 1]), ("{2:.12},0,0", [2, 0]), ("1,-1,2", [1]), ("", [])],
)
def test_a_machine_offers_the_cards_that_its_variable_lists(cards, monkeypatch, listed, offered):
    if listed is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed.format(*cards.uuids))
    assert machine_of(CATALOG["l40s"]).devices == tuple(
        Device(cards.uuids[card], "NVIDIA L40S", 46068 * 2**20, (f"/dev/nvidia{card}",))
        for card in offered
    )


@pytest.mark.parametrize("listed", ["4", "GPU-", "MIG-1234"])
def test_a_listed_card_that_is_not_there_is_named(cards, monkeypatch, listed):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"0,{listed}")
    with pytest.raises(InvalidInput, match=f"lists '{listed}', which is not one of"):
        machine_of(CATALOG["l40s"])


def test_a_card_that_has_fallen_off_the_bus_can_be_left_out(cards, monkeypatch):
    cards.set(1, lost=1)
    with pytest.raises(InvalidInput, match=r"GPU 1 .* does not answer.*CUDA_VISIBLE_DEVICES"):
        machine_of(CATALOG["l40s"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")
    assert [each.id for each in machine_of(CATALOG["l40s"]).devices] == cards.uuids[0:3:2]


def test_cores_are_chips_that_hide_every_gpu_and_only_the_sites_settings_pass(cards, monkeypatch):
    for name in ("NCCL_IB_HCA", "FI_PROVIDER", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "set")
    machine = machine_of(CATALOG["cpu"])
    grant = machine.grant([2, 5])
    assert (grant.cores, grant.memory_bytes) == ((2, 5), 2 * 10**9)
    assert grant.variables == {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}
    assert {"NCCL_IB_HCA", "FI_PROVIDER"} <= machine.environment.keys()
    assert "AWS_SECRET_ACCESS_KEY" not in machine.environment


def test_a_system_may_name_a_variable_of_its_own(monkeypatch):
    own = {"name": "own", "extends": "groq-lpx", "device_variable": "OUR_CHIPS"}
    monkeypatch.setenv("OUR_CHIPS", "a,b,c")
    assert machine_of(load_catalog([own])["own"]).grant([1, 2]).variables == {"OUR_CHIPS": "b,c"}


def test_a_machine_offers_no_more_than_it_has():
    assert discovery.offered(1, 10**6) == ((min(os.sched_getaffinity(0)),), 10**6)
    for asked, option in [((10**4, None), "--cpus"), ((None, 10**17), "--memory")]:
        with pytest.raises(InvalidInput, match=option):
            discovery.offered(*asked)


def test_discovery_finds_this_machines_cards(cards, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    cluster, _ = survey.cluster_for([survey.this_host()], CATALOG)
    assert cluster == {"pools": [{"name": "l40s", "driver": "ray", "system": "l40s"}]}


def test_like_machines_share_a_pool_and_an_unknown_card_gets_a_system():
    names = {
        "a": "NVIDIA H100 80GB HBM3",
        "b": "NVIDIA A100-SXM4-80GB",
        "c": "NVIDIA A100 80GB PCIe",
        "d": "NVIDIA H100 80GB HBM3",
        "e": "NVIDIA GeForce RTX 3090",
    }
    hosts = [survey.Host(n, "cuda", (Device("0", it, 24 * 2**30),)) for n, it in names.items()]
    cluster, notes = survey.cluster_for([*hosts, survey.Host("f", "cpu", ())], CATALOG)
    pools = build_pools(load_cluster(cluster))
    own = "nvidia-geforce-rtx-3090"
    assert list(pools) == ["dgx-h100", "dgx-a100-80g", "a100-pcie", own, "cpu"]
    assert discovery.is_known_as(names["e"], pools[own].system.device_names)
    assert "has the speeds of rtx-4090" in notes[0] and "2 machines (a, d)" in notes[1]


@pytest.mark.parametrize(
    ("host", "names", "expected"),
    [
        ("127.0.0.1", ["10.1.0.5"], "127.0.0.1"),
        ("[::1]", [], "127.0.0.1"),
        ("10.1.0.5", ["10.2.0.5"], "10.1.0.5"),
        ("0.0.0.0", ["203.0.113.9", "10.2.0.5"], "10.2.0.5"),
        ("[::]", ["203.0.113.9"], "10.1.0.5"),
    ],
)
def test_ray_listens_where_the_server_is_known(monkeypatch, host, names, expected):
    own = {"x0": "127.0.0.1", "x1": "10.1.0.5", "x2": "10.2.0.5"}
    found = {n: [SimpleNamespace(family=socket.AF_INET, address=it)] for n, it in own.items()}
    monkeypatch.setattr(addresses.psutil, "net_if_addrs", lambda: found)
    assert addresses.advertised(host, names) == expected


def test_a_ray_that_does_not_start_is_explained(tmp_path):
    (tmp_path / "ray.py").write_text("raise Exception('The current node timed out.')")
    daemon = RayDaemon(tmp_path, Plan("127.0.0.1"), {"PYTHONPATH": str(tmp_path)})
    with pytest.raises(Unavailable, match=r"did not start: .* timed out\. Check that"):
        daemon.started()
    assert not (tmp_path / "scratch").exists()
