"""Times `salloc` on 2,560 emulated four-CPU nodes.

It runs in a network namespace of its own, since the controller calls on its nodes' ports.
"""

import getpass
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.support import slurm_lab

NODES, NODES_PER_CABINET, CABINETS_PER_POD = 2560, 16, 4


def salloc_times_s(node_counts: list[int]) -> list[float]:
    command = ["unshare", "-n", sys.executable, "-m", __name__, *map(str, node_counts)]
    return list(json.loads(subprocess.check_output(command)))


def _configure(folder: Path) -> None:
    cabinets = NODES // NODES_PER_CABINET
    pods = cabinets // CABINETS_PER_POD

    def run_of(prefix: str, index: int, size: int) -> str:
        return f"{prefix}[{index * size}-{(index + 1) * size - 1}]"

    topology = [
        *(f"SwitchName=c{c} Nodes={run_of('n', c, NODES_PER_CABINET)}" for c in range(cabinets)),
        *(f"SwitchName=p{p} Switches={run_of('c', p, CABINETS_PER_POD)}" for p in range(pods)),
        f"SwitchName=spine Switches={run_of('p', 0, pods)}",
    ]
    settings = [
        "ClusterName=bench",
        f"SlurmctldHost={socket.gethostname().split('.')[0]}(127.0.0.1)",
        f"SlurmUser={getpass.getuser()}",
        f"PluginDir={slurm_lab.use_packages()}",
        "AuthType=auth/none",
        "CredType=cred/none",
        "SlurmdTimeout=0",
        "SelectType=select/cons_tres",
        "TopologyPlugin=topology/tree",
        f"StateSaveLocation={folder}",
        f"SlurmctldPidFile={folder}/pid",
        # One line for all: `salloc` reads this file too, and a line each would cost it 200 ms.
        f"NodeName={run_of('n', 0, NODES)} NodeAddr=127.0.0.1 CPUs=4 State=IDLE"
        f" Port=[10000-{10000 + NODES - 1}]",
        "PartitionName=all Nodes=ALL Default=YES",
    ]
    (folder / "topology.conf").write_text("\n".join(topology) + "\n")
    (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")


def _measure(node_counts: list[int]) -> list[float]:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    program = slurm_lab.PACKAGES / "usr/sbin/slurmctld-wlm"
    with subprocess.Popen([program, "-D", "-c"], **quiet) as controller:
        try:
            time.sleep(3)
            subprocess.run(["sinfo"], check=True, timeout=60, **quiet)
            times_s = []
            for nodes in node_counts:
                command = ["salloc", "--no-shell", "--exclusive", f"--nodes={nodes}"]
                start = time.perf_counter()
                subprocess.run(command, check=True, **quiet)
                times_s.append(time.perf_counter() - start)
            return times_s
        finally:
            controller.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        _configure(Path(scratch))
        print(json.dumps(_measure([int(count) for count in sys.argv[1:]])))
