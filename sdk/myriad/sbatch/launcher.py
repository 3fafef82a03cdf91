"""The command of a job that was a batch script. It runs once on each tray.

As under Slurm, only the first runs the script. Each tray has an agent, on which the script's `srun`
starts tasks.
"""

import os
import queue
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection
from pathlib import Path

from myriad.sbatch import allocation as a
from myriad.sbatch import options as slurm
from myriad.sbatch import shell
from myriad.sbatch.agent import Agent, listening, with_devices

_MEETING_S = 600.0
# Slurm sets none of these, and `torchrun` or a framework would take them for its own.
_UNSET = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "NODE_RANK", "NNODES", a.SCRIPT_VARIABLE)
_SCONTROL = """#!/bin/sh
case "$1 $2" in
"show hostname" | "show hostnames") echo "${3:-$SLURM_JOB_NODELIST}" | tr , '\\n' ;;
*) echo "scontrol: only 'show hostnames' is translated" >&2; exit 1 ;;
esac
"""


def main() -> int:
    master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    environment = _with_login(
        {n: v for n, v in os.environ.items() if n not in _UNSET and not n.startswith("PET_")}
    )
    try:
        os.chdir(folder := os.environ.get(a.FOLDER_VARIABLE, "."))
    except OSError as error:
        sys.exit(f"The script cannot work in {folder}, its --chdir: {error.strerror}.")
    is_first = os.environ["NODE_RANK"] == "0"
    connected = None if is_first else _connect(master)
    agent = Agent(connected.getsockname()[0] if connected else master[0], environment)
    signal.signal(signal.SIGTERM, lambda *_: agent.stopping.set())
    tray = a.Node(agent.address, agent.port, list(range(int(os.environ["MYRIAD_TRAY_CHIPS"]))))
    status = 0
    if connected:
        first = a.authenticated(connected, is_server=False)
        a.send_json(first, [int(os.environ["NODE_RANK"]), vars(tray)])
        with suppress(EOFError, OSError):
            first.recv_bytes()  # The first tray hangs up when the script has ended.
    else:
        others = _meet(master, int(os.environ["NNODES"]) - 1)
        status = _run_script(_nodes([tray, *others.values()]), environment)
    agent.finish()
    return status


def _with_login(environment: dict[str, str]) -> dict[str, str]:
    if not (packed := environment.pop(a.LOGIN_VARIABLE, "")):
        return environment
    login = shell.unpacked(packed)
    if not Path(login.get("HOME", "/")).is_dir():  # It came from a laptop, say.
        print(f"[This node has no {login['HOME']}, so ~ is the job's folder.]", file=sys.stderr)
        return environment
    folders = filter(None, [login.get("PATH"), environment["PATH"]])
    return environment | login | {"PATH": os.pathsep.join(folders)}


def _connect(master: tuple[str, int]) -> socket.socket:
    deadline = time.monotonic() + _MEETING_S
    while time.monotonic() < deadline:
        with suppress(OSError):
            return socket.create_connection(master)
        time.sleep(0.05)
    sys.exit("The job's first node did not answer.")


def _meet(master: tuple[str, int], count: int) -> dict[Connection, a.Node]:
    """The other trays, in rank order. The port is then free for the script."""
    arrivals: queue.Queue[tuple[int, Connection, a.Node]] = queue.Queue()

    def greet(connected: socket.socket) -> None:
        with suppress(OSError, EOFError, AuthenticationError):
            rank, tray = a.receive_json(connection := a.authenticated(connected, is_server=True))
            arrivals.put((rank, connection, a.Node(**tray)))

    deadline = time.monotonic() + _MEETING_S
    with listening(*master) as listener:
        listener.settimeout(0.05)
        while arrivals.qsize() < count:
            if time.monotonic() > deadline:
                sys.exit("Not all of the job's nodes have started.")
            with suppress(TimeoutError):
                threading.Thread(target=greet, args=[listener.accept()[0]], daemon=True).start()
    return {connection: tray for _, connection, tray in sorted(arrivals.queue, key=lambda e: e[0])}


def _nodes(trays: list[a.Node]) -> list[a.Node]:
    """As many as the script asked for, if each can have its chips on one tray."""
    wanted = int(os.environ.get("SLURM_NNODES", len(trays)))
    each, extra = divmod(sum(len(tray.chips) for tray in trays), wanted)
    if each and not extra and not any(len(tray.chips) % each for tray in trays):
        return [
            a.Node(tray.address, tray.port, tray.chips[first : first + each])
            for tray in trays
            for first in range(0, len(tray.chips), each)
        ]
    if wanted != len(trays):
        print(f"[The job's chips lie on {len(trays)} nodes, not on {wanted}.]", file=sys.stderr)
    return trays


