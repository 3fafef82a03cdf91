"""The fields of a job that a script's directives stand for."""

import math
import os
import re
from typing import Any

from myriad.sbatch import options as slurm
from myriad.sbatch.allocation import ARRAY_VARIABLE, FOLDER_VARIABLE
from myriad.sbatch.destination import Destination, Server
from myriad.sbatch.directives import Directives
from myriad.specs.real_jobs import MOST_JOBS_IN_SWEEP

_MOST_DEPENDENCIES = 1000


def fields_of(
    given: Directives, name: str, destination: Destination, server: Server | None
) -> dict[str, Any]:
    name = given.take("job-name", str) or name
    fields, variables = _size(given, destination)
    given.take("requeue", str)
    fields |= {
        "name": name,
        "time_limit": given.take("time", slurm.time_limit_s),
        "requeue": given.take("no-requeue", str) is None,
        "after": given.take("dependency", lambda text: _predecessors(text, server)),
        "pool": destination.pool,
    }
    variables |= {"JOB_NAME": name, "JOB_PARTITION": given.peek("partition")}
    env = given.take("export", lambda text: slurm.exported(text, os.environ)) or {}
    if indexes := given.take("array", lambda text: slurm.array_indexes(text, MOST_JOBS_IN_SWEEP)):
        fields["sweep"] = {"SLURM_ARRAY_TASK_ID": indexes}
        fields["max_parallel"] = given.take("array", slurm.array_limit)
        env[ARRAY_VARIABLE] = given.peek("array") or ""
    if folder := given.take("chdir", _folder):
        env |= {FOLDER_VARIABLE: folder, "SLURM_SUBMIT_DIR": os.path.abspath(".")}  # noqa: PTH100
    for option, variable in slurm.PASSED_ON.items() if destination.is_own_slurm else ():
        if value := given.take(option, slurm.plain_value):
            env[variable] = value
    env |= {f"SLURM_{name}": str(value) for name, value in variables.items() if value}
    given.note_the_rest()
    return fields | {"env": env}


def _folder(text: str) -> str:
    if not text or re.search(r"^~|\$", text):
        raise ValueError(f"{text[:40]!r} should be a plain path, since Slurm expands no ~ or $")
    return os.path.abspath(text)  # noqa: PTH100


