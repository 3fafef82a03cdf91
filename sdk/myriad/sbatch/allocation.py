"""What a script's launcher and its `srun` share: the nodes, the variables, and connections."""

import hashlib
import json
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any, Self

SCRIPT_VARIABLE = "MYRIAD_SBATCH_SCRIPT"
KEY_VARIABLE = "MYRIAD_SBATCH_KEY"
ARRAY_VARIABLE = "MYRIAD_SBATCH_ARRAY"
FOLDER_VARIABLE = "MYRIAD_SBATCH_FOLDER"
LOGIN_VARIABLE = "MYRIAD_SBATCH_LOGIN"
# A message's first byte. The rest is data, a signal's number or an exit status.
STDIN, STDOUT, STDERR, SIGNAL, EXIT = b"0", b"1", b"2", b"s", b"x"

# Each is set where Slurm would set it.
_SET = """ARRAY_JOB_ID ARRAY_TASK_COUNT ARRAY_TASK_ID ARRAY_TASK_MAX ARRAY_TASK_MIN ARRAY_TASK_STEP
    CPUS_ON_NODE CPUS_PER_GPU CPUS_PER_TASK GPUS GPUS_ON_NODE GPUS_PER_NODE GPUS_PER_TASK GTIDS
    JOB_CPUS_PER_NODE JOB_ID JOB_NAME JOB_NODELIST JOB_NUM_NODES JOB_PARTITION JOBID
    LAUNCH_NODE_IPADDR LOCALID MEM_PER_CPU MEM_PER_GPU MEM_PER_NODE NNODES NODEID NODELIST NPROCS
    NTASKS NTASKS_PER_NODE PROCID RESTART_COUNT STEP_NODELIST STEP_NUM_NODES STEP_NUM_TASKS
    STEP_TASKS_PER_NODE SUBMIT_DIR TASKS_PER_NODE"""
SET_VARIABLES = frozenset({"SLURMD_NODENAME", *(f"SLURM_{name}" for name in _SET.split())})


@dataclass(frozen=True)
class Node:
    """One of the script's nodes. A tray is several, if it holds that many nodes' chips."""

    # Also its name, so that other nodes can reach what runs on it.
    address: str
    port: int
    # Places among the job's chips on its tray.
    chips: list[int]


@dataclass(frozen=True)
class Allocation:
    nodes: list[Node]
    # On the first node. Others may have the job's folder at another path.
    folder: str
    # Of the script's variables at its start. Those that it leaves alone keep each node's own value.
    digests: dict[str, str]

    def save(self, scratch: Path) -> None:
        (scratch / "allocation.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, scratch: Path) -> Self:
        fields = json.loads((scratch / "allocation.json").read_text())
        return cls(**fields | {"nodes": [Node(**node) for node in fields["nodes"]]})


def digests_of(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: hashlib.sha256(os.fsencode(v)).hexdigest() for name, v in environment.items()}


def compressed(counts: Sequence[int]) -> str:
    """As Slurm writes them: `2(x3),1`."""
    runs = ((count, len(list(run))) for count, run in groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def authenticated(connected: socket.socket, is_server: bool) -> Connection:
    """Both ends prove that they belong to this job."""
    connection, key = Connection(connected.detach()), os.environ[KEY_VARIABLE].encode()
    for step in (deliver_challenge, answer_challenge)[:: 1 if is_server else -1]:
        step(connection, key)
    return connection


def send_json(connection: Connection, value: object) -> None:
    connection.send_bytes(json.dumps(value).encode())


def receive_json(connection: Connection) -> Any:
    return json.loads(connection.recv_bytes())
