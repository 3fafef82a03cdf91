"""The active health check, which finds what raises no alarm: hung chips and slow ones."""

from typing import NamedTuple

from myriad_hwsim.faults.alarms import Action, Alarm, Event, Severity

CLOCK_TOLERANCE = 0.02
"""Assumed: a chip this close to its peers' clock passes."""


class Reading(NamedTuple):
    """One chip's telemetry. Clocks are shares of the rated clock."""

    answers: bool
    collectives_behind: int
    """How far its collective sequence number trails its peers'."""
    clock: float
    peer_clock: float
    """What its peers reach under the same limits of heat and power."""
    utilisation: float


def verdict(reading: Reading, card: str, chip: int, now_s: float) -> Alarm | None:
    """An alarm if the chip stands out. One that does not answer has a BMC's alarm of its own."""
    if not reading.answers:
        return None
    if reading.collectives_behind and not reading.utilisation:
        event, severity, action = Event.CHIP_STALLED, Severity.CRITICAL, Action.TAKE_OUT
        message = "Idle, and has not entered the collective in which its peers wait"
    elif reading.clock < reading.peer_clock * (1 - CLOCK_TOLERANCE):
        event, severity, action = Event.CHIP_SLOW, Severity.WARNING, Action.DRAIN
        message = f"Its clock is {reading.clock / reading.peer_clock:.0%} of its peers'"
    else:
        return None
    return Alarm(
        time_s=now_s,
        message_id=event,
        severity=severity,
        origin=card,
        message=message,
        chips=1 << chip,
        action=action,
    )
