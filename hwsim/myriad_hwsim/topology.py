"""A pool of like chips: scale-up domains under a rail-aware leaf/spine network."""

import math
from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from numbers import Integral
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from myriad.errors import InvalidInput
from myriad.specs.cluster import NodeSpec
from myriad_hwsim.catalog import System

if TYPE_CHECKING:
    import networkx as nx

MAX_CHIPS = 131_072
_USUAL_POD_CHIPS = 256  # Eight 64-port leaves, each with half of its ports facing down.
_YEAR_HOURS = 8760
_ASSUMED_LIFE_YEARS, _ASSUMED_PRICE_PER_KWH = 4.0, 0.1

Chips = TypeVar("Chips", int, NDArray[np.int64])


@dataclass(frozen=True)
class Pool:
    """Chips numbered from 0, in which trays, cabinets, domains and pods are consecutive runs.

    Every chip has a NIC. Chips at the same place on their trays form a rail, and each rail of a
    pod has one leaf switch. The leaves' uplinks to the spine are `oversubscription` times thinner
    than the NICs below them. Options left as None take the system's figure.

    Pods hold `chips_per_pod` each, or else `pod_sizes` gives the chips of every one. Where the
    trays are real machines, `nodes` names them, and a small one lacks its tray's last chips.
    """

    name: str
    system: System
    chips: int
    chips_per_pod: int | None = None
    oversubscription: float = 1.0
    nic_gbps_per_chip: float | None = None
    price_per_chip_hour: float | None = None
    pue: float = 1.2
    pod_sizes: tuple[int, ...] = ()
    # For hardware that is owned.
    purchase_price_per_chip: float | None = None
    life_years: float | None = None
    price_per_kwh: float | None = None
    nodes: tuple[NodeSpec, ...] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.system, System):
            raise self._invalid("system must come from a catalogue: load_catalog()[NAME].")
        if not isinstance(self.chips, Integral) or not 1 <= self.chips <= MAX_CHIPS:
            raise self._invalid(f"chips must be from 1 to {MAX_CHIPS:,}, not {self.chips!r:.40}.")
        self._require_whole("chips", self.chips, self.system.chips_per_tray, "trays")
        if self.chips_per_pod is not None:
            per_domain = self.system.chips_per_domain
            self._require_whole("chips_per_pod", self.chips_per_pod, per_domain, "domains")
        if self.pod_sizes:
            self._check_pod_sizes()
        for field, value, least in (
            ("oversubscription", self.oversubscription, 1.0),
            ("nic_gbps_per_chip", self.nic_gbps_per_chip, 0.001),
            ("price_per_chip_hour", self.price_per_chip_hour, 0.0),
            ("pue", self.pue, 1.0),
            ("purchase_price_per_chip", self.purchase_price_per_chip, 0.0),
            ("life_years", self.life_years, 0.1),
            ("price_per_kwh", self.price_per_kwh, 0.0),
        ):
            if value is not None and not least <= value < math.inf:
                raise self._invalid(f"{field} must be {least:g} or more, not {value:g}.")

    @cached_property
    def installed(self) -> int:
        """The chips that exist, as bits."""
        if self.nodes is None:
            return (1 << self.chips) - 1
        size = self.system.chips_per_tray
        return sum((1 << node.chips) - 1 << tray * size for tray, node in enumerate(self.nodes))

    def tray_name(self, tray: int) -> str:
        return self.nodes[tray].name if self.nodes and tray < len(self.nodes) else f"tray-{tray}"

    @property
    def pod_chips(self) -> int:
        """The chips in a full pod, or in the largest."""
        if self.pod_sizes:
            return max(self.pod_sizes)
        per_domain = self.system.chips_per_domain
        return self.chips_per_pod or -(-_USUAL_POD_CHIPS // per_domain) * per_domain

    @property
    def trays(self) -> int:
        return self.chips // self.system.chips_per_tray

    @property
    def cabinets(self) -> int:
        return -(-self.chips // self.system.chips_per_cabinet)

    @property
    def domains(self) -> int:
        return -(-self.chips // self.system.chips_per_domain)

    @property
    def pods(self) -> int:
        return len(self.pod_edges) - 1

    @cached_property
    def pod_edges(self) -> tuple[int, ...]:
        """The first chip of each pod, and then the number of chips."""
        if self.pod_sizes:
            return (0, *accumulate(self.pod_sizes))
        return (*range(0, self.chips, self.pod_chips), self.chips)

    @property
    def nic_bytes_per_s(self) -> float:
        """One chip, one direction."""
        return (self.nic_gbps_per_chip or self.system.nic_gbps_per_chip) * 1e9 / 8

    @cached_property
    def uplink_bytes_per_s(self) -> tuple[float, ...]:
        """For each pod, one direction. A last pod that is part empty is wired like a full one."""
        sizes = self.pod_sizes or (self.pod_chips,) * self.pods
        return tuple(chips * self.nic_bytes_per_s / self.oversubscription for chips in sizes)

    @property
    def facility_watts_per_chip(self) -> float:
        """Rated, with the facility's share."""
        return self.system.watts_per_chip * self.pue

    @property
    def years_in_use(self) -> float:
        return self.life_years or _ASSUMED_LIFE_YEARS

    @property
    def electricity_price(self) -> float:
        return _ASSUMED_PRICE_PER_KWH if self.price_per_kwh is None else self.price_per_kwh

    @property
    def price(self) -> float | None:
        """For one chip and one hour, if anybody has named one."""
        if self.purchase_price_per_chip is not None:
            written_off = self.purchase_price_per_chip / (self.years_in_use * _YEAR_HOURS)
            return written_off + self.facility_watts_per_chip / 1e3 * self.electricity_price
        own = self.price_per_chip_hour
        return self.system.price_per_chip_hour if own is None else own

    def tray_of(self, chip: Chips) -> Chips:
        return chip // self.system.chips_per_tray

    def cabinet_of(self, chip: Chips) -> Chips:
        return chip // self.system.chips_per_cabinet

    def domain_of(self, chip: Chips) -> Chips:
        return chip // self.system.chips_per_domain

    def pod_of(self, chip: Chips) -> Chips:
        if not self.pod_sizes:
            return chip // self.pod_chips
        if isinstance(chip, int):
            return bisect_right(self.pod_edges, chip) - 1
        return np.searchsorted(self.pod_edges, chip, side="right") - 1

    def rail_of(self, chip: Chips) -> Chips:
        return chip % self.system.chips_per_tray

    def route(self, source: int, target: int) -> list[Hashable]:
        """The chips and switches that a message passes, with both ends.

        A message changes rail inside its own domain, so only traffic between pods meets the spine.
        """
        per_domain = self.system.chips_per_domain
        domain = self.domain_of(source)
        if domain == self.domain_of(target):
            path = self.system.fabric.route(source % per_domain, target % per_domain)
            return [self._node(domain, node) for node in path]
        gateway = source - self.rail_of(source) + self.rail_of(target)
        near, far = self._leaf(gateway), self._leaf(target)
        between = [near] if near == far else [near, "spine", far]
        return [*self.route(source, gateway), *between, target]

    def graph(self) -> "nx.Graph[Hashable]":
        """Every chip, switch and link, with `capacity` in bytes a second in each direction."""
        import networkx as nx

        graph: nx.Graph[Hashable] = nx.Graph()
        links = list(self.system.fabric.links())
        for domain in range(self.domains):
            for one, other, bytes_per_s in links:
                ends = self._node(domain, one), self._node(domain, other)
                if not any(isinstance(end, int) and end >= self.chips for end in ends):
                    graph.add_edge(*ends, capacity=bytes_per_s)
        rails = self.system.chips_per_tray
        for chip in range(self.chips):
            leaf_uplink_bytes_per_s = self.uplink_bytes_per_s[self.pod_of(chip)] / rails
            graph.add_edge(chip, self._leaf(chip), capacity=self.nic_bytes_per_s)
            graph.add_edge(self._leaf(chip), "spine", capacity=leaf_uplink_bytes_per_s)
        return graph

    def _node(self, domain: int, local: Hashable) -> Hashable:
        if isinstance(local, int):
            return domain * self.system.chips_per_domain + local
        return f"{local} of domain {domain}"

    def _leaf(self, chip: int) -> str:
        return f"leaf {self.rail_of(chip)} of pod {self.pod_of(chip)}"

    def _check_pod_sizes(self) -> None:
        if self.chips_per_pod is not None:
            raise self._invalid("give chips_per_pod or pod_sizes, not both.")
        if (total := sum(self.pod_sizes)) != self.chips:
            raise self._invalid(f"pod_sizes add up to {total:,} chips, not {self.chips:,}.")
        *whole, last = self.pod_sizes
        for pod, chips in enumerate(whole):
            self._require_whole(f"pod_sizes[{pod}]", chips, self.system.chips_per_domain, "domains")
        self._require_whole(f"pod_sizes[{len(whole)}]", last, self.system.chips_per_tray, "trays")

    def _require_whole(self, field: str, count: int, unit: int, units: str) -> None:
        if count < unit or count % unit:
            below = max(count // unit, 1) * unit
            raise self._invalid(
                f"{field} must be whole {units} of {unit:,} on {self.system.name}, "
                f"not {count:,}. Try {below:,} or {below + unit:,}."
            )

    def _invalid(self, problem: str) -> InvalidInput:
        return InvalidInput(f"Pool {self.name!r}: {problem}", "INVALID_POOL")
