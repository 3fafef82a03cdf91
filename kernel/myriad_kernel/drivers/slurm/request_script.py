"""The batch script for one request. It holds none of the job's program: the agents get that."""

import math
import shlex
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from myriad.sbatch.options import PASSED_ON, plain_value
from myriad.specs.real_jobs import CommandSpec
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.requests import Request
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.node.hardware.stacks import STACKS, Stack
from myriad_kernel.drivers.slurm.partitions import MIB, Partition
from myriad_kernel.drivers.slurm.script import batch_script, time_limit
from myriad_kernel.drivers.slurm.work_dir import LOG, RequestFolder

_AGENT = "myriad_kernel.drivers.slurm.agent"
# Beside what the job's own program has asked for.
_AGENT_MIB = 128


@dataclass(frozen=True)
class Needs:
    """What a job asks of Slurm besides its nodes. The cores and the memory are for each."""

    partition: Partition
    cpus: int
    memory_mib: int
    time_limit_s: float | None
    segment: int | None
    account: str | None
    qos: str | None
    constraint: str | None = None


def partitions_of(state: ClusterState) -> dict[str, Partition]:
    systems = {name: pool.system for name, pool in state.inventory.pools.items()}
    return {
        pool.name: Partition(pool, STACKS.get(systems[pool.name].stack, Stack()))
        for pool in state.spec.pools
        if pool.driver == "slurm"
    }


def folder_of(partition: Partition, home: str, number: int) -> RequestFolder:
    return RequestFolder(Path(partition.pool.work_dir or "", home), number)


def needs_of(state: ClusterState, job: JobRecord, request: Request) -> Needs:
    """Each chip brings an equal part of its node, unless the job has said what it needs."""
    partition, chips, asked = partitions_of(state)[request.pool], request.chips_per_node, job.tasks
    nodes = [node for node in partition.pool.nodes if node.chips >= chips]
    cpus = min((node.cpus // node.chips * chips or node.cpus for node in nodes), default=1)
    memory_mib = min((node.memory // MIB // node.chips * chips for node in nodes), default=0)
    if partition.gres and asked.each.millicores >= 1000:
        cpus = math.ceil(asked.each.millicores / 1000)
    if asked.each.memory_bytes and (job.gave_memory or not job.is_resizable):  # Or it is a guess.
        whole_mib = min((node.memory // MIB for node in nodes), default=0)
        memory_mib = min(whole_mib, math.ceil(asked.each.memory_bytes / MIB) + _AGENT_MIB)
    tenant = state.accounts[job.tenant].spec
    options = {"account": tenant.account, "qos": tenant.qos} | _own_options(state, job)
    return Needs(partition, cpus, memory_mib, state.time_limit(job), job.spec.segment, **options)


def _own_options(state: ClusterState, job: JobRecord) -> dict[str, str]:
    """A batch script's account, say. A tenant with no sandbox could run `sbatch` itself."""
    options = {}
    if isinstance(job.spec, CommandSpec) and job.tenant in state.spec.allow_unsandboxed:
        for option, variable in PASSED_ON.items():
            with suppress(ValueError):
                if value := plain_value(job.spec.env.get(variable, "")):
                    options[option] = value
    return options


def switches_of(request: Request) -> str | None:
    """As `--switches` takes it. Slurm would round seconds up to minutes."""
    minutes = int(min(request.patience_wall_s, 86400) // 60)
    return (
        f"{request.most_pods}@{minutes}"
        if request.most_pods and request.nodes > 1 and minutes
        else None
    )


def script_for(folder: RequestFolder, request: Request, needs: Needs, has_blocks: bool) -> str:
    gres, per_node = needs.partition.gres, request.chips_per_node
    segment = (needs.segment or 0) // per_node if has_blocks else 0
    directives = {
        # By which it is found again after a crash.
        "job-name": f"{folder.root.name}-{folder.number}",
        "partition": needs.partition.name,
        "account": needs.account,
        "qos": needs.qos,
        "constraint": needs.constraint,
        "nodes": request.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": needs.cpus,
        # Zero would ask for all of it.
        "mem": f"{needs.memory_mib}M" if needs.memory_mib else None,
        "gres": gres and f"{gres}:{per_node}",
        "time": time_limit(needs.time_limit_s) if needs.time_limit_s else None,
        "nodelist": ",".join(request.wanted) or None,
        "exclude": ",".join(request.excluded) or None,
        "switches": None if request.wanted or has_blocks else switches_of(request),
        "segment": segment if segment > 1 and not request.wanted else None,
        # Myriad asks again itself, and plans anew for the nodes that it then gets.
        "no-requeue": True,
        "export": "ALL",
        "chdir": str(folder.path),
        "output": LOG,
    }
    # From 22.05 to 23.02, srun does not inherit the job's --cpus-per-task.
    step = "srun", f"--cpus-per-task={needs.cpus}", "--kill-on-bad-exit=1", "--wait=0", "--mpi=none"
    agent = sys.executable, "-Pm", _AGENT, str(folder.path)
    return batch_script(directives, f"exec {shlex.join(step)} \\\n  {shlex.join(agent)}\n")
