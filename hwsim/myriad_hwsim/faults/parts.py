"""The parts of a pool: how many there are, what they are called, and which chips they serve."""

import re
from dataclasses import replace
from functools import cached_property

from myriad.errors import InvalidInput, suggest
from myriad_hwsim.fabric import Switch
from myriad_hwsim.fabric.base import DirectFabric
from myriad_hwsim.fabric.masks import span
from myriad_hwsim.faults.fault import CABINET_KINDS, CHIP_KINDS, Fault, FaultKind, leaf
from myriad_hwsim.topology import Pool

_TARGET = re.compile(r"(tray|cabinet)-(\d{1,9})(?:/(.+))?")


class Parts:
    """Arithmetic on one pool's numbering. Sets of chips are bitmasks."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.design = pool.system.cabinet
        self.fabric = pool.system.fabric
        self.per_tray = pool.system.chips_per_tray
        self._trays_per_cabinet = pool.system.chips_per_cabinet // self.per_tray

    def cabinet_of(self, tray: int) -> int:
        return tray // self._trays_per_cabinet

    def trays_in(self, cabinet: int) -> range:
        first = cabinet * self._trays_per_cabinet
        return range(first, min(first + self._trays_per_cabinet, self.pool.trays))

    def cards_on(self, tray: int) -> range:
        return range(tray * self.per_tray, (tray + 1) * self.per_tray)

    def cards_in_domain(self, domain: int) -> range:
        first = domain * self.fabric.chips
        return range(first, min(first + self.fabric.chips, self.pool.chips))

    def tray_chips(self, tray: int) -> int:
        return span(tray * self.per_tray, self.per_tray)

    def cabinet_chips(self, cabinet: int) -> int:
        trays = self.trays_in(cabinet)
        return span(trays.start * self.per_tray, len(trays) * self.per_tray)

    def chip_of(self, fault: Fault) -> int:
        """The chip of a fault in a card, its NIC or one of its links."""
        card = fault.index // self.links_per_chip if fault.kind is FaultKind.LINK else fault.index
        return fault.tray * self.per_tray + card

    def chips_of(self, fault: Fault) -> int:
        """The chips that depend on the broken part."""
        if fault.kind in CHIP_KINDS or fault.kind in (FaultKind.NIC, FaultKind.LINK):
            return 1 << self.chip_of(fault)
        if fault.kind is FaultKind.SWITCH_TRAY:
            cards = self.cards_in_domain(self.switch_tray_of(fault)[0])
            return span(cards.start, len(cards))
        if fault.kind in CABINET_KINDS:
            return self.cabinet_chips(self.cabinet_of(fault.tray))
        return self.tray_chips(fault.tray)

    @cached_property
    def links_per_chip(self) -> int:
        if isinstance(self.fabric, Switch):
            return self.fabric.links_per_chip or self.fabric.switches
        return len(self.peers_of(0))

    def peers_of(self, chip: int) -> dict[int, float]:
        """The chips at the far ends of a chip's direct links, in link order, with their rates."""
        if not isinstance(self.fabric, DirectFabric):
            return {}
        first = chip - chip % self.fabric.chips
        rates = self.fabric.neighbours(chip - first)
        return {first + peer: rates[peer] for peer in sorted(rates)}

    def other_end(self, chip: int, link: int) -> tuple[int, int] | None:
        """A direct link as its other chip counts it, if that chip is installed."""
        peers = list(self.peers_of(chip))
        if link >= len(peers) or peers[link] >= self.pool.chips:
            return None
        return peers[link], list(self.peers_of(peers[link])).index(chip)

    def far_end(self, chip: int, link: int) -> str | None:
        """The name of what a link leads to: a switch tray, or another card's link."""
        if isinstance(self.fabric, Switch) and self.fabric.switch_trays:
            fabric, domain = self.fabric, self.pool.domain_of(chip)
            local = link % fabric.switches * fabric.switch_trays // fabric.switches
            cabinet = self.home_of(domain)
            index = self.switch_trays_in(cabinet).index((domain, local))
            return f"cabinet-{cabinet}/{leaf(FaultKind.SWITCH_TRAY, index)}"
        end = self.other_end(chip, link)
        return self.link_name(*end) if end else None

    def home_of(self, domain: int) -> int:
        """The cabinet that holds a domain's switch trays: its first."""
        return self.pool.cabinet_of(domain * self.fabric.chips)

    def switch_trays_in(self, cabinet: int) -> list[tuple[int, int]]:
        """Each as (domain, its number in that domain)."""
        each = self.fabric.switch_trays if isinstance(self.fabric, Switch) else 0
        trays = self.trays_in(cabinet)
        trays_per_domain = self.fabric.chips // self.per_tray
        first, stop = (-(-tray // trays_per_domain) for tray in (trays.start, trays.stop))
        return [(domain, local) for domain in range(first, stop) for local in range(each)]

    def switch_tray_of(self, fault: Fault) -> tuple[int, int]:
        return self.switch_trays_in(self.cabinet_of(fault.tray))[fault.index]

    def card_name(self, chip: int) -> str:
        return "tray-{}/card-{}".format(*divmod(chip, self.per_tray))

    def link_name(self, chip: int, link: int) -> str:
        return f"{self.card_name(chip)}/link-{link}"

    def count(self, kind: FaultKind, tray: int) -> int:
        """How many parts of the tray, or of its cabinet, can have this kind of fault."""
        if kind in CHIP_KINDS or kind is FaultKind.NIC:
            return self.per_tray
        if kind is FaultKind.LINK:
            return self.per_tray * self.links_per_chip
        if kind is FaultKind.SWITCH_TRAY:
            return len(self.switch_trays_in(self.cabinet_of(tray)))
        design = self.design
        return {
            FaultKind.CPU: design.cpus_per_tray,
            FaultKind.MEMORY: design.dimms_per_tray,
            FaultKind.DISK: design.disks_per_tray,
            FaultKind.FAN: design.fans_per_tray,
            FaultKind.SUPPLY: design.shelves * design.supplies_per_shelf,
            FaultKind.FEED: design.feeds,
            FaultKind.PUMP: design.pumps,
            FaultKind.LEAK: int(design.liquid),
        }.get(kind, 1)

    def name(self, kind: FaultKind, tray: int, index: int = 0) -> str:
        if kind is FaultKind.LINK:
            card, link = divmod(index, self.links_per_chip)
            return self.link_name(tray * self.per_tray + card, link)
        if kind is FaultKind.SUPPLY:
            shelf, supply = divmod(index, self.design.supplies_per_shelf)
            return f"cabinet-{self.cabinet_of(tray)}/shelf-{shelf}/supply-{supply}"
        owner = f"cabinet-{self.cabinet_of(tray)}" if kind in CABINET_KINDS else f"tray-{tray}"
        return f"{owner}/{leaf(kind, index)}"

    def names(self, kind: FaultKind, tray: int) -> list[str]:
        return [self.name(kind, tray, index) for index in range(self.count(kind, tray))]

    def require(self, noun: str, number: int) -> None:
        """Raise `InvalidInput` unless the pool has this tray or cabinet."""
        count = self.pool.trays if noun == "tray" else self.pool.cabinets
        if not 0 <= number < count:
            raise _invalid(f"The {noun}s of {self.pool.name} are 0..{count - 1}, not {number}.")

    def anchor(self, kind: FaultKind, tray: int) -> int:
        """The tray under which such a fault is filed: for a cabinet's part, the cabinet's first."""
        self.require("tray", tray)
        if kind is FaultKind.SWITCH_TRAY and not self.count(kind, tray):
            tray = self.trays_in(self.home_of(self.pool.domain_of(tray * self.per_tray))).start
        if not self.count(kind, tray):
            lacks = "coolant loop" if kind is FaultKind.LEAK else kind.replace("_", " ")
            raise _invalid(f"A {self.pool.system.name} system has no {lacks}.")
        return self.trays_in(self.cabinet_of(tray)).start if kind in CABINET_KINDS else tray

    def checked(self, fault: Fault) -> Fault:
        """The fault in the one form that its part has, or `InvalidInput` if there is no part."""
        kind, index = fault.kind, fault.index
        tray = self.anchor(kind, fault.tray)
        if not 0 <= index < (count := self.count(kind, tray)):
            raise _invalid(f"A {kind} fault's index is 0..{count - 1} here, not {index}.")
        if kind is FaultKind.LINK:
            end = self.chip_of(fault), index % self.links_per_chip
            chip, link = min(end, self.other_end(*end) or end)
            tray, index = chip // self.per_tray, chip % self.per_tray * self.links_per_chip + link
        return replace(fault, tray=tray, index=index, part=self.name(kind, tray, index))


def fault_on(
    pool: Pool,
    kind: FaultKind | str,
    tray: int,
    index: int = 0,
    *,
    xid: int | None = None,
    speed: float | None = None,
    warning_s: float = 0.0,
) -> Fault:
    """A fault by number, checked against the pool."""
    return Parts(pool).checked(Fault(FaultKind.parse(kind), tray, index, xid, speed, warning_s))


def fault_at(
    pool: Pool,
    kind: FaultKind | str,
    target: str,
    *,
    xid: int | None = None,
    speed: float | None = None,
    warning_s: float = 0.0,
) -> Fault:
    """A fault in `tray-3/card-2`, or in the first such part of `tray-3` or `cabinet-0/shelf-1`."""
    kind, parts = FaultKind.parse(kind), Parts(pool)
    written = target.strip().lower().removeprefix(f"{pool.name.lower()}/").rstrip("/")
    if not (found := _TARGET.fullmatch(written.replace("_", "-"))):
        raise _invalid(
            f"{target[:80]!r} names no part. Write it like tray-3, tray-3/card-2 or cabinet-0."
        )
    noun, number, rest = found[1], int(found[2]), found[3]
    parts.require(noun, number)
    tray = parts.anchor(kind, number if noun == "tray" else parts.trays_in(number).start)
    if noun == "cabinet" and kind not in CABINET_KINDS:
        raise _invalid(f"A {kind} fault strikes a tray. Name one, such as tray-{tray}.")
    names = parts.names(kind, tray)
    wanted = f"{names[0].partition('/')[0]}/{rest + '/' if rest else ''}"
    for index, name in enumerate(names):
        if f"{name}/".startswith(wanted):
            return parts.checked(Fault(kind, tray, index, xid, speed, warning_s))
    known = f"They run from {names[0]} to {names[-1]}." if names[1:] else suggest(written, names)
    raise _invalid(f"{target[:80]!r} is no part for a {kind} fault. {known}")


def _invalid(problem: str) -> InvalidInput:
    return InvalidInput(problem, "INVALID_FAULT")
