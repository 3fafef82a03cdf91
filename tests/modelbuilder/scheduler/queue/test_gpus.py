import json

import pytest
from pydantic import TypeAdapter

from myriad_kernel.core import task_messages as w
from myriad_kernel.core.attempts import CheckpointPolicy
from myriad_kernel.core.decisions import BadDecision, Start
from myriad_kernel.core.host import LOCAL_NODE, Host, NodeResources, Resources, Slot
from myriad_kernel.core.kernel import Kernel
from myriad_kernel.core.leases import Share
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.node.hardware.gpus import visibility
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from tests.builders import GB, Hosted

_RECORD = TypeAdapter(JobRecord)


def devices_of(job):
    return [devices for lease in job.working_leases for devices in lease.devices]


def restart(host, gpus, without=None):
    """From the stored records, as a server with this many GPUs. Returns the jobs."""
    records = [json.loads(_RECORD.dump_json(job)) for job in host.state.jobs.values()]
    for lease in (lease for record in records for lease in record["attempt"]["leases"]):
        lease.pop(without, None)
    jobs = [_RECORD.validate_json(json.dumps(record)) for record in records]
    capacity = NodeResources({LOCAL_NODE: Resources.of(4, 8 * GB, gpus)})
    host.state = ClusterState(host.state.spec, jobs, (), host.state.counters, Host(capacity))
    host.kernel = Kernel(host.state, Scheduler(host.state))
    host.kernel.handle(w.Nodes(capacity), host.now_s)
    host.settle()
    return jobs


def test_shares_go_together_and_each_rank_has_gpus_of_its_own():
    host = Hosted(chips=64, gpus=5)
    shares = [host.submit(gpus=0.25, cpus=0.1), host.submit("serve", replicas=3, cpus=0.1)]
    assert [devices_of(job) for job in shares] == [[(0,)], [(0,)] * 3]
    assert devices_of(host.submit(chips=16, gpus=2)) == [(1, 2), (3, 4)]
    assert devices_of(host.submit(gpus=0)) == [()]


def test_parts_of_different_gpus_do_not_add_up():
    host = Hosted(gpus=2)
    refused = host.submit(chips=24, gpus=0.6)
    assert "have room for 2 of its 3 workers" in refused.reason
    first, _, whole = host.submit(gpus=0.5), host.submit(gpus=0.6), host.submit(gpus=0.7)
    assert "The 0.9 free are split among devices" in host.why(whole).summary
    host.finish(first)
    assert devices_of(whole) == [(0,)]


def test_only_the_jobs_on_one_gpu_are_evicted_for_it():
    host = Hosted(gpus=2)
    firm, beside = host.submit(gpus=0.5, preemptible=False), host.submit(gpus=0.5)
    alone, urgent = host.submit(gpus=0.5), host.submit(gpus=1, priority=1)
    host.settle()
    assert [job.preemptions for job in (firm, beside, alone)] == [0, 0, 1]
    assert devices_of(urgent) == [(1,)]


@pytest.mark.parametrize("devices", [(), (1,), (1, 1), (0, 1), (1, 2), (-1, 1)])
def test_the_kernel_refuses_gpus_that_are_taken_missing_or_too_few(devices):
    host = Hosted(gpus=2)
    host.submit(gpus=0.25)
    job = host.submit(gpus=2)
    gang = (Share.of(host.state.inventory.pools["a"], [8]),)
    start = Start(job, (gang,), None, 0, CheckpointPolicy(600), slots=(Slot(LOCAL_NODE, devices),))
    with pytest.raises(BadDecision, match=r"GPUs|no room"):
        host.kernel.commit(start, 0)


@pytest.mark.parametrize("without", [None, "devices"])
def test_stored_leases_keep_their_gpus_and_those_that_name_none_are_given_some(without):
    host = Hosted(gpus=2)
    host.submit(gpus=1), host.submit("serve", replicas=2), host.submit(gpus=0)
    command, serving, plain = restart(host, gpus=2, without=without)
    assert (devices_of(command), devices_of(serving)) == ([(0,)], [(1,), (1,)])
    assert (command.attempts, plain.attempts) == (2 if without else 1, 1)


def test_a_job_whose_gpu_has_gone_waits_for_another():
    host = Hosted(gpus=2)
    host.submit(gpus=1), host.submit(gpus=1)
    kept, lost = restart(host, gpus=1)
    assert (kept.state, lost.state) == ("running", "pending")
    host.finish(kept)
    assert devices_of(lost) == [(0,)]


@pytest.mark.parametrize(
    ("node", "devices", "cuda", "hip"),
    [
        ({}, (), "", "-1"),
        ({}, (0, 2), "0,2", "0,2"),
        ({"CUDA_VISIBLE_DEVICES": "7, GPU-f00,4"}, (1, 2), "GPU-f00,4", "GPU-f00,4"),
        ({"HIP_VISIBLE_DEVICES": "4,5"}, (1,), "5", "5"),
        ({"HIP_VISIBLE_DEVICES": ""}, (1,), "1", "-1"),
        ({"CUDA_VISIBLE_DEVICES": "2,-1,3"}, (0, 1), "2", "2"),
    ],
)
def test_granted_gpus_go_by_the_names_that_their_node_gives_them(node, devices, cuda, hip):
    assert visibility(devices, node) == {"CUDA_VISIBLE_DEVICES": cuda, "HIP_VISIBLE_DEVICES": hip}
