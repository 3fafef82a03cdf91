"""What Slurm prints, and what Myriad makes of it."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from myriad.specs.cluster import PoolSpec
from myriad.specs.loading import load_cluster
from myriad_hwsim.catalog import load_catalog
from myriad_kernel.drivers.node.hardware.stacks import STACKS
from myriad_kernel.drivers.node.launch import Launch
from myriad_kernel.drivers.node.sandbox import Mount
from myriad_kernel.drivers.slurm import containers, parsing, reasons
from myriad_kernel.drivers.slurm.agent import devices_given
from myriad_kernel.drivers.slurm.discovery import cluster_for
from myriad_kernel.drivers.slurm.partitions import Partition, alarm_for


def node(name="n0", after="", **changes):
    fields = {"CPUAlloc": 0, "CPUEfctv": 64, "CPUTot": 68, "Gres": "gpu:h100:8(S:0-1)"}
    fields |= {"GresUsed": "gpu:h100:0(IDX:N/A)", "NodeAddr": "10.0.0.7", "OS": "Linux 5.14 #1 SMP"}
    fields |= {"RealMemory": 8100, "AllocMem": 0, "MemSpecLimit": 100, "State": "IDLE"}
    fields |= {"Partitions": "gpu", "CfgTRES": "cpu=64,mem=8100M"} | changes
    return " ".join([f"NodeName={name}", *(f"{k}={v}" for k, v in fields.items()), after]) + "\n"


def one(**changes):
    return parsing.read_nodes(node(**changes))["n0"]


def partition(stack="cuda", **fields):
    pool = PoolSpec(name="gpu", driver="slurm", system="x", work_dir="/w", **fields)
    return Partition(pool, STACKS[stack])


JOBS = """\
mine|7|RUNNING|0|1798758132|n0|None
myriad-a-4|12|PENDING|0|N/A||ReqNodeNotAvail, UnavailableNodes:n[1-2]|x
myriad-a-5|13|RUNNING|1|1798758132|n[08-10],m1|None
"""
TREE = """\
SwitchName=s10 Level=0 LinkSpeed=1 Nodes=n[2,10]
SwitchName=s9 Level=0 LinkSpeed=1 Nodes=n[1-2],n3
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3,10] Switches=s[9-10]
"""
BLOCKS = """\
BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2
AggregatedBlock=b1,b2 BlockIndex=2 Nodes=n[1-4] BlockSize=4
"""


@pytest.mark.parametrize(
    ("changes", "taken"),
    [
        ({}, 0),
        ({"GresUsed": "gpu:h100:3(IDX:0,2-3),shard:h100:0(0/4,0/4)"}, 3),
        ({"Gres": "gpu:8,nvme:no_consume:1T", "GresUsed": "gpu:(null):2(IDX:0-1),nvme:0"}, 2),
        ({"Gres": "gpu:a100:4(S:0),gpu:h100:4(S:1)", "GresUsed": "gpu:a100:1,gpu:h100:2"}, 3),
        ({"CPUAlloc": 57}, 8),
        ({"AllocMem": 1001}, 2),
        ({"State": "IDLE+RESERVED"}, 8),
        ({"State": "IDLE+PLANNED"}, 0),
    ],
)
def test_a_chip_is_taken_with_its_part_of_the_node(changes, taken):
    assert (partition().taken(one(**changes)), partition().free(one(**changes))) == (
        taken,
        8 - taken,
    )


def test_an_admins_words_are_not_read_as_fields():
    found = one(
        State="MIXED+DRAIN", after="Reason=was State=IDLE Gres=x [root@2026-01-01T00:00:00]"
    )
    assert alarm_for(found).message == "Slurm has the node as DRAIN: was State=IDLE Gres=x"
    assert (found.gres, found.cpus, found.memory_mib) == ({"gpu:h100": 8}, 64, 8000)
    assert alarm_for(one(after="Comment=State=DOWN")) is None


def test_a_pools_nodes_are_its_partitions_with_its_chips_in_the_order_of_their_switches():
    lines = [node("n10"), node("n2"), node("n1"), node("n3", Gres="(null)")]
    nodes = parsing.read_nodes("".join([*lines, node("n4", Partitions="other")]))
    specs = partition().specs(nodes, parsing.read_topology(TREE))
    assert [(each.name, each.switch) for each in specs] == [
        ("n1", "s9"),
        ("n2", "s10"),
        ("n10", "s10"),
    ]
    assert not partition(gres="gpu:a100").specs(nodes, parsing.Topology())
    assert [each.chips for each in partition("cpu").specs(nodes, parsing.Topology())] == [64] * 4
    assert parsing.read_topology(BLOCKS) == parsing.Topology({"n1": "b1", "n2": "b1"}, True)


def test_only_this_homes_jobs_are_read_and_a_damaged_one_is_not_taken_for_absent():
    waiting, running = parsing.read_jobs(JOBS, "myriad-a-")
    assert (waiting.id, waiting.start_unix_s, waiting.reason[-8:]) == (12, None, "n[1-2]|x")
    assert (running.number, running.restarts, running.nodes) == (5, 1, ("n08", "n09", "n10", "m1"))
    with pytest.raises(ValueError, match="expected a job"):
        parsing.read_jobs("myriad-a-5|13|RUN", "myriad-a-")
    assert parsing.read_job_id("Your budget: 12\n4711;cluster\n") == 4711
    assert parsing.read_history("5|CANCELLED by 1000\n6|TIMEOUT\n") == {
        5: "CANCELLED",
        6: "TIMEOUT",
    }


def free_text(rng):
    pieces = ["State=DOWN", "Gres=gpu:9", "CPUAlloc=1", "Reason=", "[a@b]", "é", *" =|,:()\n\t"]
    return "".join(rng.choices(pieces, k=rng.randrange(8)))


def drawn_hosts(rng):
    """A host list, and its names."""
    items, names = [], []
    for prefix in rng.sample(["n", "gpu-a", "r1c"], rng.randint(1, 3)):
        firsts, width = sorted(rng.sample(range(0, 200, 7), rng.randint(1, 3))), rng.randrange(4)
        runs = [range(first, first + rng.randint(1, 6)) for first in firsts]
        inside = ",".join(f"{run[0]:0{width}}-{run[-1]:0{width}}" for run in runs)
        items.append(f"{prefix}[{inside}]")
        names += [f"{prefix}{number:0{width}}" for run in runs for number in run]
    return ",".join(items), names


def test_what_slurm_writes_is_read_back_whatever_people_have_typed_into_it(cases=300):
    rng = random.Random(0)
    for _ in range(cases):
        kinds = rng.sample(["gpu:h100", "gpu:2080", "gpu:a100_3g.20gb", "shard", "mps"], 3)
        gres = {kind: rng.randrange(500) for kind in kinds}
        ends = ["", "(S:0-1)", "(S:0,2)", "(IDX:0,2-3)", "(IDX:N/A)", "(0/4,1/4)"]
        written = ",".join(f"{kind}:{count}{rng.choice(ends)}" for kind, count in gres.items())
        typed = " ".join(f"{key}={free_text(rng)}" for key in ("Reason", "Comment", "Extra"))
        text = node(Gres=written, GresUsed=written, after=typed) + node("n1")
        first, _ = parsing.read_nodes(text).values()
        assert (first.gres, first.gres_used) == (gres, gres), text
        assert (first.states, first.cpus_used) == ({"IDLE"}, 0), text

        hosts, names = drawn_hosts(rng)
        others = f"{free_text(rng)}|7|RUNNING|0|N/A|n0|None\nmyriad-a-{free_text(rng)}x|8|RUNNING"
        text = f"{others}|0|N/A|n0|None\nmyriad-a-4|9|RUNNING|0|5|{hosts}|{free_text(rng)}\n"
        (job,) = parsing.read_jobs(text, "myriad-a-")
        assert (job.number, job.id, list(job.nodes)) == (4, 9, names), text
        topology = parsing.read_topology(f"SwitchName=s Level=0 LinkSpeed=1 Nodes={hosts}")
        assert list(topology.leaves) == names


def test_any_damage_to_slurms_output_gives_a_value_error_or_a_sound_answer(cases=3000):
    rng, pieces = random.Random(0), ["", *"[](),:|=-\n 9", "9" * 30, "٣", "\0", "[0-99999999]"]

    def check_nodes(text):
        nodes = parsing.read_nodes(text)
        for each in nodes.values():
            assert partition().taken(each) >= 0 and partition().free(each) >= 0
            alarm_for(each)
        partition().specs(nodes, parsing.Topology())

    readers = {
        node(GresUsed="gpu:h100:3(IDX:0-2)", CPUAlloc=9) + node("n1"): check_nodes,
        JOBS: lambda text: parsing.read_jobs(text, "myriad-a-"),
        TREE + BLOCKS: parsing.read_topology,
        "4711;cluster\n": parsing.read_job_id,
    }
    for _ in range(cases):
        text, read = rng.choice(list(readers.items()))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 5]) :]
        with suppress(ValueError):
            read(text)


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("Priority", "other jobs are ahead of it"),
        ("QOSMaxGRESPerUser", "its QOS has reached its limit on GPUs"),
        ("AssocGrpGRESMinutes", "its account has reached its limit on its budget of hours"),
        ("QOSMaxWallDurationPerJobLimit", "over its QOS's limit on running time for one job"),
        ("MaxJobsPerAccount", "its account has reached its limit on running jobs"),
        ("QOSMinCpuNotSatisfied", "less than its QOS's minimum of cores"),
        ("SomethingNew", "Slurm holds it back"),
    ],
)
def test_reasons_are_given_in_plain_words_with_slurms_own(reason, words):
    assert f"{words} ({reason})." in reasons.waiting(7, reason).message


@pytest.mark.parametrize(
    ("stack", "given", "devices"),
    [
        ("cuda", {"CUDA_VISIBLE_DEVICES": "2,5", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, ["2", "5"]),
        ("cuda", {"CUDA_VISIBLE_DEVICES": "0,1,2,3"}, ["0", "1"]),
        ("rocm", {"CUDA_VISIBLE_DEVICES": "2,5", "ROCR_VISIBLE_DEVICES": "2,5"}, ["0", "1"]),
        ("cann", {}, ["0", "1"]),
    ],
)
def test_a_rank_gets_the_devices_that_slurm_gave(stack, given, devices):
    assert devices_given(STACKS[stack], 2, given) == devices


def test_discovery_makes_a_pool_for_each_partition_and_type():
    kinds = ["gpu:nvidia_a100_80gb:4,gpu:a100_1g.10gb:7", "gpu:mi300x:8", "gpu:8", "(null)"]
    lines = [node(f"n{n}", Gres=gres, Partitions="All") for n, gres in enumerate(kinds)]
    nodes = parsing.read_nodes("".join([*lines, node("m", Partitions="big")]))
    cluster, notes = cluster_for(nodes, parsing.Topology(), load_catalog())
    assert {pool["name"]: pool["system"] for pool in cluster["pools"]} == {
        "all-nvidia-a100-80gb": "dgx-a100-80g",
        "all-mi300x": "mi300x",
        "all-gpu": "dgx-h100",
        "all-cpu": "cpu",
        "big": "dgx-h100",
    }
    assert sum("correct its `system`" in note for note in notes) == 1
    load_cluster(cluster | {"pools": [pool | {"work_dir": "/w"} for pool in cluster["pools"]]})


def test_in_a_container_the_jobs_words_stay_arguments_after_the_tools_own():
    launch = Launch(("--x", "a; b"), Path("/w/job-1"), image="/i.sif")
    mounts = [Mount(Path("/data"), Path("/data"))]
    given = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"}
    apptainer = containers.in_apptainer(launch, mounts, STACKS["cuda"], Path("/w/images")).command
    pyxis = containers.in_pyxis(launch, mounts, given).command
    assert (apptainer[-3:], pyxis[-3:]) == (("/i.sif", "--x", "a; b"), ("--", "--x", "a; b"))
    assert {"--nv", "--bind=/data:/data:ro", "--pwd=/w/job-1"} < set(apptainer)
    assert {"--jobid=7", "--container-mounts=/w/job-1:/w/job-1,/data:/data:ro"} < set(pyxis)
