import random
from collections import Counter

import pytest

from myriad_kernel.core import task_messages as w
from myriad_kernel.core.host import NodeResources, Resources
from tests.builders import GB, Hosted


def cores(**counts):
    return {name: Resources.of(count, 8 * GB, 0) for name, count in counts.items()}


def nodes_of(job):
    return [node for lease in job.working_leases for node in lease.nodes]


def test_a_worker_needs_its_room_on_one_node():
    host = Hosted(nodes=cores(a=2, b=3))
    refused = host.submit(cpus=4)
    assert refused.state == "rejected"
    assert "a worker needs 4 cores, but node b, which comes closest, has 3." in refused.reason
    assert "3 workers, but the nodes have room for 2." in host.submit(chips=24, cpus=2).reason

    assert nodes_of(host.submit(cpus=2)) == ["a"]
    host.submit(cpus=2)
    assert "node b, which comes closest, has 1 free" in host.why(host.submit(cpus=2)).summary


def test_ranks_keep_together_and_replicas_apart():
    host = Hosted(nodes=cores(a=4, b=4))
    assert nodes_of(host.submit(chips=16)) == ["a", "a"]
    serving = host.submit("serve")
    host.kernel.scale(serving, 2, "", 0.0)
    host.settle()
    assert nodes_of(serving) == ["a", "b"]


def test_a_node_with_a_gpu_is_left_to_those_that_need_it():
    host = Hosted(nodes={"a": Resources.of(2, 8 * GB, 1)} | cores(b=8))
    assert (nodes_of(host.submit(gpus=0)), nodes_of(host.submit("serve"))) == (["b"], ["a"])


def test_room_is_kept_on_one_node_while_the_others_go_on():
    host = Hosted(nodes=cores(a=4, b=1))
    first, large, beside, small = (host.submit(cpus=count) for count in (2, 4, 1, 1))
    assert (nodes_of(beside), small.state) == (["b"], "pending")
    host.finish(first)
    assert nodes_of(large) == ["a"]


def test_only_jobs_on_the_node_that_is_needed_are_evicted():
    host = Hosted(nodes=cores(a=1, b=4))
    elsewhere, in_the_way = host.submit(), host.submit(cpus=2)
    urgent = host.submit(cpus=3, priority=1)
    host.settle()
    assert (nodes_of(urgent), elsewhere.preemptions, in_the_way.preemptions) == (["b"], 0, 1)


def test_a_job_whose_node_is_lost_waits_for_one_that_is_large_enough():
    host = Hosted(nodes=cores(a=1, b=4))
    job, serving = host.submit(cpus=3), host.submit("serve", replicas=2)
    host.set_nodes(cores(a=1))
    assert (job.state, job.restarts, nodes_of(serving)) == ("pending", 1, ["a"])
    assert "but node a, which comes closest, has 1." in host.why(job).summary
    assert host.why(job).blocking_jobs == ()
    host.set_nodes({})
    assert "no node of the Ray cluster" in host.why(job).summary
    host.set_nodes(cores(c=8))
    assert (nodes_of(job), nodes_of(serving), job.restarts) == (["c"], ["c", "c"], 1)


@pytest.mark.parametrize("seed", range(25))
def test_random_histories_overfill_no_node_and_drain(seed):
    rng, nodes = random.Random(seed), cores(n0=2, n1=3)
    host = Hosted(nodes=nodes, tenants=[{"name": "x", "quota": 16}, {"name": "y", "quota": 8}])
    for turn in range(2, 100):
        host.now_s += rng.choice([1, 20_000])
        job, act = rng.choice([*host.state.holder_of.values(), None]), rng.random()
        if act < 0.15:
            staying = rng.sample(sorted(nodes), min(len(nodes), 2))
            nodes = {name: nodes[name] for name in staying} | cores(**{f"n{turn}": turn % 4})
            host.kernel.handle(w.Nodes(NodeResources(nodes)), host.now_s)
        elif job is None or act < 0.55:
            kind = rng.choice(["command", "serve"])
            size = {"replicas": rng.randint(1, 3)} if kind == "serve" else {"chips": 8 << turn % 2}
            cpus = rng.choice([0.5, 1, 2])
            host.submit(kind, rng.choice("xy"), priority=rng.randrange(3), cpus=cpus, **size)
        elif act < 0.75 and job.working_leases:
            host.kernel.handle(w.Failed(job.working_leases[0].epoch, "died", True), host.now_s)
        else:
            host.kernel.cancel(job, "test", host.now_s)
        host.settle() if rng.random() < 0.7 else host.schedule()
        taken = Counter()
        for epoch, job in host.state.holder_of.items():
            assert set(nodes_of(job)) <= set(nodes)
            for node in job.lease(epoch).nodes:
                taken[node] += job.spec.cpus * 1000
        assert all(taken[name] <= node.millicores for name, node in nodes.items())
    host.set_nodes(cores(last=6))
    while host.state.jobs:
        host.now_s += 300  # Past any back-off.
        host.settle()
        running = [job for job in host.state.jobs.values() if job.state == "running"]
        assert running, "jobs wait on an idle node"
        for job in running:
            host.kernel.cancel(job, "test", host.now_s)
        host.settle()