def _size(given: Directives, destination: Destination) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields, and the variables from which `srun` takes its defaults."""
    variables, has = _counts(given), destination.chips_in_node
    nodes, tasks, gpus = variables["NNODES"] or 1, variables["NTASKS"], variables["GPUS"]
    # It gives all of each node's GPUs, so some scripts ask for them in no other way.
    if is_whole := bool(has and given.peek("exclusive") == "" and gpus in (0, nodes * has)):
        given.take("exclusive", str)
        gpus = variables["GPUS"] = 0 if destination.chips_are_cores else nodes * has
    node_tasks, node_gpus = math.ceil((tasks or nodes) / nodes), math.ceil(gpus / nodes)
    per_task, per_gpu = (given.take(n, slurm.count) for n in ("cpus-per-task", "cpus-per-gpu"))
    cpus = (per_task or 0) * node_tasks or (per_gpu or 0) * node_gpus
    node_cpus, chips = cpus or node_tasks, max(gpus, nodes)
    memory = {n: given.take(n, slurm.mebibytes) for n in ("mem", "mem-per-cpu", "mem-per-gpu")}
    times = (1, node_cpus, node_gpus)
    mebibytes = max((size or 0) * each for size, each in zip(memory.values(), times, strict=True))
    if destination.chips_are_cores and not gpus:
        node_cpus = max(node_cpus, has * is_whole)
        chips = node_cpus * nodes
    elif destination.is_slurm and not gpus:
        given.notes.append("The script asks for no GPU, but takes one, since its pool is of GPUs.")
    if memory["mem"] == 0 and chips != nodes * has:
        given.note("mem", "0 gives its chips' part of a node's memory, and not all of it")
    needs = {"cpus": 0 if is_whole else cpus, "memory": mebibytes << 20}
    needs = _when_packed(needs, min(nodes, has * nodes // chips), destination)
    return {"chips": chips} | {name: need or None for name, need in needs.items()}, variables | {
        "CPUS_PER_TASK": per_task,
        "CPUS_PER_GPU": per_gpu,
        "CPUS_ON_NODE": node_cpus,
        "MEM_PER_NODE": memory["mem"],
        "MEM_PER_CPU": memory["mem-per-cpu"],
        "MEM_PER_GPU": memory["mem-per-gpu"],
    }


def _when_packed(needs: dict[str, int], count: int, destination: Destination) -> dict[str, int]:
    """One of Slurm's nodes that holds `count` of the script's is asked for what they all need."""
    if count < 2 or not destination.is_slurm:
        return needs
    has = {name: min(getattr(node, name) for node in destination.nodes) for name in needs}
    return {name: max(min(need * count, has[name]), need) for name, need in needs.items()}


def _counts(given: Directives) -> dict[str, Any]:
    """Nodes, tasks and GPUs, each of which Slurm can work out from the others."""
    nodes, tasks = given.take("nodes", slurm.fewest_nodes), given.take("ntasks", slurm.count)
    tasks_per_node = given.take("ntasks-per-node", slurm.count)
    gpus, gpus_per_task = (given.take(n, slurm.gpu_count) for n in ("gpus", "gpus-per-task"))
    gpus_per_node = given.take("gpus-per-node", slurm.gpu_count)
    gpus_per_node = given.take("gres", slurm.gres_gpus) or gpus_per_node
    for entry in filter(None, (given.peek("gres") or "").split(",")):
        if not re.match(r"(gres[/:])?gpu(:|$)|none$", entry):
            given.note("gres", f"{entry[:40]!r} is not translated")
    if gpus and gpus_per_task and not tasks:
        tasks = max(gpus // gpus_per_task, 1)
    if gpus_per_node and (all_gpus := gpus or (gpus_per_task or 0) * (tasks or 0)):
        nodes = max(nodes or 1, math.ceil(all_gpus / gpus_per_node))
    if tasks and tasks_per_node:
        nodes = max(nodes or 1, math.ceil(tasks / tasks_per_node))
    if tasks_per_node and not tasks:
        tasks = tasks_per_node * (nodes or 1)
    if gpus_per_task and not tasks:
        tasks = nodes or 1
    if nodes and tasks:
        nodes = min(nodes, tasks)
    spanned = nodes or 1
    gpus = gpus or (gpus_per_node or 0) * spanned or (gpus_per_task or 0) * (tasks or 0)
    if (tasks_per_gpu := given.take("ntasks-per-gpu", slurm.count)) is not None:
        gpus = gpus or max(math.ceil((tasks or 1) / tasks_per_gpu), spanned)
        tasks = tasks or gpus * tasks_per_gpu
    return {
        "NNODES": nodes,
        "NTASKS": tasks,
        "NTASKS_PER_NODE": tasks_per_node,
        "GPUS": gpus,
        "GPUS_PER_NODE": gpus_per_node,
        "GPUS_PER_TASK": gpus_per_task,
    }


def _predecessors(text: str, server: Server | None) -> list[str]:
    ids = []
    for condition in text.split(","):
        kind, _, jobs = condition.partition(":")
        if kind != "afterok" or "?" in jobs:
            raise ValueError("only afterok can be translated, which waits for all to succeed")
        ids += jobs.split(":")
    if wrong := [each for each in ids if not re.fullmatch(r"((job|sweep)-)?[0-9]{1,17}", each)]:
        raise ValueError(f"{wrong[0][:40]!r} should be the id of a job or a sweep")
    if len(ids) > _MOST_DEPENDENCIES:
        raise ValueError(f"names more than the limit of {_MOST_DEPENDENCIES:,} jobs")
    # In Slurm, the number of an array's first job stands for the whole array.
    sweeps = {server.job(each).sweep for each in ids if each.isdigit()} if server else set()
    return [f"sweep-{each}" if f"sweep-{each}" in sweeps else each for each in ids]
