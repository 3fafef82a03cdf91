"""From a machine's readings to the alarms that the simulator's trays would raise."""

from collections import deque
from collections.abc import Iterator
from functools import partial

from myriad.units import counted
from myriad_hwsim.faults import Action, Alarm, Event, Severity, xids
from myriad_kernel.drivers.ray.nvml import CardReading

# Assumed: memory that needs correcting this often is about to fail.
_MOST_CORRECTED, _CORRECTED_WINDOW_WALL_S = 1000, 3600.0
# So that a card which hovers at its limit raises one alarm.
_COOLED_BY_CELSIUS = 5
_UNKNOWN_XID = xids.Xid("an error that Myriad does not know", Action.DRAIN, "")


def silence(node: str) -> Alarm:
    """Nothing new starts there. Its jobs go on until it is known to be lost."""
    return Alarm(
        message_id=Event.UNREACHABLE,
        severity=Severity.CRITICAL,
        origin=node,
        message="The machine does not answer, so its state is unknown",
        chips=0,
        action=Action.DRAIN,
    )


def departure(node: str) -> Alarm:
    return Alarm(
        message_id=Event.LEFT,
        severity=Severity.WARNING,
        origin=node,
        message="The machine has left, since its `myriad join` was stopped",
        chips=0,
        action=Action.DRAIN,
    )


class CardWatch:
    """One card's alarms. Their `chips` are left for the driver to fill in."""

    def __init__(self, origin: str) -> None:
        self._alarm = partial(Alarm, origin=origin, chips=0)
        self._is_hot = False
        self._last_xid: int | None = None
        # (wall time, count), at most one a minute.
        self._corrected: deque[tuple[float, int]] = deque()

    def standing(self, reading: CardReading, wall_s: float) -> Iterator[Alarm]:
        for xid in dict.fromkeys(xid for _, xid in reading.xids):
            if (alarm := self._xid(xid)).action in (Action.TAKE_OUT, Action.DRAIN):
                yield alarm
        if reading.uncorrected_errors:
            yield self._xid(xids.DOUBLE_BIT)
        if self._corrected_lately(reading.corrected_errors or 0, wall_s) >= _MOST_CORRECTED:
            message = f"At least {counted(_MOST_CORRECTED, 'memory error')} corrected in an hour"
            yield self._warning(Event.ERRORS_RISING, message, Action.DRAIN)
        if reading.celsius is not None and reading.slowdown_celsius:
            limit = reading.slowdown_celsius
            self._is_hot = reading.celsius >= limit - _COOLED_BY_CELSIUS * self._is_hot
            if self._is_hot:
                message = f"The card has reached {limit} °C, at which it slows itself down"
                yield self._warning(Event.HOT, message, Action.DRAIN)
        if reading.is_power_braked:
            message = "The machine's power brake is slowing the card"
            yield self._warning(Event.POWER_CAPPED, message, Action.DRAIN)

    def passing(self, reading: CardReading) -> list[Alarm]:
        """Xids that leave the card sound, as a job's own mistakes do. Each is told once."""
        last, numbers = self._last_xid, [number for number, _ in reading.xids]
        self._last_xid = max([last or 0, *numbers])
        # Those of the first reading were an earlier server's to log.
        alarms = (self._xid(xid) for n, xid in reading.xids if last is not None and n > last)
        return [each for each in alarms if each.action not in (Action.TAKE_OUT, Action.DRAIN)]

    def forget(self) -> None:
        self._corrected.clear()

    def _corrected_lately(self, count: int, wall_s: float) -> int:
        history = self._corrected
        while history and history[0][0] < wall_s - _CORRECTED_WINDOW_WALL_S:
            history.popleft()
        if not history or wall_s > history[-1][0] + 60:
            history.append((wall_s, count))
        return count - history[0][1]

    def _xid(self, xid: int) -> Alarm:
        meaning, action, _ = xids.XIDS.get(xid, _UNKNOWN_XID)
        severity = Severity.CRITICAL if action is Action.TAKE_OUT else Severity.WARNING
        message = f"Xid {xid}: {meaning}"
        return self._alarm(
            message_id=Event.XID, severity=severity, message=message, action=action, xid=xid
        )

    def _warning(self, event: Event, message: str, action: Action) -> Alarm:
        return self._alarm(
            message_id=event, severity=Severity.WARNING, message=message, action=action
        )
