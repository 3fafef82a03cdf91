"""`myriad cluster discover --slurm`: a pool for each partition and type of GPU."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from myriad.errors import Unavailable
from myriad.specs.cluster import DEFAULT_TENANT
from myriad.specs.loading import load_cluster
from myriad.units import counted
from myriad_hwsim.catalog import Catalog
from myriad_kernel.drivers.node.hardware.stacks import STACKS
from myriad_kernel.drivers.slurm.client import Slurm, SlurmDown
from myriad_kernel.drivers.slurm.parsing import NodeInfo, Topology

# Assumed where nothing names the GPU.
_USUAL_SYSTEM = "dgx-h100"
# As in a100_3g.20gb.
_MIG_SLICE = re.compile(r"\dg\.\d+gb")
# The word that names a chip, unlike `dgx` or `80g`.
_MODEL = re.compile(r"[a-z]+\d+[a-z]*|\d{3,}")
_ON_TRUST = (
    f"Tenant {DEFAULT_TENANT} runs its jobs as you, as sbatch would, so give its tokens to nobody. "
    "Other tenants get a sandbox."
)


def discover_slurm(work_dir: Path, catalog: Catalog) -> tuple[dict[str, Any], list[str]]:
    """The cluster file, and what its reader should be told."""
    slurm = Slurm()
    try:
        nodes, topology = asyncio.run(slurm.nodes()), asyncio.run(slurm.topology())
        containers = asyncio.run(slurm.containers())
    except SlurmDown as error:
        raise Unavailable(f"Slurm does not answer: {error}.") from None
    cluster, notes = cluster_for(nodes, topology, catalog)
    for pool in cluster["pools"]:
        pool |= {"work_dir": str(work_dir)} | ({"containers": containers} if containers else {})
    load_cluster(cluster)
    return cluster, [
        *notes,
        f"Jobs' folders go to {work_dir}, which the nodes must see.",
        _ON_TRUST,
    ]


def cluster_for(
    nodes: Mapping[str, NodeInfo], topology: Topology, catalog: Catalog
) -> tuple[dict[str, Any], list[str]]:
    members: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node in nodes.values():
        kinds = [name for name, n in node.gres.items() if n and name.partition(":")[0] == "gpu"]
        for partition in sorted(node.partitions):
            for gres in (kind for kind in kinds or [""] if not _MIG_SLICE.search(kind)):
                members[partition, gres].append(node.name)
    if not members:
        raise Unavailable("Slurm lists no node in any partition.")
    pools: dict[str, dict[str, Any]] = {}
    notes = []
    for (partition, gres), names in members.items():
        kind, is_alone = gres.partition(":")[2], sum(p == partition for p, _ in members) == 1
        words = partition if is_alone else f"{partition} {kind or gres or 'cpu'}"
        name = "-".join(re.findall("[a-z0-9]+", words.lower()))[:56].strip("-") or "pool"
        name += f"-{len(pools)}" * (name in pools)
        system = _system_for(kind, catalog) if gres else _system_of_cores(catalog)
        pool = {"name": name, "driver": "slurm", "system": system or _USUAL_SYSTEM}
        pools[name] = pool | {"partition": partition} | ({"gres": gres} if gres else {})
        leaves = {topology.leaves[node] for node in names if node in topology.leaves}
        under = f" in {counted(len(leaves), 'pod')}" if leaves else ""
        notes.append(f"Pool {name} has {counted(len(names), 'node')}{under}.")
        if not system:
            notes[-1] += f" Its {gres} is taken for {_USUAL_SYSTEM}: correct its `system`."
    if topology.leaves:
        notes.append("Slurm does not know the uplinks' `oversubscription`. Add it to each pool.")
    trusted = {"allow_commands": [DEFAULT_TENANT], "allow_unsandboxed": [DEFAULT_TENANT]}
    return {"pools": list(pools.values()), **trusted}, notes


def _system_for(kind: str, catalog: Catalog) -> str | None:
    """The smallest whose name shares most with a type such as `h100` or `nvidia_a100_80gb`."""

    def words(text: str) -> set[str]:
        return {word.removesuffix("b") for word in re.findall("[a-z0-9]+", text.lower())}

    shared = {system.name: words(kind) & words(system.name) for system in catalog}
    systems = [system for system in catalog if any(map(_MODEL.fullmatch, shared[system.name]))]
    best = min(
        systems,
        key=lambda s: (-len(shared[s.name]), s.chips_per_domain < 8, s.chips_per_domain, s.name),
        default=None,
    )
    return best.name if best else None


def _system_of_cores(catalog: Catalog) -> str:
    return next(
        s.name for s in catalog if s.stack in STACKS and STACKS[s.stack].found_by == "cores"
    )
