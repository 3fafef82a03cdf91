"""What every kind of fabric answers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from myriad.errors import InvalidInput
from myriad_hwsim.fabric.crews import Crews
from myriad_hwsim.fabric.masks import pick_trays, span

if TYPE_CHECKING:
    import networkx as nx

Link = tuple[Hashable, Hashable, float]
"""Two ends, each a chip's number or a switch's name, and bytes a second in each direction."""


@dataclass(frozen=True)
class Damage:
    """What is broken in one domain, in domain-local numbers."""

    links: frozenset[tuple[int, int]] = frozenset()
    """Direct links, as (lower chip, higher chip)."""
    ports: frozenset[tuple[int, int]] = frozenset()
    """Links to a switch, as (chip, which of its links)."""
    switches: frozenset[int] = frozenset()
    switch_trays: frozenset[int] = frozenset()


UNDAMAGED = Damage()


@dataclass(frozen=True)
class Reach:
    """What the fabric offers the worst-placed crew while all crews run, at line rate."""

    gather_bytes_per_s: float
    """The rate at which a member takes in data that all members share or reduce."""
    exchange_bytes_per_s: float
    """The rate at which a member sends when every member has its own data for every other."""
    steps: int
    """Hand-overs, one after another, in one pass over the crew."""
    pass_latency_s: float
    """Time on the wire during that pass."""
    farthest_latency_s: float
    """Time on the wire between the two members farthest apart."""
    link: str
    dimensions: int = 1

    def scaled(self, share: float) -> "Reach":
        return replace(
            self,
            gather_bytes_per_s=self.gather_bytes_per_s * share,
            exchange_bytes_per_s=self.exchange_bytes_per_s * share,
        )


@dataclass(frozen=True, kw_only=True)
class Fabric(ABC):
    """The wiring of one scale-up domain, whose chips are numbered from 0.

    Each answer is a closed form. `graph` holds the same wiring link by link, for tests and for
    the rare question that has no closed form.
    """

    kind: ClassVar[str]
    family: ClassVar[str]
    """Fabrics of one family (`switch`, `mesh` or `torus`) share fitted constants."""

    chips: int
    chips_per_tray: int
    bytes_per_s: float
    """All of one chip's links together, in one direction."""
    latency_s: float
    """From a chip to a neighbour, through the switch if there is one."""

    @property
    def slice_sizes(self) -> tuple[int, ...] | None:
        """The only counts that a domain grants, or None when any count will do."""
        return None

    @property
    def swap_chips(self) -> int:
        """The smallest block that a running job can exchange for any other in its domain."""
        return self.chips_per_tray

    @property
    def reduces_in_switch(self) -> bool:
        return False

    @property
    @abstractmethod
    def summary(self) -> str:
        """The topology in a few words."""

    @property
    @abstractmethod
    def bisection_bytes_per_s(self) -> float:
        """What can cross the narrowest cut that halves the domain, in one direction."""

    @property
    @abstractmethod
    def diameter(self) -> int:
        """The most links on a route."""

    @abstractmethod
    def route(self, source: int, target: int) -> list[Hashable]:
        """The chips and switches on a shortest path, with both ends."""

    @abstractmethod
    def links(self, damage: Damage = UNDAMAGED) -> Iterator[Link]:
        """Every working link, once."""

    @abstractmethod
    def reach(self, crews: Crews) -> Reach:
        """What the crews get from a healthy fabric."""

    @abstractmethod
    def surviving_share(self, crews: Crews, domain: int, damage: Damage) -> float:
        """The share of their bandwidth that one domain's crews keep; 0 if any is cut in two."""

    @abstractmethod
    def check_damage(self, damage: Damage) -> None:
        """Raise `InvalidInput` if the damage names a part that this fabric lacks."""

    def hops(self, source: int, target: int) -> int:
        """The links between two chips."""
        return len(self.route(source, target)) - 1

    def graph(self, damage: Damage = UNDAMAGED) -> "nx.Graph[Hashable]":
        """The domain, where an edge's `capacity` is bytes a second in each direction."""
        import networkx as nx

        graph: nx.Graph[Hashable] = nx.Graph()
        graph.add_nodes_from(range(self.chips))
        graph.add_weighted_edges_from(self.links(damage), weight="capacity")
        return graph

    def reach_despite(self, crews: Crews, damages: Mapping[int, Damage]) -> Reach:
        """What the crews get when the domains named in `damages` are damaged."""
        shares = [self.surviving_share(crews, domain, it) for domain, it in damages.items()]
        return self.reach(crews).scaled(min(shares)) if shares else self.reach(crews)

    def pick(self, free: int, count: int) -> list[int] | None:
        """`count` chips in rank order from the bitmask `free`, or None if it has no fit.

        Fewer chips than a tray share the tray that fits them most tightly. More take wholly free
        trays and at most one partial tray, which is ranked last.
        """
        return pick_trays(free & span(0, self.chips), count, self.chips_per_tray, self.chips)


@dataclass(frozen=True, kw_only=True)
class DirectFabric(Fabric):
    """A fabric whose links join chip to chip."""

    @abstractmethod
    def neighbours(self, chip: int) -> dict[int, float]:
        """The chips that are one link away, each with that link's bytes a second."""

    def links(self, damage: Damage = UNDAMAGED) -> Iterator[Link]:
        for chip in range(self.chips):
            for other, bytes_per_s in self.neighbours(chip).items():
                if chip < other and (chip, other) not in damage.links:
                    yield chip, other, bytes_per_s

    def check_damage(self, damage: Damage) -> None:
        if damage.ports or damage.switches or damage.switch_trays:
            raise InvalidInput(
                f"A {self.kind} fabric has no switch to break. Name a link between two chips."
            )

    def cuts_off(self, crews: list[list[int]], damage: Damage) -> bool:
        """Whether some crew has members with no route left between them."""
        # These graphs come apart only after as many cuts as a chip has links.
        if len(damage.links) < len(self.neighbours(0)):
            return False
        import networkx as nx

        islands = list(nx.connected_components(self.graph(damage)))
        return not all(any(island.issuperset(crew) for island in islands) for crew in crews)
