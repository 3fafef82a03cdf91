"""The installed hardware: pools laid end to end in one numbering of chips, and names for parts."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Literal

from myriad.errors import InvalidInput, suggest
from myriad.specs.cluster import ClusterSpec, PoolSpec
from myriad_hwsim.catalog import System, load_catalog
from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, blocks_touched, span, union
from myriad_kernel.core.tray_messages import AlarmRaised

_PART = re.compile(r"(tray|cabinet|domain|pod)-(\d{1,9})(?:\.\.(\d{1,9}))?")
_CARD = re.compile(r"card-(\d{1,9})")


def build_pools(spec: ClusterSpec) -> dict[str, Pool]:
    catalog = load_catalog(spec.systems)
    pools = {}
    for index, pool in enumerate(spec.pools):
        try:
            pools[pool.name] = _build_pool(pool, catalog[pool.system])
            if pool.spares % (tray := catalog[pool.system].chips_per_tray):
                raise InvalidInput(f"spares must be whole trays of {tray}, not {pool.spares:,}.")
        except InvalidInput as error:
            raise InvalidInput(f"pools[{index}]: {error}", error.reason) from None
    return pools


def _build_pool(spec: PoolSpec, system: System) -> Pool:
    fields = spec.model_dump(include=Pool.__dataclass_fields__.keys() - {"system", "nodes"})
    if spec.is_simulated:
        return Pool(system=system, **fields)
    # A tray is as large as the largest machine. With none yet, the pool is one empty tray.
    tray_chips = max((node.chips for node in spec.nodes), default=system.chips_per_tray)
    fields["chips"] = max(len(spec.nodes), 1) * tray_chips
    pods = [len(list(nodes)) for _, nodes in groupby(node.switch for node in spec.nodes)]
    # No domain may span two switches, as it would where racks lack some of their nodes.
    domain_trays = system.chips_per_domain // system.chips_per_tray
    if any(trays % domain_trays for trays in pods[:-1]):
        common = math.gcd(*pods[:-1])
        domain_trays = max(n for n in range(1, domain_trays + 1) if not common % n)
    if pods[1:]:
        fields["pod_sizes"] = tuple(trays * tray_chips for trays in pods)
    system = system.resized(tray_chips, domain_trays)
    return Pool(system=system, nodes=spec.nodes, **fields)


def part_name(pool: str, part: str, index: int) -> str:
    return f"{pool}/{part}-{index}"


Part = Literal["tray", "cabinet", "domain"]


class Inventory:
    """Cluster-wide chip numbers are never stored, since they shift when a pool is resized."""

    def __init__(self, pools: dict[str, Pool]) -> None:
        self.pools = pools
        self.chips_in: dict[str, ChipSet] = {}
        self._first_chip: dict[str, int] = {}
        end = 0
        for name, pool in pools.items():
            self._first_chip[name] = end
            self.chips_in[name] = span(end, end + pool.chips)
            end += pool.chips
        # Without the places that small machines leave empty.
        self.all = union(self.across(name, pool.installed) for name, pool in pools.items())
        self.count = self.all.bit_count()
        self.simulated = union(self.chips_in[n] for n, p in pools.items() if p.nodes is None)
        # Real pools' machines, by pool and name.
        self.nodes = {
            (name, node.name): self.across(name, span(0, node.chips) << tray * size)
            for name, pool in pools.items()
            for size in [pool.system.chips_per_tray]
            for tray, node in enumerate(pool.nodes or ())
        }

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
            f"{name}/{pool.tray_name(tray)}"
            for name, pool in self.pools.items()
            for tray in blocks_touched(self.within(name, chips), pool.system.chips_per_tray)
        )

    def find(self, target: str, clip: bool = False) -> ChipSet:
        """The chips of `kunlun`, `kunlun/cabinet-2` or `kunlun/tray-4..7`.

        A real pool also has `lab/gpu07`, which is `gpu07` for short, and `lab/gpu07/card-2`.
        With `clip`, a range that runs past the end of the pool is cut short rather than refused.
        """
        name, slash, part = self.full_name(target).partition("/")
        if name not in self.pools:
            what = "pool or node" if self.nodes else "pool"
            hint = suggest(name, [*self.pools, *(node for _, node in self.nodes)])
            raise InvalidInput(f"Unknown {what} {name!r}. {hint}", "UNKNOWN_POOL")
        if not slash:
            return self.chips_in[name] & self.all
        found = _PART.fullmatch(part.lower())
        if not found and self.pools[name].nodes is not None:
            return self._find_on_node(name, part)
        if not found:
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
        return self.across(name, span(starts[first], end)) & self.all

    def full_name(self, target: str) -> str:
        """With its pool, if it begins with the name of a node."""
        first = (target := target.strip()).partition("/")[0]
        if first in self.pools:
            return target
        pools = (pool for pool, node in self.nodes if node.lower() == first.lower())
        return next((f"{pool}/{target}" for pool in pools), target)

    def renumbered(self, raised: AlarmRaised) -> AlarmRaised:
        """A machine's alarm is about the part that it names, whose chips may have new numbers."""
        if raised.pool not in self.pools or self.pools[raised.pool].nodes is None:
            return raised
        chips = 0
        with suppress(InvalidInput):
            chips = self.within(raised.pool, self._find_on_node(raised.pool, raised.alarm.origin))
        return replace(raised, alarm=replace(raised.alarm, chips=chips))

    def _find_on_node(self, pool: str, part: str) -> ChipSet:
        name, slash, card = part.partition("/")
        nodes = {node.lower(): chips for (its, node), chips in self.nodes.items() if its == pool}
        if not (chips := nodes.get(name.lower())):
            hint = suggest(name, nodes) if nodes else "None has joined it."
            raise InvalidInput(f"Pool {pool} has no node {name[:60]!r}. {hint}", "UNKNOWN_NODE")
        if not slash:
            return chips
        found, last = _CARD.fullmatch(card.lower()), chips.bit_count() - 1
        if not found or int(found[1]) > last:
            raise InvalidInput(f"{part[:100]!r}: the cards of {name} are card-0 to card-{last}.")
        return (chips & -chips) << int(found[1])
