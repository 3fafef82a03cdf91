"""How long detection, recovery and checkpoints take.

Published figures are ByteRobust's (arXiv 2509.16293). A published range gives its middle.
"""

import math
from enum import StrEnum

from myriad_hwsim.faults.fault import FaultKind


class Tier(StrEnum):
    """Where a checkpoint goes, and whether training waits for it."""

    BLOCKING = "blocking"
    HOST_MEMORY = "host_memory"
    OVERLAPPED = "overlapped"


HANG_TIMEOUT_S = 600.0
PROBE_S = 30.0
"""Assumed: an active health check takes as long as the published check of a NIC."""
SENSOR_S = 10.0
"""Assumed: power and cooling sensors are polled as often as cards are."""
EVERY_STEP_COST = 0.006
"""Published: the throughput lost to overlapped checkpoints at every step, 0.3 to 0.9%."""

_KERNEL_S, _CARD_S, _NIC_S, _SWITCH_S = 2.0, 10.0, 30.0, 60.0
_DETECTION_S = {
    # Published.
    FaultKind.CPU: _KERNEL_S,
    FaultKind.MEMORY: _KERNEL_S,
    FaultKind.CARD: _CARD_S,
    FaultKind.NIC: _NIC_S,
    FaultKind.SWITCH_TRAY: _SWITCH_S,
    # Assumed.
    FaultKind.LINK: _SWITCH_S,
    FaultKind.BOARD: _CARD_S,
    FaultKind.SOFTWARE: _CARD_S,
    FaultKind.DPU: _NIC_S,
    FaultKind.DISK: _NIC_S,
    FaultKind.FAN: SENSOR_S,
    FaultKind.SUPPLY: SENSOR_S,
    FaultKind.FEED: SENSOR_S,
    FaultKind.PUMP: SENSOR_S,
    FaultKind.LEAK: _KERNEL_S,
}
_STALL_RANGE_S = {
    Tier.BLOCKING: (6.8, 13.0),
    Tier.HOST_MEMORY: (0.18, 1.84),
    Tier.OVERLAPPED: (0.01, 0.04),
}
# Each figure is for twice the chips of the one before.
_SMALLEST_MEASURED = 2048
_REQUEUE_S = (454.0, 545.0, 635.0, 768.0)
_IN_PLACE_S = (46.0, 51.0, 54.0, 65.0)
_SPARE_SPEED_UP = 10.87


def detection_s(kind: FaultKind) -> float:
    """From a fault to its first alarm. Infinite for a hang or a slow chip, which raise none."""
    return _DETECTION_S.get(kind, math.inf)


def requeue_s(chips: int) -> float:
    """Stop the whole job, schedule it again and start it."""
    return _at_size(_REQUEUE_S, chips)


def restart_in_place_s(chips: int) -> float:
    """Restart on the same chips."""
    return _at_size(_IN_PLACE_S, chips)


def onto_spare_s(chips: int) -> float:
    """Swap in a warm spare and restart, which is never quicker than the restart alone."""
    return max(requeue_s(chips) / _SPARE_SPEED_UP, restart_in_place_s(chips))


def checkpoint_stall_s(tier: Tier | str) -> float:
    """How long training waits at each checkpoint."""
    return sum(_STALL_RANGE_S[Tier(tier)]) / 2


def _at_size(figures: tuple[float, ...], chips: int) -> float:
    """Linear in doublings. Smaller jobs get no discount; larger ones follow the last slope."""
    doublings = math.log2(max(chips / _SMALLEST_MEASURED, 1))
    below = min(int(doublings), len(figures) - 2)
    return figures[below] + (doublings - below) * (figures[below + 1] - figures[below])
