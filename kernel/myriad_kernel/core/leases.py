"""A gang's right to its chips. These classes are part of the stored format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, Runs, set_of_runs, to_runs
from myriad_kernel.core.host import Slot


@dataclass(frozen=True, slots=True)
class Share:
    """A gang's chips in one pool, in rank order and in the pool's own numbering."""

    pool: str
    runs: Runs
    # The pool's geometry, so that a past placement can be shown after the pool has changed.
    tray_chips: int
    cabinet_chips: int
    domain_chips: int
    # In a real pool, the machine that each of its trays is, in rank order.
    nodes: tuple[str, ...] = ()

    @classmethod
    def of(cls, pool: Pool, chips: Sequence[int] | NDArray[np.int64]) -> "Share":
        system = pool.system
        geometry = (system.chips_per_tray, system.chips_per_cabinet, system.chips_per_domain)
        if isinstance(chips, np.ndarray):
            breaks = np.flatnonzero(np.diff(chips) != 1)
            starts, lasts = chips[np.r_[0, breaks + 1]], chips[np.r_[breaks, -1]]
            runs = tuple(zip(starts.tolist(), (lasts + 1).tolist(), strict=True))
        else:
            runs = to_runs(chips)
        share = cls(pool.name, runs, *geometry)
        if pool.nodes:
            return replace(share, nodes=tuple(map(pool.tray_name, share.by_tray)))
        return share

    @property
    def count(self) -> int:
        count = 0
        for start, stop in self.runs:
            count += stop - start
        return count

    @property
    def ranks(self) -> list[int]:
        return [chip for start, stop in self.runs for chip in range(start, stop)]

    @property
    def chips(self) -> ChipSet:
        return set_of_runs(self.runs)

    @property
    def by_tray(self) -> dict[int, list[int]]:
        """The places of its chips on each tray, in rank order."""
        places: dict[int, list[int]] = {}
        size = self.tray_chips
        whole = list(range(size))
        for start, stop in self.runs:
            for first in range(start - start % size, stop, size):
                on_it = whole[start - first if start > first else 0 : stop - first]
                if first // size in places:
                    places[first // size] += on_it
                else:
                    places[first // size] = on_it
        return places

    @property
    def tray_names(self) -> list[str]:
        numbered = (f"tray-{tray}" for tray in self.counts_by(self.tray_chips))
        return [f"{self.pool}/{name}" for name in self.nodes or numbered]

    def counts_by(self, block_chips: int) -> dict[int, int]:
        """How many chips lie in each tray or domain, in rank order."""
        counts: dict[int, int] = {}
        for start, stop in self.runs:
            for block in range(start // block_chips, (stop - 1) // block_chips + 1):
                inside = min(stop, (block + 1) * block_chips) - max(start, block * block_chips)
                counts[block] = counts.get(block, 0) + inside
        return counts


Gang = tuple[Share, ...]


@dataclass(frozen=True, slots=True)
class Exit:
    """How a real job's work ended by itself: with its output, or else with an error."""

    output: str = ""
    error: str | None = None
    # When, for work that an earlier server began, and that may have ended while none ran.
    unix_s: float | None = None
    # If the error is the program's own exit.
    status: int | None = None


@dataclass(slots=True)
class Lease:
    """One gang's right to its chips. Epochs only grow, so a newer lease fences an older one."""

    epoch: int
    shares: Gang
    start_s: float
    # Set once the trays have confirmed that the gang has stopped.
    end_s: float | None = None
    is_stalled: bool = False
    # A replica that has been told to stop while its job goes on, and whether it may finish its
    # requests first.
    is_dropped: bool = False
    is_draining: bool = False
    # For a real job, the node of each worker, in rank order.
    nodes: tuple[str, ...] = ()
    # And the GPUs of each, by their place among its node's. Leases stored by 0.1.0 have none.
    devices: tuple[tuple[int, ...], ...] = ()
    # The part of its one chip that it takes, where it shares that with other jobs.
    chip_part: float = 1.0
    # In a pool with a queue of its own, the number of the request that was granted.
    request: int | None = None
    # Once a real job has been told to stop: when its grace period ends.
    stop_by_s: float | None = None
    # Set while its files are collected. No interruption makes work that has ended run again.
    exit: Exit | None = None
    # The leases from which a real job was moved to this one. Their workers may still be saving.
    earlier_epochs: tuple[int, ...] = ()
    # Whether a real replica has loaded its models.
    has_loaded: bool = False

    @property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(map(Slot, self.nodes, self.devices or repeat(())))

    @property
    def is_on_machines(self) -> bool:
        """Whether its chips are its workers' own devices, so that neither can change alone."""
        return bool(self.shares[0].nodes)
