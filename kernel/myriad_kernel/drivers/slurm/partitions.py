"""A pool's view of Slurm's nodes: what each offers, how much is taken, and which are out."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from myriad.specs.cluster import NodeSpec, PoolSpec
from myriad_hwsim.faults import Action, Alarm, Event, Severity
from myriad_kernel.drivers.node.hardware.stacks import Stack
from myriad_kernel.drivers.slurm.parsing import NodeInfo, Topology, count_of

MIB = 2**20
_DOWN = {"DOWN", "ERROR", "FAIL", "NOT_RESPONDING", "INVALID_REG", "UNKNOWN", "FUTURE"}
_DRAINED = {"DRAIN", "MAINTENANCE", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
# Slurm keeps these for other jobs, or would take minutes to wake them.
_SPOKEN_FOR = {"RESERVED", "BLOCKED", "POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}


@dataclass(frozen=True)
class Partition:
    pool: PoolSpec
    stack: Stack

    @property
    def name(self) -> str:
        return self.pool.partition or self.pool.name

    @property
    def gres(self) -> str | None:
        """None where its chips are cores."""
        return None if self.stack.found_by == "cores" else self.pool.gres or "gpu"

    def specs(self, nodes: Mapping[str, NodeInfo], topology: Topology) -> tuple[NodeSpec, ...]:
        """Those under one leaf together, and in the order in which people count."""
        specs = []
        for node in (node for node in nodes.values() if self.name in node.partitions):
            with suppress(ValueError):  # It has no such chips, or a name that Myriad cannot use.
                specs.append(
                    NodeSpec(
                        name=node.name,
                        chips=self._chips(node),
                        cpus=node.cpus,
                        memory=max(node.memory_mib, 1) * MIB,
                        switch=topology.leaves.get(node.name, ""),
                    )
                )
        return tuple(sorted(specs, key=lambda each: (_natural(each.switch), _natural(each.name))))

    def taken(self, node: NodeInfo) -> int:
        """A chip whose part of the cores or of the memory has gone is of no use either."""
        chips = self._chips(node)
        if node.states & (_DOWN | _DRAINED | _SPOKEN_FOR) or not chips:
            return chips
        taken = count_of(node.gres_used, self.gres) if self.gres else 0
        for has, used in ((node.cpus, node.cpus_used), (node.memory_mib, node.memory_used_mib)):
            if used:
                taken = max(taken, chips - (has - used) // max(has // chips, 1))
        return min(taken, chips)

    def free(self, node: NodeInfo) -> int:
        return self._chips(node) - self.taken(node)

    def _chips(self, node: NodeInfo) -> int:
        return count_of(node.gres, self.gres) if self.gres else node.cpus


def alarm_for(node: NodeInfo) -> Alarm | None:
    """Nothing new starts there. Whether a job that runs there ends is for Slurm to say."""
    if not (states := node.states & (_DOWN | _DRAINED)):
        return None
    is_down, words = bool(states & _DOWN), " and ".join(sorted(states))
    return Alarm(
        message_id=Event.UNREACHABLE if is_down else Event.DRAINED,
        severity=Severity.CRITICAL if is_down else Severity.WARNING,
        origin=node.name,
        message=f"Slurm has the node as {words}" + (f": {node.reason}" if node.reason else ""),
        chips=0,
        action=Action.DRAIN,
    )


def _natural(name: str) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name)
