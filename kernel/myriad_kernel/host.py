"""The machine on which real work runs, and what each worker takes of it."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import CommandSpec, RealJobSpec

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

    def __sub__(self, other: "Resources") -> "Resources":
        return self + other * -1

    def holds(self, need: "Resources") -> bool:
        return (
            need.millicores <= max(self.millicores, 0)
            and need.memory_bytes <= max(self.memory_bytes, 0)
            and need.milligpus <= max(self.milligpus, 0)
        )


@dataclass(frozen=True, slots=True)
class Host:
    capacity: Resources
    # Cluster seconds in each real one. A real job's time limit is in real ones.
    speed: float = 1.0


def gang_needs(spec: JobSpec, trays: int) -> Resources:
    """A command has a worker on each tray, and any other real job one for its whole gang."""
    if not isinstance(spec, RealJobSpec):
        return Resources()
    worker = Resources.of(spec.cpus, spec.memory or 0, spec.gpus or 0)
    return worker * (trays if isinstance(spec, CommandSpec) else 1)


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
