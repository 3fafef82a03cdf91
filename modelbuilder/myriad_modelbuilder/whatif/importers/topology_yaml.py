"""Slurm's `topology.yaml`, as the lines of a `topology.conf` that would say the same."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from myriad.errors import InvalidInput, suggest
from myriad.files.documents import Document, parse_document
from myriad.validation import Label, Spec

Statement = tuple[int, dict[str, str]]

_ENTRY = re.compile(r"^[ \t\u00a0]*-\s+\{?\s*[A-Za-z_]+\s*:|\A\s*\[\s*\{", re.MULTILINE)


def _as_text(given: Any) -> str:
    return ",".join(map(str, given)) if isinstance(given, list) else str(given or "")


_List = Annotated[str, BeforeValidator(_as_text)]


class _Switch(Spec):
    switch: Label
    children: _List = ""
    nodes: _List = ""


class _Tree(Spec):
    switches: tuple[_Switch, ...] = ()


class _Block(Spec):
    block: Label
    nodes: _List = ""


class _Blocks(Spec):
    block_sizes: _List = ""
    blocks: tuple[_Block, ...] = ()


class _Topology(Spec):
    topology: Label
    cluster_default: bool = False
    tree: _Tree | None = None
    block: _Blocks | None = None
    # These say nothing that a pool can use.
    flat: Any = None
    ring: Any = None
    torus3d: Any = None


class _File(Spec):
    topologies: tuple[_Topology, ...]


def is_yaml(path: Path, text: str) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") or bool(_ENTRY.search(text))


def yaml_statements(
    path: Path, text: str, name: str | None, notes: list[str]
) -> Iterator[Statement]:
    """Of the topology of that name, or else of the cluster's default."""
    document = parse_document(path, text, list_as="topologies")
    topologies = document.validate(_File).topologies
    index = _chosen(path, topologies, name)
    chosen = topologies[index]
    if len(topologies) > 1:
        notes.append(f"Of {len(topologies)} topologies, {chosen.topology} is read (--topology).")
    if chosen.tree and chosen.block:
        place = document.place(("topologies", index))
        raise InvalidInput(f"{place}: give either tree or block.", "INVALID_TOPOLOGY")
    for at, switch in enumerate(chosen.tree.switches if chosen.tree else ()):
        fields = {"SwitchName": switch.switch, "Switches": switch.children, "Nodes": switch.nodes}
        yield _line(document, index, "tree", "switches", at), fields
    if chosen.block and chosen.block.block_sizes:
        line = _line(document, index, "block", "block_sizes")
        yield line, {"BlockSizes": chosen.block.block_sizes}
    for at, block in enumerate(chosen.block.blocks if chosen.block else ()):
        fields = {"BlockName": block.block, "Nodes": block.nodes}
        yield _line(document, index, "block", "blocks", at), fields


def _chosen(path: Path, topologies: tuple[_Topology, ...], name: str | None) -> int:
    wired = {each.topology: at for at, each in enumerate(topologies) if each.tree or each.block}
    if not wired:
        problem = "no topology is a tree or has blocks, so none lists the nodes."
        raise InvalidInput(f"{path}: {problem} Write the cluster file by hand.", "INVALID_TOPOLOGY")
    if name is None:
        default = next((each.topology for each in topologies if each.cluster_default), None)
        name = default if default in wired else next(iter(wired))
    if name not in wired:
        problem = f"{path} has no tree or block topology named {name[:60]!r}."
        raise InvalidInput(f"--topology: {problem} {suggest(name, wired)}", "INVALID_TOPOLOGY")
    return wired[name]


def _line(document: Document, *location: str | int) -> int:
    return int(document.place(("topologies", *location)).rpartition(":")[2])
