"""Reads what Slurm's commands print, from 22.05 on. What it cannot read raises `ValueError`.

Their `--json` changes with each release and needs a plugin that many sites lack.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from myriad_kernel.drivers.slurm.hostlists import expand

# A field with no width is never cut short. Only the reason is free text, so it comes last.
JOB_FORMAT = "Name:|,JobID:|,State:|,RestartCnt:|,StartTime:|,NodeList:|,Reason:"
_MOST_NAMES = 500_000
_PAIR = re.compile(r"(?<!\S)([A-Za-z]+)=(\S*)")
# What follows these is an admin's own text, which may look like a field.
_FREE_TEXT = re.compile(r" (?:Reason|Comment|Extra)=")
_GRES = re.compile(r"([^\s:]+(?::[^\s:]+)*?):([0-9]{1,18})([KMGTP]?)")
_JOB = re.compile(r"([0-9]{1,18})\|([0-9]{1,10})\|([A-Z_]+)\|([0-9]{1,9})\|([^|]*)\|([^|]*)\|(.*)")


@dataclass(frozen=True)
class NodeInfo:
    name: str
    address: str
    partitions: frozenset[str]
    # The base state and its flags, such as IDLE and DRAIN.
    states: frozenset[str]
    cpus: int
    cpus_used: int
    memory_mib: int
    memory_used_mib: int
    # By name and type, such as `gpu:h100`.
    gres: Mapping[str, int]
    gres_used: Mapping[str, int]
    reason: str = ""


@dataclass(frozen=True)
class JobInfo:
    # Of the request, from the job's name.
    number: int
    id: int
    state: str
    restarts: int
    start_unix_s: int | None
    nodes: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class Topology:
    # The leaf switch or the block of each node.
    leaves: Mapping[str, str] = field(default_factory=dict)
    has_blocks: bool = False


def read_nodes(text: str) -> dict[str, NodeInfo]:
    """From `scontrol --details --oneliner show nodes`."""
    lines = [line for line in text.split("\n") if line.startswith("NodeName=")]
    if not lines and text.strip() not in ("", "No nodes in the system"):
        raise ValueError(f"expected nodes, not {text.strip()[:80]!r}")
    return {node.name: node for node in map(_node, lines)}


def read_jobs(text: str, prefix: str) -> list[JobInfo]:
    """From `squeue` with `JOB_FORMAT`: those whose name is `prefix` and a number."""
    jobs = []
    # A job of the user's own may have a name that only begins like ours.
    for line in re.findall(rf"^{re.escape(prefix)}[0-9]+(?:\|.*)?$", text, re.MULTILINE):
        if not (found := _JOB.fullmatch(line.removeprefix(prefix))):
            raise ValueError(f"expected a job, not {line[:120]!r}")
        number, id, state, restarts, start, nodes, reason = found.groups()
        start_unix_s = int(start) if re.fullmatch("[0-9]{1,12}", start) else None
        names = tuple(_names(nodes))
        jobs.append(
            JobInfo(int(number), int(id), state, int(restarts), start_unix_s, names, reason.strip())
        )
    return jobs


def read_topology(text: str) -> Topology:
    """From `scontrol show topology`. A node under two leaves belongs to the first."""
    leaves: dict[str, str] = {}
    has_blocks = False
    for fields in (dict(_PAIR.findall(line)) for line in text.split("\n")):
        has_blocks |= "BlockName" in fields
        leaf = fields.get("SwitchName") if fields.get("Level") == "0" else fields.get("BlockName")
        for node in _names(fields.get("Nodes", "")) if leaf else ():
            leaves.setdefault(node, leaf or "")
    return Topology(leaves, has_blocks)


def read_job_id(text: str) -> int:
    """From `sbatch --parsable`, before which a site's wrapper may print its own lines."""
    if not (found := re.findall(r"^([0-9]{1,10})(?:;\S+)?$", text, re.MULTILINE)):
        raise ValueError(f"expected a job's id, not {text.strip()[:80]!r}")
    return int(found[-1])


def read_history(text: str) -> dict[int, str]:
    """From `sacct --parsable2 --format=JobIDRaw,State`, which writes `CANCELLED by 1000`."""
    found = re.findall(r"^([0-9]{1,10})\|([A-Z_]+)", text, re.MULTILINE)
    return {int(id): state for id, state in found}


def count_of(gres: Mapping[str, int], wanted: str) -> int:
    """`gpu` counts those of every type."""
    return sum(count for name, count in gres.items() if wanted in (name, name.partition(":")[0]))


def _node(line: str) -> NodeInfo:
    fields = dict(reversed(_PAIR.findall(_FREE_TEXT.split(line)[0])))

    def number(key: str, default: str = "") -> int:
        if not re.fullmatch("[0-9]{1,18}", value := fields.get(key, default)):
            raise ValueError(f"expected a number for {key} in {line[:60]!r}")
        return int(value)

    name, gres = fields.get("NodeName"), dict(_gres(fields.get("Gres", "")))
    if not (name and (states := re.findall("[A-Z_]+", fields.get("State", "")))):
        raise ValueError(f"expected a name and a State in {line[:60]!r}")
    reason = re.search(r" Reason=(.*?)(?: \[\S+@\S+\]|$)", line)
    return NodeInfo(
        name=name,
        address=fields.get("NodeAddr") or name,
        partitions=frozenset(filter(None, fields.get("Partitions", "").split(","))),
        states=frozenset(states),
        # Without what the site keeps for the system.
        cpus=number("CPUEfctv", fields.get("CPUTot", "")),
        cpus_used=number("CPUAlloc"),
        memory_mib=max(number("RealMemory") - number("MemSpecLimit", "0"), 0),
        memory_used_mib=number("AllocMem"),
        gres=gres,
        gres_used=dict(_gres(fields.get("GresUsed", ""))),
        reason=reason[1].strip()[:200] if reason else "",
    )


def _gres(text: str) -> Iterator[tuple[str, int]]:
    """Such as `gpu:h100:4(S:0-1),gpu:(null):2(IDX:0,3),nvme:no_consume:1T`."""
    counts: dict[str, int] = {}
    bare = re.sub(r":?\([^()]*\)(?=:)|\([^()]*\)|:no_consume", "", text)
    for entry in filter(None, bare.split(",")):
        found = _GRES.fullmatch(entry)
        name, count = (found[1], int(found[2])) if found else (entry, 1)
        scale = 1024 ** ("KMGTP".index(found[3]) + 1) if found and found[3] else 1
        counts[name] = counts.get(name, 0) + count * scale
    yield from counts.items()


def _names(hostlist: str) -> list[str]:
    return [] if hostlist in ("(null)", "n/a") else expand(hostlist, _MOST_NAMES)
