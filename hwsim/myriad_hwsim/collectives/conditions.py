"""What stands between a job and the hardware's full speed: other jobs, and broken parts."""

from dataclasses import dataclass

from myriad.errors import InvalidInput
from myriad_hwsim.fabric import Damage
from myriad_hwsim.fabric.base import DirectFabric
from myriad_hwsim.topology import Pool

Pairs = frozenset[tuple[int, int]]


@dataclass(frozen=True)
class Conditions:
    """By default the pool is healthy and the job is alone. Chips have their pool numbers."""

    uplink_share: float = 1.0
    """The share of pod uplink bandwidth that other jobs leave."""
    broken_links: Pairs = frozenset()
    """In a mesh, torus or ring: (chip, chip)."""
    broken_ports: Pairs = frozenset()
    """In a switch fabric: (chip, which of its links)."""
    broken_switches: Pairs = frozenset()
    """(domain, switch)."""
    broken_switch_trays: Pairs = frozenset()
    """(domain, switch tray)."""

    def __post_init__(self) -> None:
        if not 0 < self.uplink_share <= 1:
            raise InvalidInput(
                f"The uplink share must be above 0 and at most 1, not {self.uplink_share:g}."
            )


IDEAL = Conditions()


def damage_by_domain(pool: Pool, conditions: Conditions) -> dict[int, Damage]:
    """The broken parts of each domain that has any, checked against the pool's fabric."""
    fabric, links, ports = pool.system.fabric, conditions.broken_links, conditions.broken_ports
    switches, trays = conditions.broken_switches, conditions.broken_switch_trays
    size = fabric.chips
    chips = [chip for link in links for chip in link]
    chips += [chip for chip, _ in ports]
    named = [domain for domain, _ in (*switches, *trays)]
    for part, numbers, count in (("chip", chips, pool.chips), ("domain", named, pool.domains)):
        if unknown := [number for number in numbers if not 0 <= number < count]:
            raise InvalidInput(f"There is no {part} {unknown[0]}: the last is {count - 1}.")
    if isinstance(fabric, DirectFabric):
        for one, other in links:
            peers = [one - one % size + peer for peer in fabric.neighbours(one % size)]
            if other not in peers:
                raise InvalidInput(
                    f"No link joins chips {one} and {other}. "
                    f"Chip {one} is linked to {sorted(peers) or 'no other'}."
                )

    damages = {}
    for domain in {chip // size for chip in chips}.union(named):
        inside = (sorted(link) for link in links if link[0] // size == domain)
        damages[domain] = Damage(
            links=frozenset((low % size, high % size) for low, high in inside),
            ports=frozenset((c % size, p) for c, p in ports if c // size == domain),
            switches=frozenset(n for d, n in switches if d == domain),
            switch_trays=frozenset(n for d, n in trays if d == domain),
        )
        fabric.check_damage(damages[domain])
    return damages
