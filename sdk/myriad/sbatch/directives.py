"""The `#SBATCH` lines of a script, and the fields of a job that they stand for."""

import math
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from myriad.errors import InvalidInput
from myriad.resources import Job
from myriad.sbatch import options as slurm
from myriad.specs.real_jobs import MOST_JOBS_IN_SWEEP
from myriad.typos import typo_of

T = TypeVar("T")

_MOST_DEPENDENCIES = 1000
# A job that ran without these would do what its author did not want.
_REFUSED = {
    "begin": "a job cannot be held until a time",
    "hold": "a job cannot be held",
    "container": "a script cannot run in a container. Submit a `command` with an `image`",
    "container-image": "a script cannot run in a container. Submit a `command` with an `image`",
    "input": "a job has no standard input. Redirect it in the script",
    "wrap": "use `myriad run -- COMMAND`",
    "test-only": "use `myriad submit --dry-run`",
}
_INSTEAD = {
    **dict.fromkeys(["output", "error", "open-mode"], "`myriad logs` has the output"),
    **dict.fromkeys(["mail-type", "mail-user"], "a `webhook` can tell of the end"),
    **dict.fromkeys(["account", "qos"], "the job belongs to your token's tenant"),
    **dict.fromkeys(["nice", "priority"], "set `priority`"),
    **dict.fromkeys(["constraint", "nodelist", "exclude"], "choose a `pool`"),
    "signal": "a job gets SIGTERM when it is stopped, and then has its `grace`",
    "chdir": "a job works in a folder of its own",
    "exclusive": "the job's chips are its own, but it may share a node",
}


class Server(Protocol):
    def cluster(self) -> Any: ...

    def job(self, job_id: str) -> Job: ...


class Directives:
    """Whatever is not taken from it is, in the end, named as left out."""

    def __init__(self, path: Path, script: str) -> None:
        self._path = path
        self._options: dict[str, tuple[int, str]] = {}
        self._taken: set[str] = set()
        self.notes: list[str] = []
        has_begun = False
        for number, line in enumerate(script.split("\n"), 1):
            if line.startswith("#SBATCH") and not has_begun:
                self._read(number, line.removeprefix("#SBATCH"))
            elif re.match(r"\s*#SBATCH\s+-", line):
                why = "follows a command" if has_begun else "is indented"
                self.notes.append(f"{path}:{number}: this #SBATCH {why}, so Slurm ignores it too.")
            has_begun |= line.strip()[:1] not in ("", "#")
        for name in sorted(self._options.keys() & _REFUSED.keys()):
            raise self.error(name, f"cannot be translated: {_REFUSED[name]}")

    def take(self, name: str, read: Callable[[str], T]) -> T | None:
        self._taken.add(name)
        try:
            return read(self._options[name][1]) if name in self._options else None
        except ValueError as error:
            raise self.error(name, str(error)) from None

    def note(self, name: str, text: str) -> None:
        self.notes.append(f"{self._path}:{self._options[name][0]}: --{name[:40]}: {text}.")

    def error(self, name: str, problem: str) -> InvalidInput:
        place = f"{self._path}:{self._options[name][0]}"
        return InvalidInput(f"{place}: --{name}: {problem}.", "INVALID_SPEC")

    def note_the_rest(self) -> None:
        for name in (name for name in self._options if name not in self._taken):
            self.note(name, "not translated" + (f"; {_INSTEAD[name]}" if name in _INSTEAD else ""))

    def _read(self, number: int, text: str) -> None:
        try:
            options, rest = slurm.parse(shlex.split(text.replace("\xa0", " "), comments=True))
            if rest and rest[0].lower() in ("hetjob", "packjob"):
                raise ValueError("a heterogeneous job cannot be translated")
            if rest:
                raise ValueError(f"{rest[0][:40]!r} is not an option. Write it like --nodes=2")
            for name in options.keys() - slurm.KNOWN:
                if meant := typo_of(name, sorted(slurm.KNOWN)):
                    raise ValueError(f"--{name} is unknown. Slurm has --{meant}")
        except ValueError as error:
            raise InvalidInput(f"{self._path}:{number}: {error}.", "INVALID_SPEC") from None
        if options.keys() & {"requeue", "no-requeue"}:  # The later wins, as with any option.
            self._options.pop("no-requeue", None)
        self._options |= {name: (number, value) for name, value in options.items()}


