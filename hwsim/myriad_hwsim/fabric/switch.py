"""Chips joined through switches: NVLink servers and racks, Kunlun, Helios, CloudMatrix."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from myriad.errors import InvalidInput
from myriad.units import counted
from myriad_hwsim.fabric.base import UNDAMAGED, Damage, Fabric, Link, Reach
from myriad_hwsim.fabric.crews import Crews


@dataclass(frozen=True, kw_only=True)
class Switch(Fabric):
    """Every chip spreads its links over all the switches, and none of them blocks.

    With two levels, each of `switches` is a plane: one switch on every tray, and one above them.
    """

    kind = "switch"
    family = "switch"

    switches: int = 1
    switch_trays: int = 0
    """0 where the switches sit on the chips' own board."""
    links_per_chip: int = 0
    """0 means one to each switch."""
    in_switch_reduction: bool = False
    levels: int = 1
    latency_between_trays_s: float | None = None

    def __post_init__(self) -> None:
        if self.levels > 2:
            raise ValueError(f"fabric.levels: a switch fabric has 1 or 2, not {self.levels}.")
        if self.switch_trays and self.switches % self.switch_trays:
            raise ValueError(
                f"fabric.switch_trays: {self.switches} switches do not fill "
                f"{self.switch_trays} trays evenly."
            )
        if self._links < self.switches:
            raise ValueError(
                f"fabric.links_per_chip: {self._links} cannot reach {self.switches} switches."
            )

    @property
    def _links(self) -> int:
        return self.links_per_chip or self.switches

    @property
    def reduces_in_switch(self) -> bool:
        return self.in_switch_reduction

    @property
    def summary(self) -> str:
        if self.levels == 2:
            return f"two switch levels, {counted(self.switches, 'plane')}"
        trays = f" in {counted(self.switch_trays, 'tray')}" if self.switch_trays else ""
        return f"one hop, {self.switches} switch{'es' if self.switches > 1 else ''}{trays}"

    @property
    def bisection_bytes_per_s(self) -> float:
        return self.chips // 2 * self.bytes_per_s

    @property
    def diameter(self) -> int:
        return self.hops(0, self.chips - 1)

    def route(self, source: int, target: int) -> list[Hashable]:
        if source == target:
            return [source]
        plane = (source + target) % self.switches
        near, far = self._switch_of(source, plane), self._switch_of(target, plane)
        between = [near] if near == far else [near, f"switch {plane}", far]
        return [source, *between, target]

    def links(self, damage: Damage = UNDAMAGED) -> Iterator[Link]:
        link_bytes_per_s = self.bytes_per_s / self._links
        for chip in range(self.chips):
            for plane, count in self._working_links(chip, damage).items():
                yield chip, self._switch_of(chip, plane), count * link_bytes_per_s
        if self.levels == 2:
            for first in range(0, self.chips, self.chips_per_tray):
                # No chip is numbered -1, so only broken planes count here.
                for plane, count in self._working_links(-1, damage).items():
                    trunk_bytes_per_s = count * link_bytes_per_s * self.chips_per_tray
                    yield self._switch_of(first, plane), f"switch {plane}", trunk_bytes_per_s

    def reach(self, crews: Crews) -> Reach:
        steps = int(crews.sizes.max()) - 1
        far_s, far_steps = self.latency_s, 0
        if self.latency_between_trays_s is not None:
            new_tray = np.diff(crews.chips // self.chips_per_tray, prepend=0) != 0
            new_tray[crews.starts] = False
            far_steps = int(np.add.reduceat(new_tray, crews.starts, dtype=np.int64).max())
            far_s = self.latency_between_trays_s if far_steps else far_s
        bytes_per_s = self.bytes_per_s / crews.overlap
        pass_s = (steps - far_steps) * self.latency_s + far_steps * far_s
        return Reach(bytes_per_s, bytes_per_s, steps, pass_s, far_s, "switch link")

    def surviving_share(self, crews: Crews, domain: int, damage: Damage) -> float:
        members = {chip for crew in crews.members_in(domain, self.chips) for chip in crew}
        working = (self._working_links(chip, damage).total() for chip in members)
        return min(working, default=self._links) / self._links

    def check_damage(self, damage: Damage) -> None:
        if damage.links:
            raise InvalidInput(
                "In a switch fabric no link joins two chips. Name one of a chip's ports instead."
            )
        for part, broken, count in (
            ("port", {port for _, port in damage.ports}, self._links),
            ("switch", damage.switches, self.switches),
            ("switch tray", damage.switch_trays, self.switch_trays),
        ):
            if unknown := [number for number in broken if not 0 <= number < count]:
                known = f"They are numbered 0 to {count - 1}." if count else "It has none."
                raise InvalidInput(f"This fabric has no {part} {min(unknown)}. {known}")

    def _switch_of(self, chip: int, plane: int) -> str:
        on_tray = f" of tray {chip // self.chips_per_tray}" if self.levels == 2 else ""
        return f"switch {plane}{on_tray}"

    def _working_links(self, chip: int, damage: Damage) -> Counter[int]:
        """How many of the chip's links still reach each switch."""
        planes = (
            port % self.switches for port in range(self._links) if (chip, port) not in damage.ports
        )
        return Counter(
            plane
            for plane in planes
            if plane not in damage.switches
            and plane * self.switch_trays // self.switches not in damage.switch_trays
        )
