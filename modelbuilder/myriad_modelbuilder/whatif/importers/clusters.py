"""A cluster file that matches the wiring in Slurm's topology as nearly as a pool can."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from myriad.errors import InvalidInput
from myriad.specs.cluster import ClusterSpec
from myriad.units import counted
from myriad.validation import validate
from myriad_hwsim.catalog import System, load_catalog
from myriad_hwsim.topology import Pool
from myriad_kernel.core.inventory import build_pools
from myriad_modelbuilder.whatif.importers.topology_conf import Wiring

_MOST_POOLS = 64


@dataclass(frozen=True)
class Site:
    """What a topology does not say."""

    system: str
    pool_name: str = "main"
    chips_per_node: int | None = None
    """None takes the system's chips to a tray."""
    pod_level: int = 1
    oversubscription: float | None = None
    split_islands: bool = False


@dataclass(frozen=True)
class ImportedCluster:
    document: dict[str, Any]
    """The content of the cluster file."""
    pools: list[Pool]
    notes: list[str]
    """All that was assumed or approximated."""


def cluster_for(
    wiring: Wiring, site: Site, overrides: Sequence[Mapping[str, Any]] = ()
) -> ImportedCluster:
    """A cluster with exactly the wiring's nodes. `overrides` are the system files in force."""
    system = load_catalog(overrides)[site.system]
    notes = list(wiring.notes)
    per_node = site.chips_per_node or system.chips_per_tray
    notes.append(f"Every node that is counted is taken for {system.name} (--nodes).")
    if site.chips_per_node is None:
        notes.append(f"A node is assumed to hold {counted(per_node, 'chip')} (--chips-per-node).")
    block_nodes = _nodes_in_a_block_domain(wiring, system, per_node, notes)
    domain_nodes = block_nodes or max(system.chips_per_domain // per_node, 1)
    if system.chips_per_domain == system.chips_per_tray:
        domain_nodes = 1
    variant = _variant(system, per_node, domain_nodes * per_node)

    if block_nodes:
        islands = [_pods_of_blocks(wiring, block_nodes, site.pod_level, notes)]
    else:
        islands = [
            _in_whole_domains(pods, domain_nodes, notes) for pods in _pods(wiring, site, notes)
        ]
    pools = [
        {
            "name": f"{site.pool_name}-{number}" if len(islands) > 1 else site.pool_name,
            "system": variant.get("name", system.name),
            **_pod_fields([nodes * per_node for nodes in pods], domain_nodes * per_node),
            "oversubscription": site.oversubscription or 1.0,
        }
        for number, pods in enumerate(islands, start=1)
    ]
    if site.oversubscription is None and any(len(pods) > 1 for pods in islands):
        notes.append("Uplinks are assumed to carry all their nodes' traffic (--oversubscription).")
    document = {"pools": pools, **({"systems": [variant]} if variant else {})}
    spec = validate(
        ClusterSpec, {"pools": pools, "systems": [*overrides, *[variant] * bool(variant)]}
    )
    return ImportedCluster(document, list(build_pools(spec).values()), notes)


def _nodes_in_a_block_domain(
    wiring: Wiring, system: System, per_node: int, notes: list[str]
) -> int | None:
    """Blocks are scale-up domains where the system's switches could join that many nodes."""
    sizes = [group.nodes for group in wiring.groups.values() if group.nodes]
    usual = max(statistics.multimode(sizes))
    if wiring.kind != "block" or system.fabric.family != "switch":
        return None
    if system.chips_per_domain == system.chips_per_tray:
        return None
    if usual * per_node > system.chips_per_domain:
        return None
    notes.append(f"Each block is a scale-up domain of {counted(usual * per_node, 'chip')}.")
    whole, rest = divmod(sum(sizes), usual)
    if sorted(sizes) != [rest] * bool(rest) + [usual] * whole:
        notes.append(
            f"Approximated: a pool's domains are equal, so {len(sizes):,} blocks of {min(sizes)} "
            f"to {max(sizes)} nodes become {whole:,} of {usual}"
            + (f" and one of {rest}." if rest else ".")
        )
    return usual


def _pods_of_blocks(wiring: Wiring, block_nodes: int, level: int, notes: list[str]) -> list[int]:
    """Each of the BlockSizes after the first groups neighbouring blocks, as a switch would."""
    base, *larger = wiring.block_sizes or [block_nodes]
    if not larger:
        notes.append("BlockSizes does not group the blocks, so all are assumed to share one pod.")
        return [wiring.nodes]
    blocks = max(larger[min(level, len(larger)) - 1] // base, 1)
    notes.append(f"A pod is {counted(blocks, 'block')}, as BlockSizes groups them (--pod-level).")
    sizes = [group.nodes for group in wiring.groups.values()]
    pods = (sum(sizes[first : first + blocks]) for first in range(0, len(sizes), blocks))
    return _in_whole_domains(list(filter(None, pods)), block_nodes, notes)


def _pods(wiring: Wiring, site: Site, notes: list[str]) -> list[list[int]]:
    """The nodes in each pod of each pool."""
    islands = [wiring.pods(root, site.pod_level) for root in wiring.roots]
    if wiring.kind == "block":
        notes.append("Each block is a pod of the network.")
    else:
        levels = max(group.level for group in wiring.groups.values())
        notes.append(f"Each switch at level {min(site.pod_level, levels)} is a pod (--pod-level).")
        if levels > site.pod_level + 1:
            notes.append(
                f"Approximated: levels {site.pod_level + 1} to {levels} become one spine "
                "that never blocks."
            )
    if site.split_islands:
        if len(islands) > _MOST_POOLS:
            raise InvalidInput(
                f"--split-islands would make {len(islands):,} pools; the limit is {_MOST_POOLS}."
            )
        return islands
    if wiring.kind == "tree" and len(islands) > 1:
        notes.append(
            f"Approximated: no switch joins the {len(islands):,} islands, so a spine is assumed. "
            "If jobs may not span them, give --split-islands for a pool each."
        )
    return [[nodes for pods in islands for nodes in pods]]


def _in_whole_domains(pods: list[int], domain_nodes: int, notes: list[str]) -> list[int]:
    """The pods, with each boundary moved to the nearest one between domains."""
    *inner, total = accumulate(pods)
    nearest = ((edge + domain_nodes // 2) // domain_nodes * domain_nodes for edge in inner)
    edges = sorted({0, total, *(edge for edge in nearest if edge < total)})
    rounded = [end - start for start, end in pairwise(edges)]
    if rounded != pods:
        notes.append(
            f"Approximated: a pod holds whole scale-up domains of {domain_nodes:,} nodes, so "
            f"{counted(len(pods), 'pod')} are redrawn as {len(rounded):,}."
        )
    return rounded


def _pod_fields(pod_chips: list[int], domain_chips: int) -> dict[str, Any]:
    chips, first = sum(pod_chips), pod_chips[0]
    if len(set(pod_chips)) == 1 and first % domain_chips == 0:
        return {"chips": chips, "chips_per_pod": first}
    return {"chips": chips, "pod_sizes": pod_chips}


def _variant(system: System, per_node: int, per_domain: int) -> dict[str, Any]:
    """A system file for the same parts in other numbers; empty if the numbers are the system's."""
    if (per_node, per_domain) == (system.chips_per_tray, system.chips_per_domain):
        return {}
    cabinet_nodes = system.chips_per_cabinet // system.chips_per_tray
    fills_cabinet = system.chips_per_cabinet == system.chips_per_domain
    return {
        "name": f"{system.name}-{per_domain // per_node}x{per_node}",
        "extends": system.name,
        "chips_per_tray": per_node,
        "chips_per_domain": per_domain,
        "chips_per_cabinet": per_domain if fills_cabinet else cabinet_nodes * per_node,
        "basis": system.basis if per_node == system.chips_per_tray else "datasheet",
    }