def fields_of(given: Directives, name: str, server: Server | None) -> dict[str, Any]:
    name = given.take("job-name", str) or name
    fields, variables = _size(given)
    given.take("requeue", str)
    fields |= {
        "name": name,
        "time_limit": given.take("time", slurm.time_limit_s),
        "requeue": given.take("no-requeue", str) is None,
        "after": given.take("dependency", lambda text: _predecessors(text, server)),
        "pool": _pool(given, server),
    }
    variables |= {"JOB_NAME": name, "JOB_PARTITION": given.take("partition", str)}
    env = given.take("export", lambda text: slurm.exported(text, os.environ)) or {}
    if given.take("export", lambda text: "ALL" in text.upper().split(",")):
        given.note("export", "only the variables that it names are sent, and not ALL")
    if indexes := given.take("array", lambda text: slurm.array_indexes(text, MOST_JOBS_IN_SWEEP)):
        fields["sweep"] = {"SLURM_ARRAY_TASK_ID": indexes}
        env["MYRIAD_SBATCH_ARRAY"] = array = given.take("array", str) or ""
        if "%" in array:
            given.note("array", "% is not translated; the tenant's quota limits how many run")
    env |= {f"SLURM_{name}": str(value) for name, value in variables.items() if value}
    given.note_the_rest()
    return fields | {"env": env}


def _size(given: Directives) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields, and the variables from which `srun` takes its defaults."""
    nodes, tasks = given.take("nodes", slurm.fewest_nodes), given.take("ntasks", slurm.count)
    tasks_per_node = given.take("ntasks-per-node", slurm.count)
    gpus, gpus_per_task = (given.take(n, slurm.gpu_count) for n in ("gpus", "gpus-per-task"))
    gres_gpus = given.take("gres", slurm.gres_gpus)
    gpus_per_node = given.take("gpus-per-node", slurm.gpu_count) or gres_gpus
    _note_kinds(given)
    if tasks and tasks_per_node and not nodes:
        nodes = math.ceil(tasks / tasks_per_node)
    if tasks_per_node and not tasks:
        tasks = tasks_per_node * (nodes or 1)
    if gpus and gpus_per_task and not tasks:
        tasks = max(gpus // gpus_per_task, 1)
    if nodes and tasks:
        nodes = min(nodes, tasks)
    spanned = nodes or 1
    gpus = gpus or (gpus_per_node or 0) * spanned or (gpus_per_task or 0) * (tasks or spanned)
    if (tasks_per_gpu := given.take("ntasks-per-gpu", slurm.count)) is not None:
        gpus = gpus or math.ceil((tasks or 1) / tasks_per_gpu)
        tasks = tasks or gpus * tasks_per_gpu
    node_tasks, node_gpus = math.ceil((tasks or spanned) / spanned), math.ceil(gpus / spanned)
    per_task, per_gpu = (given.take(n, slurm.count) for n in ("cpus-per-task", "cpus-per-gpu"))
    cpus = (per_task or 0) * node_tasks or (per_gpu or 0) * node_gpus
    memory = {n: given.take(n, slurm.mebibytes) for n in ("mem", "mem-per-cpu", "mem-per-gpu")}
    if memory["mem"] == 0:
        given.note("mem", "0, for all of a node's memory, is not translated; give a size")
    times = (1, cpus or node_tasks, node_gpus)
    mebibytes = max((size or 0) * each for size, each in zip(memory.values(), times, strict=True))
    fields = {"chips": max(gpus, spanned), "cpus": cpus or None, "memory": mebibytes << 20 or None}
    return fields, {
        "NNODES": nodes,
        "NTASKS": tasks,
        "NTASKS_PER_NODE": tasks_per_node,
        "CPUS_PER_TASK": per_task,
        "CPUS_PER_GPU": per_gpu,
        "CPUS_ON_NODE": cpus or node_tasks,
        "GPUS": gpus,
        "GPUS_PER_NODE": gpus_per_node,
        "GPUS_PER_TASK": gpus_per_task,
        "MEM_PER_NODE": memory["mem"],
        "MEM_PER_CPU": memory["mem-per-cpu"],
        "MEM_PER_GPU": memory["mem-per-gpu"],
    }


def _note_kinds(given: Directives) -> None:
    for name in ("gpus", "gpus-per-node", "gpus-per-task"):
        if ":" in (given.take(name, str) or ""):
            given.note(name, "the type of GPU is not translated; choose a `pool`")
    for entry in filter(None, (given.take("gres", str) or "").split(",")):
        if not re.fullmatch(r"(gres/)?gpu(:[0-9]+)?|none", entry):
            given.note("gres", f"of {entry[:40]!r}, no more than a count of GPUs is translated")


def _pool(given: Directives, server: Server | None) -> str | None:
    if not (partitions := given.take("partition", lambda text: text.split(","))):
        return None
    known = partitions
    if server:
        pools = server.cluster().pools
        known = [pool.name for pool in pools if pool.name in partitions] or [
            pool.name for pool in pools if pool.partition in partitions
        ]
    if len(known) != 1:
        why = "a job can name only one pool" if known else "no pool has that name"
        given.note("partition", f"{why}, so the scheduler chooses")
    return known[0] if len(known) == 1 else None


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
