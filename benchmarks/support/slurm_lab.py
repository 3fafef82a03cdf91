"""A real, throwaway Slurm: a controller, and a daemon with stand-in GPUs for each node.

It trusts whoever connects, so it runs only in namespaces of its own, which have loopback alone
and whose processes end with the first. `.ci/run` unpacks Debian's packages into `PACKAGES`.
"""

import os
import platform
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

PACKAGES = Path(sys.prefix, "slurm")
_UNSHARE = "unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"
_START_WALL_S = 180.0


@cache
def problem() -> str:
    """Why there can be no lab here. Empty if there can."""
    if not (PACKAGES / "usr/sbin/slurmd-wlm").exists():
        return f"Slurm is not unpacked in {PACKAGES}, as .ci/run does it"
    if os.geteuid() or not (shutil.which("ip") and shutil.which("unshare")):
        return "a Slurm of its own needs root, `ip` and `unshare`"
    refusal = subprocess.run([*_UNSHARE, "true"], capture_output=True, text=True).stderr.strip()
    return refusal and f"a Slurm of its own needs namespaces: {refusal}"


def isolated(module: str, *arguments: str | Path) -> list[str]:
    """The command for a program that calls `start`. A shell reaps Slurm's orphans."""
    python = sys.executable, "-m", module, *map(str, arguments)
    return [*_UNSHARE, "sh", "-c", '"$@"; exit', "lab", *python]


def slurm(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, cwd="/")
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr}")
    return done.stdout.strip()


def use_packages() -> Path:
    """Let this process's children find Slurm's programs. Returns the folder of its plug-ins."""
    libraries = PACKAGES / f"usr/lib/{platform.machine()}-linux-gnu"
    os.environ["LD_LIBRARY_PATH"] = f"{libraries}/slurm-wlm:{libraries}"
    os.environ["PATH"] = f"{PACKAGES}/usr/bin:{os.environ['PATH']}"
    return libraries / "slurm-wlm"


def start(
    folder: Path, partitions: Mapping[str, Sequence[Sequence[str]]], gpus: Mapping[str, int]
) -> None:
    """`partitions` list the nodes under each leaf switch. Jobs in `urgent` preempt any other."""
    if os.getppid() != 1:
        raise RuntimeError("Run this program with `isolated`.")
    slurm("ip", "link", "set", "lo", "up")
    slurm("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    slurm("hostname", "localhost")
    plugins = use_packages()
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    nodes = _configure(folder, plugins, partitions, gpus)
    # Under any other names, they ignore the GPUs.
    for daemon in ("slurmctld", "slurmd", "slurmstepd"):
        shutil.copy(PACKAGES / f"usr/sbin/{daemon}-wlm", folder / daemon)
    stepd = folder / "slurmstepd"
    controller: dict[str, list[object]] = {"controller": [folder / "slurmctld", "-D", "-c"]}
    daemons: dict[str, list[object]] = {
        node: [folder / "slurmd", "-D", "-N", node, "-d", stepd] for node in nodes
    }
    for name, command in (controller | daemons).items():
        (folder / name).mkdir()
        with (folder / f"{name}.log").open("w") as log:
            subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
        _wait_for(folder, ["scontrol", "ping"] if name == "controller" else ["true"], "")
    _wait_for(folder, ["sinfo", "--noheader", "--format=%t"], "idle")


def _wait_for(folder: Path, command: list[str], answer: str) -> None:
    deadline_s = time.monotonic() + _START_WALL_S
    while True:
        done = subprocess.run(command, capture_output=True, text=True)
        if not done.returncode and answer in ("", done.stdout.strip()):
            return
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"Slurm did not start:\n{(folder / 'controller.log').read_text()}")
        time.sleep(0.1)


def _configure(
    folder: Path,
    plugins: Path,
    partitions: Mapping[str, Sequence[Sequence[str]]],
    gpus: Mapping[str, int],
) -> list[str]:
    folder.mkdir()
    settings = f"""
        ClusterName=lab SlurmctldHost=localhost(127.0.0.1) SlurmUser=root MailProg=/bin/true
        AuthType=auth/none CredType=cred/none PluginDir={plugins}
        StateSaveLocation={folder}/controller SlurmctldPidFile={folder}/controller.pid
        SlurmdSpoolDir={folder}/%n SlurmdPidFile={folder}/%n.pid SlurmdParameters=config_overrides
        ProctrackType=proctrack/linuxproc TaskPlugin=task/none MessageTimeout=60 ReturnToService=1
        SelectType=select/cons_tres SelectTypeParameters=CR_CPU_Memory DefMemPerCPU=100
        SchedulerParameters=bf_interval=1,bf_resolution=1,batch_sched_delay=0,sched_min_interval=0
        TopologyPlugin=topology/tree GresTypes=gpu EnforcePartLimits=ALL
        PreemptType=preempt/partition_prio PreemptMode=CANCEL MinJobAge=3600
    """.split()
    nodes: list[str] = []
    leaves: list[str] = []
    gres = []
    for partition, groups in partitions.items():
        count, own = gpus[partition], [node for group in groups for node in group]
        for node in own:
            place = f"NodeHostname=localhost NodeAddr=127.0.0.1 Port={20000 + len(nodes)}"
            has = f"CPUs=16 RealMemory=16000 Gres=gpu:h100:{count}"
            settings.append(f"NodeName={node} {place} {has}")
            files = ",".join(f"{folder}/gpu{number}" for number in range(count))
            gres.append(f"NodeName={node} Name=gpu Type=h100 File={files}")
            nodes.append(node)
        settings.append(f"PartitionName={partition} Nodes={','.join(own)} MaxTime=1-00:00")
        leaves += [",".join(group) for group in groups]
    settings.append("PartitionName=urgent Nodes=ALL PriorityTier=10")
    topology = [f"SwitchName=leaf{number} Nodes={each}" for number, each in enumerate(leaves)]
    topology.append(f"SwitchName=spine Switches=leaf[0-{len(leaves) - 1}]")
    for name, lines in {"slurm": settings, "gres": gres, "topology": topology}.items():
        (folder / f"{name}.conf").write_text("\n".join([*lines, ""]))
    for number in range(max(gpus.values())):
        os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    return nodes
