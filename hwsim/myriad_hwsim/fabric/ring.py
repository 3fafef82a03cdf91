"""Chips in one closed loop, each linked to two neighbours."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from myriad_hwsim.fabric.base import Damage, DirectFabric, Reach
from myriad_hwsim.fabric.crews import Crews, Ints
from myriad_hwsim.fabric.masks import bits, whole_blocks


@dataclass(frozen=True, kw_only=True)
class Ring(DirectFabric):
    """A crew uses the shortest arc that holds it, or the whole loop if its job holds the domain."""

    kind = "ring"
    family = "mesh"

    def __post_init__(self) -> None:
        if self.chips < 3:
            raise ValueError("chips_per_domain: a ring needs 3 chips. Two are a full-mesh.")

    @property
    def summary(self) -> str:
        return f"ring of {self.chips}"

    @property
    def bisection_bytes_per_s(self) -> float:
        return self.bytes_per_s

    @property
    def diameter(self) -> int:
        return self.chips // 2

    def neighbours(self, chip: int) -> dict[int, float]:
        return {(chip + step) % self.chips: self.bytes_per_s / 2 for step in (-1, 1)}

    def route(self, source: int, target: int) -> list[Hashable]:
        ahead = (target - source) % self.chips
        step, hops = (1, ahead) if 2 * ahead <= self.chips else (-1, self.chips - ahead)
        return [(source + step * hop) % self.chips for hop in range(hops + 1)]

    def reach(self, crews: Crews) -> Reach:
        domains = crews.chips[crews.starts] // self.chips
        firsts, lengths = self._shortest_arcs(crews)
        # Links that each crew has to itself: one along an arc, two round the loop.
        links = 1 / self._most_arcs_on_a_link(domains, firsts, lengths)
        hops = farthest = int(lengths.max())
        members = int(crews.sizes.max())
        held = np.bincount(crews.job_chips // self.chips)[domains]
        looped = 2 / int(np.bincount(domains).max())
        if members > 2 and held.min() == self.chips and looped > links:
            links, hops, farthest = looped, self.diameter, min(farthest, self.diameter)
        bytes_per_s = links * self.bytes_per_s / 2
        # In an all-to-all, everything between the two halves crosses the middle.
        crossing = (members // 2) * (members - members // 2)
        return Reach(
            gather_bytes_per_s=bytes_per_s,
            exchange_bytes_per_s=bytes_per_s * (members - 1) / crossing,
            steps=min(members - 1, hops),
            pass_latency_s=hops * self.latency_s,
            farthest_latency_s=farthest * self.latency_s,
            link="ring link",
        )

    def surviving_share(self, crews: Crews, domain: int, damage: Damage) -> float:
        members = crews.members_in(domain, self.chips)
        if self.cuts_off(members, damage):
            return 0.0
        holds_loop = len(crews.job_chips_in(domain, self.chips)) == self.chips
        here = crews.chips[crews.starts] // self.chips == domain
        firsts, lengths = (values[here] for values in self._shortest_arcs(crews))
        for low, high in damage.links:
            link = low if high == low + 1 else high
            if ((link - firsts) % self.chips < lengths).any() or (holds_loop and members):
                return 0.5  # Either the loop is open, or the arc's traffic goes the long way.
        return 1.0

    def pick(self, free: int, count: int) -> list[int] | None:
        """As on any fabric, but from the shortest stretch of free trays that is long enough."""
        tray = self.chips_per_tray
        if count > tray:
            whole = whole_blocks(free, tray, self.chips)
            stretches = []
            for first in bits(whole):
                if first == 0 or not whole >> (first - tray) & 1:
                    stretches.append([first, 0])
                stretches[-1][1] += tray
            if len(stretches) > 1 and stretches[0][0] == 0 and sum(stretches[-1]) == self.chips:
                stretches[-1][1] += stretches.pop(0)[1]
            if fitting := [(length, first) for first, length in stretches if length >= count]:
                first = min(fitting)[1]
                return [(first + rank) % self.chips for rank in range(count)]
        return super().pick(free, count)

    def _shortest_arcs(self, crews: Crews) -> tuple[Ints, Ints]:
        """Each crew's first chip and its links, leaving out the widest gap between members."""
        local = crews.chips % self.chips
        before = np.roll(local, 1)
        before[crews.starts] = local[crews.starts + crews.sizes - 1]
        gaps = (local - before) % self.chips
        widest, first = np.divmod(
            np.maximum.reduceat(gaps * self.chips + (self.chips - 1 - local), crews.starts),
            self.chips,
        )
        return self.chips - 1 - first, self.chips - widest

    def _most_arcs_on_a_link(self, domains: Ints, firsts: Ints, lengths: Ints) -> int:
        # An arc that wraps is counted on every link, less those between its end and its beginning.
        laps, ends = np.divmod(firsts + lengths, self.chips)
        count, offsets = int(domains.max()) + 1, domains * self.chips
        arcs = np.bincount(offsets + firsts, minlength=count * self.chips)
        np.subtract.at(arcs, offsets + ends, 1)
        most = arcs.cumsum(out=arcs).reshape(count, self.chips).max(axis=1)
        return int((most + np.bincount(domains, laps)).max())
