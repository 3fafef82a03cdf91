"""Jobs in a pool with a queue of its own, whose answers the tests give."""

import pytest

from myriad import InvalidInput
from myriad.resources import Cause, Refusal
from myriad.specs.cluster import NodeSpec
from myriad_kernel.core import requests as q
from tests.builders import GB
from tests.modelbuilder.scheduler.queue.test_real_pools import TRAIN, Lab, slots

HPC = {"name": "lab", "driver": "slurm", "system": "dgx-h100", "oversubscription": 4}
HPC |= {"work_dir": "/scratch"}


class Hpc(Lab):
    """Six nodes of four chips, two under each switch."""

    def __init__(self, tenants=(), **occupied):
        super().__init__([HPC], tenants)
        nodes = (
            NodeSpec(name=f"n{n}", chips=4, cpus=8, memory=400 * GB, switch=f"leaf{n // 2}")
            for n in range(6)
        )
        self.tell(q.Listed("lab", tuple(nodes)))
        self.tell(q.Occupied("lab", occupied))

    def grant(self, job, *nodes):
        self.tell(q.Granted(job.request.number, nodes))
        self.schedule()

    def _check_devices(self):
        held = sum(job.request.chips for job in self.state.requests.values())
        held += self.state.leased.bit_count()
        assert held == sum(account.leased.total() for account in self.state.accounts.values())


def test_it_asks_for_idle_nodes_under_one_switch_and_the_next_job_for_others():
    hpc = Hpc(n0=4, n3=1)
    first, second = (hpc.submit_spec(TRAIN | {"chips": 8, "command": "x"}) for _ in range(2))
    assert (set(first.request.wanted), set(second.request.wanted)) == ({"n4", "n5"}, {"n1", "n2"})
    assert (first.state, hpc.why(first).refusal.cause) == ("pending", "queue")


def test_without_idle_nodes_it_waits_there_and_is_planned_for_those_that_it_gets():
    hpc = Hpc(**{f"n{n}": 4 for n in range(6)})
    job = hpc.submit_spec(TRAIN | {"chips": 8, "command": "x"})
    request = job.request
    assert (request.wanted, request.nodes, request.chips_per_node, request.most_pods) == (
        (),
        2,
        4,
        1,
    )
    hpc.tell(q.Queued(request.number, Refusal(cause=Cause.QUEUE, message="others come first.")))
    assert "others come first" in hpc.why(job).summary
    hpc.grant(job, "n1", "n4")
    assert {slot.node for slot in slots(job)} == {"n1", "n4"}
    assert (job.running.plan.pods, job.open_leases[0].request) == (2, request.number)


def test_a_job_starts_once_its_forerunner_on_those_nodes_has_let_go():
    hpc = Hpc()
    first, second = hpc.run(4), hpc.run(4)
    hpc.grant(first, "n0")
    hpc.grant(second, "n0")
    assert second.state == "pending"
    hpc.finish(first)
    assert slots(second) == [("n0", (0, 1, 2, 3))]


def test_requests_count_against_the_limit_until_they_are_withdrawn():
    hpc = Hpc([{"name": "t", "limit": 4}])
    first, second = hpc.run(4, "t"), hpc.run(4, "t")
    number = first.request.number
    assert (second.request, hpc.why(second).refusal.cause) == (None, "limit")
    hpc.kernel.cancel(first, "test", 0.0)
    hpc.schedule()
    assert q.Withdraw("lab", number) in hpc.kernel.take_orders() and second.request


@pytest.mark.parametrize(
    ("flags", "state", "counts"),
    [
        ({}, "pending", (1, 0)),
        ({"is_preempted": True}, "pending", (0, 1)),
        ({"is_cancelled": True}, "cancelled", (0, 0)),
    ],
)
def test_the_queue_takes_nodes_back_once(flags, state, counts):
    hpc = Hpc()
    hpc.grant(job := hpc.run(), "n0")
    revoked = q.Revoked(job.open_leases[0].epoch, "Slurm ended it.", **flags)
    for _ in range(2):
        hpc.tell(revoked)
        hpc.settle()
    assert (job.state, (job.restarts, job.preemptions)) == (state, counts)
    assert bool(job.request) == (state == "pending")


def test_only_commands_run_there():
    with pytest.raises(InvalidInput, match="only jobs with a `command`"):
        Hpc().submit("serve")


def test_a_job_may_ask_for_more_of_a_node_than_its_chips_part():
    hpc = Hpc()
    assert hpc.run(cpus=6, memory="300GB").request
    assert hpc.run(memory="500GB").state == "rejected"


@pytest.mark.parametrize(
    ("racks", "domain_trays"), [((18, 18), 18), ((16, 16), 16), ((18, 12, 5), 6)]
)
def test_no_domain_spans_two_racks(racks, domain_trays):
    lab = Lab([HPC | {"system": "gb200-nvl72"}])
    nodes = (
        NodeSpec(name=f"r{rack}n{n}", chips=4, cpus=8, memory=400 * GB, switch=f"rack{rack}")
        for rack, count in enumerate(racks)
        for n in range(count)
    )
    lab.tell(q.Listed("lab", tuple(nodes)))
    pool = lab.state.inventory.pools["lab"]
    assert (pool.system.chips_per_domain, pool.pods) == (4 * domain_trays, len(racks))
