"""The installed hardware: pools laid end to end in one numbering of chips, and names for parts."""

import re
from collections.abc import Iterator
from typing import Literal

from myriad.errors import InvalidInput, suggest
from myriad.specs.cluster import ClusterSpec
from myriad_hwsim.catalog import load_catalog
from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, blocks_touched, span, union

_PART = re.compile(r"(tray|cabinet|domain|pod)-(\d{1,9})(?:\.\.(\d{1,9}))?")


def build_pools(spec: ClusterSpec) -> dict[str, Pool]:
    catalog = load_catalog(spec.systems)
    pools = {}
    for index, pool in enumerate(spec.pools):
        try:
            fields = pool.model_dump(exclude={"system", "spares"})
            pools[pool.name] = Pool(system=catalog[pool.system], **fields)
            if pool.spares % (tray := catalog[pool.system].chips_per_tray):
                raise InvalidInput(f"spares must be whole trays of {tray}, not {pool.spares:,}.")
        except InvalidInput as error:
            raise InvalidInput(f"pools[{index}]: {error}", error.reason) from None
    return pools


def part_name(pool: str, part: str, index: int) -> str:
    return f"{pool}/{part}-{index}"


Part = Literal["tray", "cabinet", "domain"]


class Inventory:
    """Cluster-wide chip numbers are never stored, since they shift when a pool is resized."""

    def __init__(self, pools: dict[str, Pool]) -> None:
        self.pools = pools
        self.chips_in: dict[str, ChipSet] = {}
        self._first_chip: dict[str, int] = {}
        self.count = 0
        for name, pool in pools.items():
            self._first_chip[name] = self.count
            self.chips_in[name] = span(self.count, self.count + pool.chips)
            self.count += pool.chips
        self.all = span(0, self.count)

    def within(self, pool: str, chips: ChipSet) -> ChipSet:
        """Those of `chips` that are in `pool`, in the pool's own numbering."""
        return (chips & self.chips_in[pool]) >> self._first_chip[pool]

    def across(self, pool: str, chips: ChipSet) -> ChipSet:
        """A pool's own chip numbers as cluster-wide ones."""
        return chips << self._first_chip[pool]

    def widened(self, chips: ChipSet, part: Part) -> ChipSet:
        """Every chip of each `tray` or `cabinet` that holds any of `chips`."""
        return union(self.blocks(chips, part))

    def blocks(self, chips: ChipSet, part: Part) -> Iterator[ChipSet]:
        for name, pool in self.pools.items():
            size = getattr(pool.system, f"chips_per_{part}")
            for index in blocks_touched(self.within(name, chips), size):
                yield self.across(name, span(index * size, min((index + 1) * size, pool.chips)))

    def tray_names(self, chips: ChipSet) -> tuple[str, ...]:
        return tuple(
            part_name(name, "tray", tray)
            for name, pool in self.pools.items()
            for tray in blocks_touched(self.within(name, chips), pool.system.chips_per_tray)
        )

    def find(self, target: str, clip: bool = False) -> ChipSet:
        """The chips of `kunlun`, `kunlun/cabinet-2` or `kunlun/tray-4..7`.

        With `clip`, a range that runs past the end of the pool is cut short rather than refused.
        """
        name, slash, part = target.strip().partition("/")
        if name not in self.pools:
            raise InvalidInput(
                f"Unknown pool {name!r}. {suggest(name, self.pools)}", "UNKNOWN_POOL"
            )
        if not slash:
            return self.chips_in[name]
        if not (found := _PART.fullmatch(part.lower())):
            raise InvalidInput(
                f"{target!r} names no hardware. Write it like {name}/tray-3, {name}/tray-4..7, "
                f"{name}/cabinet-0, {name}/domain-0 or {name}/pod-0."
            )
        pool = self.pools[name]
        starts = {
            "tray": range(0, pool.chips, pool.system.chips_per_tray),
            "cabinet": range(0, pool.chips, pool.system.chips_per_cabinet),
            "domain": range(0, pool.chips, pool.system.chips_per_domain),
            "pod": pool.pod_edges[:-1],
        }[found[1]]
        first, last = int(found[2]), int(found[3] or found[2])
        highest = len(starts) - 1
        if first > min(last, highest) or (last > highest and not clip):
            raise InvalidInput(f"{target!r}: the {found[1]}s of {name} are 0..{highest}.")
        end = starts[last + 1] if last < highest else pool.chips
        return self.across(name, span(starts[first], end))
