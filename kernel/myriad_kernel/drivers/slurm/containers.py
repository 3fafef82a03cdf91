"""Runs a rank in the job's `image`, with what the site has for that."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from myriad_kernel.drivers.node.hardware.stacks import Stack
from myriad_kernel.drivers.node.launch import Launch
from myriad_kernel.drivers.node.sandbox import Mount

# The site's settings for the two.
PREFIXES = ("APPTAINER_", "ENROOT_")


def in_apptainer(launch: Launch, mounts: Sequence[Mount], stack: Stack, cache: Path) -> Launch:
    command = (
        *("apptainer", "exec", *stack.apptainer),
        *(f"--home={launch.folder}", f"--pwd={launch.folder}"),
        *(f"--bind={_bind(mount)}" for mount in mounts),
        *(launch.image, *launch.command),
    )
    # Or each job would pull its image into its own folder, which is its HOME.
    variables = {"APPTAINER_CACHEDIR": str(cache), **launch.variables}
    return replace(launch, command=command, variables=variables)


def in_pyxis(launch: Launch, mounts: Sequence[Mount], node: Mapping[str, str]) -> Launch:
    """As a further step on this node, since Pyxis is a plugin of `srun`."""
    binds = map(_bind, (Mount(launch.folder, launch.folder, writable=True), *mounts))
    command = (
        *("srun", f"--jobid={node['SLURM_JOB_ID']}", "--overlap", "--export=ALL", "--mpi=none"),
        *("--nodes=1", "--ntasks=1", f"--nodelist={node['SLURMD_NODENAME']}", "--unbuffered"),
        f"--cpus-per-task={node.get('SLURM_CPUS_PER_TASK', 1)}",
        *(f"--container-image={launch.image}", f"--container-workdir={launch.folder}"),
        *(f"--container-mounts={','.join(binds)}", "--no-container-mount-home"),
        *("--", *launch.command),
    )
    found = {name: node[name] for name in ("SLURM_CONF", "SLURM_CONF_SERVER") if name in node}
    return replace(launch, command=command, variables={**launch.variables, **found})


def _bind(mount: Mount) -> str:
    return f"{mount.source}:{mount.target}{'' if mount.writable else ':ro'}"
