"""The machines on which real work runs, and what each worker takes of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from myriad.resources import Refusal
from myriad_kernel.core.clock import Timeline

# The only node of a server whose Ray is embedded.
LOCAL_NODE = "local"


@dataclass(frozen=True, slots=True)
class Resources:
    """Cores and GPUs count in thousandths, so that sums are exact."""

    millicores: int = 0
    memory_bytes: int = 0
    # Half of one GPU and half of another do not make a whole one.
    milligpus_by_device: tuple[int, ...] = ()

    @classmethod
    def of(cls, cpus: float, memory_bytes: int, gpus: float) -> "Resources":
        """`gpus` is a share of one, or a whole number."""
        by_device = (max(round(gpus * 1000), 1),) if 0 < gpus < 1 else (1000,) * int(gpus)
        return cls(round(cpus * 1000), memory_bytes, by_device)

    @property
    def milligpus(self) -> int:
        return sum(self.milligpus_by_device)

    @property
    def summed(self) -> "Resources":
        """With its GPUs counted as one, as guarantees count them."""
        in_all = sum(max(share, 0) for share in self.milligpus_by_device)
        return Resources(self.millicores, self.memory_bytes, (in_all,))

    def __sub__(self, other: "Resources") -> "Resources":
        return self + other * -1

    def __add__(self, other: "Resources") -> "Resources":
        pairs = zip_longest(self.milligpus_by_device, other.milligpus_by_device, fillvalue=0)
        return Resources(
            self.millicores + other.millicores,
            self.memory_bytes + other.memory_bytes,
            tuple(map(sum, pairs)),
        )

    def __mul__(self, times: int) -> "Resources":
        by_device = tuple(share * times for share in self.milligpus_by_device)
        return Resources(self.millicores * times, self.memory_bytes * times, by_device)

    def on(self, devices: Sequence[int]) -> "Resources":
        """One worker's needs, as they fall on these GPUs of its node."""
        shares = dict(zip(devices, self.milligpus_by_device, strict=False))
        by_device = tuple(shares.get(device, 0) for device in range(max(devices, default=-1) + 1))
        return replace(self, milligpus_by_device=by_device)

    def covers(self, taken: "Resources") -> bool:
        """Whether this has all that is taken, on the very same GPUs."""
        pairs = (
            (self.millicores, taken.millicores),
            (self.memory_bytes, taken.memory_bytes),
            *zip_longest(self.milligpus_by_device, taken.milligpus_by_device, fillvalue=0),
        )
        return all(need <= have for have, need in pairs if need)

    def fitting(self, workers: "Workers") -> int:
        """How many of these there is room for."""
        each = workers.each
        share = max(each.milligpus_by_device, default=1000)
        gpu_shares = sum(max(left, 0) // share for left in self.milligpus_by_device)
        pairs = (
            (self.millicores, each.millicores),
            (self.memory_bytes, each.memory_bytes),
            (gpu_shares, len(each.milligpus_by_device)),
        )
        return min([workers.count, *(max(have, 0) // need for have, need in pairs if need)])


class Slot(NamedTuple):
    """Where one worker runs: its node, and which of that node's GPUs it may use."""

    node: str
    devices: tuple[int, ...] = ()


@dataclass(frozen=True)
class Workers:
    """A job's workers are all alike, and each must fit on one node."""

    each: Resources
    count: int

    @cached_property
    def total(self) -> Resources:
        return self.each.summed * self.count


@dataclass(frozen=True)
class NodeResources:
    """Resources on each node: all that it offers, those that are free, or those a job holds."""

    nodes: Mapping[str, Resources] = field(default_factory=dict)

    @classmethod
    def taken(cls, each: Resources, slots: Iterable[Slot]) -> "NodeResources":
        """By one worker in each slot."""
        nodes: dict[str, Resources] = {}
        for node, devices in slots:
            nodes[node] = nodes.get(node, Resources()) + each.on(devices)
        return cls(nodes)

    @cached_property
    def total(self) -> Resources:
        return sum((resources.summed for resources in self.nodes.values()), Resources())

    def __add__(self, other: "NodeResources") -> "NodeResources":
        return self._with(other, 1)

    def __sub__(self, other: "NodeResources") -> "NodeResources":
        return self._with(other, -1)

    def fitting(self, workers: Workers) -> int:
        return sum(room.fitting(workers) for room in self.nodes.values())

    def holds(self, workers: Workers) -> bool:
        return self.fitting(workers) >= workers.count

    def _with(self, other: "NodeResources", times: int) -> "NodeResources":
        nodes = dict(self.nodes)
        for node, resources in other.nodes.items():
            nodes[node] = nodes.get(node, Resources()) + resources * times
        return NodeResources(nodes)


@dataclass(frozen=True, slots=True)
class BudgetNotice:
    """A budget that covers a tenant is nearly spent or, with a `refusal`, wholly."""

    warning: str
    refusal: Refusal | None = None


@dataclass(frozen=True, slots=True)
class Host:
    capacity: NodeResources
    # Cluster seconds in each real one. A real job's time limit is in real ones.
    speed: float = 1.0
    # The server's disk is down to its reserve.
    is_disk_full: bool = False
    timeline: Timeline = field(default_factory=Timeline)
    # By tenant.
    budgets: Mapping[str, BudgetNotice] = field(default_factory=dict)

    def unix_s(self, time_s: float) -> float:
        return self.timeline.unix_s(time_s)
