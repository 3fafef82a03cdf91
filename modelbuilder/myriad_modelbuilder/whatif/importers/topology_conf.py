"""Slurm's tree or blocks, from `topology.conf`, `topology.yaml` or `scontrol show topology`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from heapq import nsmallest
from pathlib import Path

from myriad.errors import InvalidInput, suggest
from myriad.files.text import read_text
from myriad.units import counted
from myriad_kernel.drivers.slurm.hostlists import TooManyNames, expand
from myriad_modelbuilder.whatif.importers.topology_yaml import is_yaml, yaml_statements

_MOST_NAMES = 500_000
_MOST_LINES = 100_000
_MOST_TITLES = 10
_MOST_COMPARED = 5_000
_MOST_BYTES = 16_000_000
_KEYS = ("SwitchName", "Switches", "Nodes", "LinkSpeed", "BlockName", "BlockSizes")
# Only `scontrol` writes these.
_SHOWN_KEYS = ("Level", "BlockIndex", "BlockSize", "AggregatedBlock")
_KEY = re.compile(r"(?<![^\s,;])([A-Za-z]++)\s*+=")


@dataclass
class Group:
    """A switch or a block. A node or switch that several groups list belongs to the first."""

    name: str
    line: int
    nodes: int = 0
    """Those attached directly."""
    children: list[str] = field(default_factory=list)
    level: int = 1
    """1 for a leaf or a block, 2 for a switch above leaves, and so on."""


@dataclass
class Wiring:
    kind: str = ""
    """`tree` or `block`."""
    groups: dict[str, Group] = field(default_factory=dict)
    roots: list[str] = field(default_factory=list)
    block_sizes: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def nodes(self) -> int:
        return sum(group.nodes for group in self.groups.values())

    def pods(self, root: str, level: int) -> list[int]:
        """The nodes beneath each of the highest switches, under `root`, at or below `level`."""
        sizes: list[int] = []
        pending = [(root, False)]
        while pending:
            name, is_inside_pod = pending.pop()
            group = self.groups[name]
            if not is_inside_pod:
                sizes.append(0)
            sizes[-1] += group.nodes
            inside = is_inside_pod or group.level <= level
            pending += [(child, inside) for child in reversed(group.children)]
        return [size for size in sizes if size]


def read_wiring(path: Path, only_nodes: str | None = None, topology: str | None = None) -> Wiring:
    """`only_nodes` is a host list of those with chips, since the file also has those without."""
    try:
        reader = _Reader(None if only_nodes is None else expand(only_nodes.lower(), _MOST_NAMES))
    except ValueError as error:
        raise InvalidInput(f"--nodes: {error}", "INVALID_TOPOLOGY") from None
    text = read_text(path, _MOST_BYTES)
    try:
        if is_yaml(path, text):
            statements = yaml_statements(path, text, topology, reader.notes)
            for reader.line, fields in statements:
                reader.take({key: value.lower() for key, value in fields.items()})
        elif topology:
            raise InvalidInput("--topology is for a topology.yaml, which may hold several.")
        else:
            for reader.line, statement in _statements(text):
                reader.read(statement)
        return reader.finish()
    except InvalidInput:
        raise
    except ValueError as error:
        place = f"{path}, line {reader.line}" if reader.line else path
        raise InvalidInput(f"{place}: {error}", "INVALID_TOPOLOGY") from None


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Lines without their comments, joined where they end in a backslash."""
    if text.count("\n") > _MOST_LINES:
        raise ValueError(f"it has more than the limit of {_MOST_LINES:,} lines.")
    parts: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        bare = line.partition("#")[0].strip()
        parts.append(bare.removesuffix("\\"))
        if not bare.endswith("\\"):
            if statement := "".join(parts).strip(" \t,;"):
                yield number - len(parts) + 1, statement
            parts = []


