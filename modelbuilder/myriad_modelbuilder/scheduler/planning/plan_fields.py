"""The parts of a `Plan` that every kind of job fills in alike: where it runs, and how."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from myriad.resources import PoolShare
from myriad.specs import jobs
from myriad.units import format_bytes
from myriad_hwsim.training import Layout, MemoryUse, Ranks

# Assumed: about the error of an estimate of memory.
THIN_MARGIN = 0.05


def plan_layout(layout: Layout) -> jobs.Layout:
    """As a job's spec would pin it. `training_layout` is the way back."""
    return jobs.Layout(**{name: getattr(layout, name) for name in jobs.Layout.model_fields})


def pool_share(ranks: Ranks, **work: Any) -> PoolShare:
    pool = ranks.pool
    return PoolShare(pool=pool.name, system=pool.system.name, chips=len(ranks.chips), **work)


def footprint(sides: Sequence[Ranks]) -> dict[str, Any]:
    """The fields that say where a plan runs."""
    return {
        "pools": tuple(ranks.pool.name for ranks in sides),
        "domains": sum(_distinct(ranks.pool.domain_of(ranks.chips)) for ranks in sides),
        "pods": sum(_distinct(ranks.pool.pod_of(ranks.chips)) for ranks in sides),
    }


def uplink_rates(
    sides: Sequence[Ranks], bytes_per_step: Sequence[Mapping[int, float]], step_s: float
) -> dict[tuple[str, int], float]:
    return {
        (ranks.pool.name, pod): sent / step_s
        for ranks, by_pod in zip(sides, bytes_per_step, strict=True)
        for pod, sent in by_pod.items()
    }


def memory_warnings(memory: MemoryUse) -> tuple[str, ...]:
    spare_bytes = memory.capacity_bytes - memory.total_bytes
    if spare_bytes >= THIN_MARGIN * memory.capacity_bytes:
        return ()
    return (
        f"Thin memory margin: the fullest chip has only {format_bytes(max(spare_bytes, 0))} "
        f"({spare_bytes / memory.capacity_bytes:.1%}) to spare, so the run may not fit.",
    )


def _distinct(numbers: NDArray[np.int64]) -> int:
    return int(np.count_nonzero(np.bincount(numbers)))