def _job_variables(nodes: list[a.Node]) -> dict[str, str]:
    given, number = os.environ, int(os.environ["MYRIAD_JOB_ID"].removeprefix("job-"))
    tasks, names = int(given.get("SLURM_NTASKS", len(nodes))), ",".join(n.address for n in nodes)
    cpus = [int(given.get("SLURM_CPUS_ON_NODE", 1))] * len(nodes)
    variables = {
        **dict.fromkeys(["JOB_ID", "JOBID"], number),
        **dict.fromkeys(["NNODES", "JOB_NUM_NODES"], len(nodes)),
        **dict.fromkeys(["NODELIST", "JOB_NODELIST"], names),
        **dict.fromkeys(["NODEID", "PROCID", "LOCALID", "GTIDS"], 0),
        "NPROCS": given.get("SLURM_NTASKS"),
        "TASKS_PER_NODE": a.compressed(slurm.spread(tasks, len(nodes))),
        "JOB_CPUS_PER_NODE": a.compressed(cpus),
        "GPUS_ON_NODE": len(nodes[0].chips) if "SLURM_GPUS" in given else None,
        "RESTART_COUNT": int(given.get("MYRIAD_RESTARTS", 0)) or None,
        "SUBMIT_DIR": given.get("SLURM_SUBMIT_DIR", Path.cwd()),
    }
    if array := given.get(a.ARRAY_VARIABLE):
        indexes = slurm.array_indexes(array, sys.maxsize - 1)
        variables |= {
            "ARRAY_JOB_ID": number - indexes.index(int(given["SLURM_ARRAY_TASK_ID"])),
            "ARRAY_TASK_COUNT": len(indexes),
            "ARRAY_TASK_MIN": indexes[0],
            "ARRAY_TASK_MAX": indexes[-1],
            "ARRAY_TASK_STEP": array.partition("%")[0].partition(":")[2].partition(",")[0] or 1,
        }
    named = {f"SLURM_{name}": str(value) for name, value in variables.items() if value is not None}
    return named | {"SLURMD_NODENAME": nodes[0].address}


def _bash_start(folder: str, earlier: str | None) -> str:
    """Bash reads it after the profile, which under `bash -l` may have put Slurm's `srun` first."""
    rest = f'BASH_ENV={shlex.quote(earlier)}; . "$BASH_ENV"' if earlier else "unset BASH_ENV"
    return f"{rest}\nPATH={shlex.quote(folder)}:$PATH\n"


def _run_script(nodes: list[a.Node], environment: dict[str, str]) -> int:
    script = os.environ[a.SCRIPT_VARIABLE]
    # As the kernel reads it: a program, and at most one argument.
    interpreter = script.partition("\n")[0][2:].split(None, 1) if script.startswith("#!") else []
    with tempfile.TemporaryDirectory(prefix="sbatch-", ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        srun = shlex.join([sys.executable, "-E", "-P", "-m", "myriad.sbatch.srun", name])
        # Dash would drop exported functions, such as `module`. With -p, Bash only passes them on.
        wrapper = f"{bash} -p" if (bash := shutil.which("bash")) else "/bin/sh"
        programs = {"srun": f'#!{wrapper}\nexec {srun} "$@"\n', "scontrol": _SCONTROL}
        programs["bash_env"] = _bash_start(name, environment.get("BASH_ENV"))
        for program, text in (programs | {"slurm_script": script}).items():
            (scratch / program).write_bytes(os.fsencode(text))
            (scratch / program).chmod(0o700)
        environment = with_devices(environment, nodes[0].chips)
        environment["PATH"] = f"{name}{os.pathsep}{environment['PATH']}"
        a.Allocation(nodes, str(Path.cwd()), a.digests_of(environment)).save(scratch)
        command = [*map(str.strip, interpreter or ["bash"]), str(scratch / "slurm_script")]
        environment |= _job_variables(nodes) | {"BASH_ENV": str(scratch / "bash_env")}
        try:
            status = subprocess.call([*command, *sys.argv[1:]], env=environment)
        except OSError as error:
            print(f"Cannot run {command[0]}: {error.strerror}.", file=sys.stderr)
            return 127
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