class _Reader:
    def __init__(self, wanted: list[str] | None) -> None:
        self.line = 0
        self._wanted = None if wanted is None else set(wanted)
        self._unwanted: set[str] = set()
        self._wiring = Wiring()
        self.notes = self._wiring.notes
        self._nodes: set[str] = set()
        self._shared_nodes: set[str] = set()
        self._empty_lines: list[int] = []
        self._names_left = _MOST_NAMES

    def read(self, statement: str) -> None:
        before, *pairs = _KEY.split(statement, len(_KEYS) + 1)
        if before.lower().startswith("include "):
            raise ValueError("Include is not followed. Paste that file's lines into this one.")
        is_heading = not self._wiring.groups and len(self._wiring.notes) < _MOST_TITLES
        if is_heading and not pairs and not re.match("switch|block", before.lower()):
            self._wiring.notes.append(f"Line {self.line} was taken for a title.")
            return
        if before:
            raise ValueError(f"expected Key=Value, not {before.strip()[:60]!r}.")
        fields: dict[str, str] = {}
        keys = (*_KEYS, *_SHOWN_KEYS)
        for key, value in zip(pairs[::2], pairs[1::2], strict=True):
            known = next((known for known in keys if known.lower() == key.lower()), None)
            if known is None:
                raise ValueError(f"unknown key {key[:40]!r}. {suggest(key, _KEYS)}")
            if known in fields:
                raise ValueError(f"{known} is given twice.")
            fields[known] = value.strip(" \t,;").strip("\"'").lower()
        self.take(fields)

    def take(self, fields: dict[str, str]) -> None:
        if "Level" in fields and fields.get("Switches", "(null)") != "(null)":
            fields.pop("Nodes", None)  # `scontrol` repeats those of the switches beneath.
        if "BlockSize" in fields:
            known = map(str, self._wiring.block_sizes)
            self._read_block_sizes(",".join({*known, fields["BlockSize"]}))
        if "AggregatedBlock" in fields:
            return
        if "BlockSizes" in fields:
            self._read_block_sizes(fields.pop("BlockSizes"))
        if fields:
            self._read_group(fields)

    def finish(self) -> Wiring:
        wiring, self.line = self._wiring, 0
        if self._unwanted and not wiring.nodes:
            asked = min(self._wanted or [""])
            raise ValueError(
                f"--nodes names none of its nodes, and starts with {asked[:60]!r}. "
                f"{suggest(asked, nsmallest(_MOST_COMPARED, self._unwanted))}"
            )
        if not wiring.nodes:
            raise ValueError(
                "it lists no nodes. Expected lines such as `SwitchName=s1 Nodes=gpu[01-08]` "
                "or `BlockName=b1 Nodes=gpu[01-18]`."
            )
        self._assign_levels()
        adopted: set[str] = set()
        for group in wiring.groups.values():
            group.children = [child for child in group.children if child not in adopted]
            adopted.update(group.children)
        roots = (name for name in wiring.groups if name not in adopted)
        wiring.roots = [name for name in roots if wiring.pods(name, level=1)]
        wiring.notes += self._omissions()
        return wiring

    def _omissions(self) -> Iterator[str]:
        if self._unwanted:
            yield f"Left out, as --nodes asks: {counted(len(self._unwanted), 'node')}."
        if absent := (self._wanted or set()) - self._nodes:
            nodes = f"{counted(len(absent), 'node')}, such as {min(absent)[:60]}"
            yield f"In --nodes but not in the file, and so left out: {nodes}."
        if empty := self._empty_lines:
            lines = f"{counted(len(empty), 'line')}, first line {empty[0]}"
            yield f"Left out for listing no nodes and no switches: {lines}."
        if self._shared_nodes:
            shared = counted(len(self._shared_nodes), "node")
            yield f"Listed more than once, and counted where first listed: {shared}."

    def _read_block_sizes(self, text: str) -> None:
        if not re.fullmatch(r"[1-9][0-9]{0,8}([,;\s]+[1-9][0-9]{0,8})*", text):
            raise ValueError(f"BlockSizes are counts of nodes, such as 18,36, not {text[:40]!r}.")
        self._wiring.block_sizes = sorted(map(int, re.findall("[0-9]+", text)))

    def _read_group(self, fields: dict[str, str]) -> None:
        wiring = self._wiring
        kind, key = ("block", "BlockName") if "BlockName" in fields else ("tree", "SwitchName")
        if not (name := fields.get(key)):
            raise ValueError("each line needs a SwitchName or a BlockName.")
        if wiring.kind not in ("", kind) or (kind == "block" and "Switches" in fields):
            raise ValueError("switches and blocks are mixed. Slurm uses one or the other.")
        if earlier := wiring.groups.get(name):
            raise ValueError(f"{name[:60]!r} is already defined on line {earlier.line}.")
        nodes = set(self._expand(fields.get("Nodes", "")))
        children = list(dict.fromkeys(self._expand(fields.get("Switches", ""))))
        if not nodes and not children:
            self._empty_lines.append(self.line)
        if self._wanted is not None:
            self._unwanted |= nodes - self._wanted
            nodes &= self._wanted
        wiring.kind = kind
        wiring.groups[name] = Group(name, self.line, len(nodes - self._nodes), children)
        self._shared_nodes |= nodes & self._nodes
        self._nodes |= nodes

    def _expand(self, text: str) -> list[str]:
        try:
            names = expand("" if text == "(null)" else text, self._names_left)
        except TooManyNames as error:
            raise ValueError(f"{error} The limit is {_MOST_NAMES:,} in a file.") from None
        self._names_left -= len(names)
        return names

    def _assign_levels(self) -> None:
        groups = self._wiring.groups
        for group in groups.values():
            if unknown := [child for child in group.children if child not in groups]:
                self.line = group.line
                hint = suggest(unknown[0], groups)
                raise ValueError(f"no line defines the switch {unknown[0][:60]!r}. {hint}")
        below = {name: group.children for name, group in groups.items()}
        try:
            for name in TopologicalSorter(below).static_order():
                groups[name].level += max((groups[c].level for c in below[name]), default=0)
        except CycleError as error:
            loop = error.args[1]
            self.line = groups[loop[0]].line
            raise ValueError(f"the switches form a loop: {', '.join(loop[:10])}.") from None
