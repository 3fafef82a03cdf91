"""Why a job's workers do not fit on the nodes, in words."""

from typing import NamedTuple

from myriad.resources import Cause, Refusal
from myriad.units import counted, format_bytes
from myriad_kernel.core.host import LOCAL_NODE, NodeResources, Resources, Workers


class _Shortage(NamedTuple):
    # The spec's field, which is also the option of `myriad up`.
    field: str
    # Bytes, or thousandths of a core or a GPU.
    needed: int
    left: int

    @property
    def share(self) -> float:
        return self.left / self.needed

    @property
    def needed_text(self) -> str:
        if self.field == "memory":
            return f"{format_bytes(self.needed)} of memory"
        noun = "core" if self.field == "cpus" else "GPU"
        return f"{self.needed / 1000:g} {noun}{'s' * (self.needed != 1000)}"

    @property
    def left_text(self) -> str:
        return format_bytes(self.left) if self.field == "memory" else f"{self.left / 1000:g}"


def shortage(workers: Workers, room: NodeResources, *, is_all: bool) -> Refusal:
    """For workers that the room does not hold. It is all that there is, or else what is free."""
    if not room.nodes:
        return Refusal(
            cause=Cause.HOST,
            message="no node of the Ray cluster has cores for real jobs.",
            needed=workers.count,
            suggestion="Add a node.",
        )
    but, free = ("but", "") if is_all else ("and", " free")
    if LOCAL_NODE in room.nodes:
        short = _worst(workers.each * workers.count, room.nodes[LOCAL_NODE])
        message = f"its workers need {short.needed_text}, {but} the host has {short.left_text}"
        needed, available = short.needed, short.left
    elif fitting := room.fitting(workers):
        node = max(room.nodes, key=lambda name: room.nodes[name].fitting(workers))
        short = _worst(workers.each * workers.count, room.nodes[node])
        message = f"it has {counted(workers.count, 'worker')}, {but} the nodes have room for "
        message, needed, available, free = f"{message}{fitting:,}", workers.count, fitting, ""
    else:
        shorts = {name: _worst(workers.each, left) for name, left in room.nodes.items()}
        node, short = max(shorts.items(), key=lambda each: each[1].share)
        message = (
            f"a worker needs {short.needed_text}, {but} node {node}, which comes closest, "
            f"has {short.left_text}"
        )
        needed, available = short.needed, short.left
    suggestion = (
        f"Lower its `{short.field}`, or run fewer workers."
        if is_all
        else f"Cancel another real job, or submit this one with a lower `{short.field}`."
    )
    return Refusal(
        cause=Cause.HOST,
        message=f"{message}{free}.",
        needed=needed,
        available=available,
        suggestion=suggestion,
    )


def _worst(needs: Resources, room: Resources) -> _Shortage:
    each = (
        _Shortage("gpus", needs.milligpus, max(room.milligpus, 0)),
        _Shortage("memory", needs.memory_bytes, max(room.memory_bytes, 0)),
        _Shortage("cpus", needs.millicores, max(room.millicores, 0)),
    )
    return min((short for short in each if short.needed), key=lambda short: short.share)
