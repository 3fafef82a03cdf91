"""The machines on which real work runs, and what each worker takes of them."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import CommandSpec, RealJobSpec

# The only node of a server whose Ray is embedded.
LOCAL_NODE = "local"
# The rest is left to the server, Ray and the system.
_WORKERS_SHARE_OF_MEMORY = 0.85
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True, slots=True)
class Resources:
    """Cores and GPUs count in thousandths, so that sums are exact."""

    millicores: int = 0
    memory_bytes: int = 0
    milligpus: int = 0

    @classmethod
    def of(cls, cpus: float, memory_bytes: int, gpus: float) -> "Resources":
        return cls(round(cpus * 1000), memory_bytes, round(gpus * 1000))

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(
            self.millicores + other.millicores,
            self.memory_bytes + other.memory_bytes,
            self.milligpus + other.milligpus,
        )

    def __mul__(self, times: int) -> "Resources":
        return Resources(self.millicores * times, self.memory_bytes * times, self.milligpus * times)

    def fitting(self, workers: "Workers") -> int:
        """How many of these there is room for."""
        each = workers.each
        pairs = (
            (self.millicores, each.millicores),
            (self.memory_bytes, each.memory_bytes),
            (self.milligpus, each.milligpus),
        )
        return min([workers.count, *(max(have, 0) // need for have, need in pairs if need)])


@dataclass(frozen=True, slots=True)
class Workers:
    """A job's workers are all alike, and each must fit on one node."""

    each: Resources
    count: int

    @classmethod
    def of(cls, spec: JobSpec, trays: int, gangs: int = 1) -> "Workers":
        """A command has one on each tray, and any other real job one for a whole gang."""
        if not isinstance(spec, RealJobSpec):
            return cls(Resources(), 0)
        each = Resources.of(spec.cpus, spec.memory or 0, spec.gpus or 0)
        return cls(each, gangs * (trays if isinstance(spec, CommandSpec) else 1))


@dataclass(frozen=True, slots=True)
class Room:
    """Resources on each node: all that it offers, those that are free, or those a job holds."""

    nodes: Mapping[str, Resources] = field(default_factory=dict)

    @classmethod
    def taken(cls, each: Resources, nodes: Iterable[str]) -> "Room":
        """By one worker for each mention of a node."""
        return cls({node: each * count for node, count in Counter(nodes).items()})

    def __add__(self, other: "Room") -> "Room":
        return self._with(other, 1)

    def __sub__(self, other: "Room") -> "Room":
        return self._with(other, -1)

    def fitting(self, workers: Workers) -> int:
        return sum(room.fitting(workers) for room in self.nodes.values())

    def holds(self, workers: Workers) -> bool:
        return self.fitting(workers) >= workers.count

    def _with(self, other: "Room", times: int) -> "Room":
        nodes = dict(self.nodes)
        for node, resources in other.nodes.items():
            nodes[node] = nodes.get(node, Resources()) + resources * times
        return Room(nodes)


@dataclass(frozen=True, slots=True)
class Host:
    capacity: Room
    # Cluster seconds in each real one. A real job's time limit is in real ones.
    speed: float = 1.0


def detect_capacity() -> Resources:
    """What this process may use, also inside a container."""
    cpus: float = len(os.sched_getaffinity(0))
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        quota_us, period_us = map(int, (_CGROUP / "cpu.max").read_text().split())
        cpus = min(cpus, quota_us / period_us)
    with suppress(OSError, ValueError):
        memory_bytes = min(memory_bytes, int((_CGROUP / "memory.max").read_text()))
    gpus = len(list(Path("/dev").glob("nvidia[0-9]*")))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        gpus = min(gpus, sum(name not in ("", "-1") for name in visible.split(",")))
    return Resources.of(cpus, int(memory_bytes * _WORKERS_SHARE_OF_MEMORY), gpus)
