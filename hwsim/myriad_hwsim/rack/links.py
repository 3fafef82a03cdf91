"""What broken links and switch trays cost the chips of one domain."""

from collections.abc import Iterable

import numpy as np

from myriad_hwsim.fabric import Crews, Damage, Switch
from myriad_hwsim.faults.fault import Fault, FaultKind
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.rack.speeds import Brake, crash

FABRIC_KINDS = frozenset((FaultKind.LINK, FaultKind.SWITCH_TRAY))
COMMUNICATION_SHARE = 0.2
"""Assumed: the share of a healthy step that waits on the scale-up fabric."""


def domain_of(parts: Parts, fault: Fault) -> int:
    if fault.kind is FaultKind.SWITCH_TRAY:
        return parts.switch_tray_of(fault)[0]
    return parts.pool.domain_of(parts.chip_of(fault))


def fabric_brakes(parts: Parts, domain: int, faults: list[Fault]) -> list[Brake]:
    """A chip with no bandwidth left crashes its ranks."""
    chips_by_share: dict[float, int] = {}
    for chip, share in _surviving_shares(parts, domain, faults):
        chips_by_share[share] = chips_by_share.get(share, 0) | 1 << chip
    return [
        Brake(chips, 1 / (1 + COMMUNICATION_SHARE * (1 / share - 1))) if share else crash(chips)
        for share, chips in chips_by_share.items()
    ]


def _surviving_shares(
    parts: Parts, domain: int, faults: list[Fault]
) -> Iterable[tuple[int, float]]:
    ends = {
        (parts.chip_of(fault), fault.index % parts.links_per_chip)
        for fault in faults
        if fault.kind is FaultKind.LINK
    }
    ends.update([other for end in ends if (other := parts.other_end(*end))])
    chips: Iterable[int] = sorted({chip for chip, _ in ends})
    if not isinstance(parts.fabric, Switch):
        for chip in chips:
            rates = list(parts.peers_of(chip).values())
            working = (rate for link, rate in enumerate(rates) if (chip, link) not in ends)
            yield chip, sum(working) / sum(rates)
        return
    trays = {parts.switch_tray_of(it)[1] for it in faults if it.kind is FaultKind.SWITCH_TRAY}
    ports = frozenset((chip % parts.fabric.chips, link) for chip, link in ends)
    damage = Damage(ports=ports, switch_trays=frozenset(trays))
    for chip in parts.cards_in_domain(domain) if trays else chips:
        alone = np.array([chip])
        crew = Crews(alone, np.array([0]), np.array([1]), alone, overlap=1)
        yield chip, parts.fabric.surviving_share(crew, domain, damage)
