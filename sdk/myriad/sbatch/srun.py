"""`srun` inside a batch script: runs a step's tasks on the job's nodes."""

import fcntl
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path

from myriad.sbatch import allocation as a
from myriad.sbatch import options as slurm

_REFUSED = {"multi-prog", "het-group", "container", "container-image", "nodefile", "input"}
_WORTH_A_WARNING = {"output", "error", "time", "mpi", "distribution", "pty"}
_FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_POLL_S = 0.05


@dataclass(frozen=True)
class Step:
    # The tasks on each of its nodes, and the nodes that it may take, by their index in the job.
    tasks: list[int]
    candidates: list[int]
    # Zero if it names no GPUs, and so sees all of a node's.
    gpus_per_node: int
    gpus_per_task: int


def step_of(options: Mapping[str, str], nodes: Sequence[a.Node], job: Mapping[str, str]) -> Step:
    """Options that are left out come from the job's variables."""

    def number(name: str) -> int:
        return slurm.fewest_nodes(options[name]) if name in options else 0

    wanted, unwanted = (options.get(name, "").split(",") for name in ("nodelist", "exclude"))
    names = [node.address for node in nodes]
    if unknown := set(wanted) - {"", *names}:
        raise ValueError(f"{min(unknown)} is not one of the job's nodes")
    candidates = [
        index
        for index, name in enumerate(names)
        if (name in wanted or wanted == [""]) and name not in unwanted
    ][int(options.get("relative", 0)) :]
    named = number("nodes") or len(list(filter(None, wanted)))
    per_node = number("ntasks-per-node") or (named and int(job.get("SLURM_NTASKS_PER_NODE", 0)))
    count = named or len(candidates)
    tasks = number("ntasks") or per_node * count or int(job.get("SLURM_NTASKS", count))
    if not 0 < (count := min(count, tasks)) <= len(candidates):
        raise ValueError(f"the step asks for more nodes than the job's {len(candidates)}")
    per_node_gpus = (
        slurm.gpu_count(options.get("gpus-per-node", "0"))
        or slurm.gres_gpus(options.get("gres", ""))
        or -(-slurm.gpu_count(options.get("gpus", "0")) // count)
    )
    inherited = "0" if per_node_gpus else job.get("SLURM_GPUS_PER_TASK", "0")
    per_task = slurm.gpu_count(options.get("gpus-per-task", inherited))
    return Step(slurm.spread(tasks, count), candidates, per_node_gpus, per_task)


class Claims:
    """Steps that run side by side take different GPUs or places, and wait for them if need be."""

    def __init__(self, scratch: Path, nodes: Sequence[a.Node], may_overlap: bool) -> None:
        self._scratch, self._nodes, self._may_overlap = scratch, nodes, may_overlap
        self._tasks = slurm.spread(int(os.environ.get("SLURM_NTASKS", len(nodes))), len(nodes))

    def take(self, step: Step) -> dict[int, list[int]]:
        """The chips on each node. They are this process's until it ends."""
        has_gpus = bool(step.gpus_per_node or step.gpus_per_task)
        needs = [max(step.gpus_per_node, step.gpus_per_task * n) or n for n in step.tasks]
        sizes = [len(node.chips) for node in self._nodes] if has_gpus else self._tasks
        room = sorted((sizes[index] for index in step.candidates), reverse=True)
        fits = all(need <= size for need, size in zip(needs, room, strict=False))
        if has_gpus and not fits:
            raise ValueError("the step asks for more GPUs than the job has on its nodes")
        kind = "gpu" if has_gpus else "task"
        if self._may_overlap or not fits or (not has_gpus and sum(needs) == sum(sizes)):
            taken = {i: list(range(need)) for i, need in zip(step.candidates, needs, strict=False)}
        else:
            while not (taken := self._try(kind, step.candidates, needs, sizes)):
                time.sleep(_POLL_S)
        chips = {index: self._nodes[index].chips for index in taken}
        if has_gpus:
            return {index: [chips[index][p] for p in places] for index, places in taken.items()}
        return chips

    def _try(
        self, kind: str, candidates: Sequence[int], needs: Sequence[int], sizes: Sequence[int]
    ) -> dict[int, list[int]]:
        taken: dict[int, dict[int, int]] = {}
        with (self._scratch / "claims.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            for index in candidates:
                if len(taken) < len(needs):
                    free = self._free_places(f"{kind}-{index}", sizes[index])
                    taken[index] = dict(islice(free, need := needs[len(taken)]))
                    if len(taken[index]) < need:
                        _release(taken.pop(index))
            if len(taken) == len(needs):
                return {index: list(places) for index, places in taken.items()}
            for places in taken.values():
                _release(places)
        return {}

    def _free_places(self, prefix: str, size: int) -> Iterator[tuple[int, int]]:
        """Each with the descriptor that locks it."""
        for place in range(size):
            descriptor = os.open(self._scratch / f"{prefix}-{place}.lock", os.O_CREAT | os.O_RDWR)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
            else:
                yield place, descriptor


def _release(places: Mapping[int, int]) -> None:
    for descriptor in places.values():
        os.close(descriptor)


def main(scratch: Path, arguments: Sequence[str]) -> int:
    options, command = slurm.parse(arguments, is_srun=True)
    if refused := options.keys() & _REFUSED:
        raise ValueError(f"--{min(refused)} cannot be translated")
    if not command:
        raise ValueError("no command is given")
    for name in options:
        if (name in _WORTH_A_WARNING or name not in slurm.KNOWN) and options[name] != "none":
            print(f"srun: --{name} is not translated", file=sys.stderr)
    job = a.Allocation.load(scratch)
    step = step_of(options, job.nodes, os.environ)
    chips = Claims(scratch, job.nodes, "overlap" in options).take(step)
    now = a.digests_of(os.environ)
    changed = {n: os.environ.get(n) for n in now | job.digests if now.get(n) != job.digests.get(n)}
    changed |= slurm.exported(options.get("export", ""), os.environ)
    if "cpus-per-task" in options:
        changed["SLURM_CPUS_PER_TASK"] = options["cpus-per-task"]
    order = {
        "command": command,
        "folder": job.folder,
        "cwd": str(Path.cwd() / options.get("chdir", "")),
    }
    connections = []
    for node, task_chips, variables in _tasks(step, job.nodes, chips):
        connection = a.authenticated(socket.create_connection((node.address, node.port)), False)
        a.send_json(connection, order | {"chips": task_chips, "variables": changed | variables})
        connections.append(connection)
    return _attend(connections, "label" in options, options.get("kill-on-bad-exit", "0") != "0")


def _tasks(
    step: Step, nodes: Sequence[a.Node], chips: Mapping[int, list[int]]
) -> Iterator[tuple[a.Node, list[int], dict[str, str]]]:
    for node_id, (index, count) in enumerate(zip(chips, step.tasks, strict=True)):
        ranks = range(sum(step.tasks[:node_id]), sum(step.tasks[: node_id + 1]))
        for local_id in range(count):
            variables = {
                **dict.fromkeys(["NTASKS", "NPROCS", "STEP_NUM_TASKS"], sum(step.tasks)),
                **dict.fromkeys(["NNODES", "STEP_NUM_NODES"], len(chips)),
                **dict.fromkeys(
                    ["TASKS_PER_NODE", "STEP_TASKS_PER_NODE"], a.compressed(step.tasks)
                ),
                "STEP_NODELIST": ",".join(nodes[each].address for each in chips),
                "LAUNCH_NODE_IPADDR": nodes[0].address,
                "NODEID": node_id,
                "PROCID": ranks[local_id],
                "LOCALID": local_id,
                "GTIDS": ",".join(map(str, ranks)),
                **({"GPUS_ON_NODE": len(chips[index])} if "SLURM_GPUS" in os.environ else {}),
            }
            named = {f"SLURM_{name}": str(value) for name, value in variables.items()}
            own = chips[index][local_id * step.gpus_per_task :][: step.gpus_per_task or None]
            yield nodes[index], own, named | {"SLURMD_NODENAME": nodes[index].address}


def _attend(connections: Sequence[Connection], labels: bool, kills_on_error: bool) -> int:
    """Returns the highest exit status."""
    sending, printing = threading.RLock(), threading.Lock()

    def tell_all(message: bytes) -> None:
        for connection in connections:
            with sending, suppress(OSError):
                connection.send_bytes(message)

    def forward_input() -> None:
        with suppress(OSError):
            while data := os.read(0, 2**16):
                tell_all(a.STDIN + data)
        tell_all(a.STDIN)

    def follow(rank: int) -> int:
        status, label = 1, b"%d: " % rank if labels else b""
        with suppress(EOFError, OSError):
            while (message := connections[rank].recv_bytes())[:1] != a.EXIT:
                stream = sys.stdout.buffer if message[:1] == a.STDOUT else sys.stderr.buffer
                with printing, suppress(OSError):
                    stream.write(label + message[1:])
                    stream.flush()
            status = int(message[1:])
        if status:
            print(f"srun: task {rank} exited with status {status}", file=sys.stderr)
        if status and kills_on_error:
            tell_all(a.SIGNAL + b"%d" % signal.SIGKILL)
        return status

    for forwarded in _FORWARDED:
        signal.signal(forwarded, lambda number, _: tell_all(a.SIGNAL + b"%d" % number))
    threading.Thread(target=forward_input, daemon=True).start()
    with ThreadPoolExecutor(len(connections)) as threads:
        return max(threads.map(follow, range(len(connections))))


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
    except (ValueError, OSError) as error:
        sys.exit(f"srun: error: {error}.")
