"""The controllers' event logs: when each alarm appears, and when it clears."""

import heapq
import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from myriad_hwsim.faults.alarms import Alarm


class Symptom(NamedTuple):
    delay_s: float
    alarm: Alarm
    momentary: bool = False
    """It records an event and not a state, so it clears as soon as it is logged."""


class EventLog:
    """An alarm is active while any cause holds it.

    Controllers latch: a condition that ends before it is noticed is still logged, and then cleared.
    """

    def __init__(self) -> None:
        self.active: dict[str, Alarm] = {}
        self._holders: dict[str, int] = {}
        self._held: dict[Hashable, dict[str, tuple[float, Alarm]]] = {}
        self._due: list[tuple[float, int, int, Alarm]] = []
        self._pushed = 0

    @property
    def next_s(self) -> float:
        return self._due[0][0] if self._due else math.inf

    def hold(self, cause: Hashable, symptoms: Iterable[Symptom], now_s: float) -> None:
        """From now on, `cause` shows these symptoms and no others."""
        before, after = self._held.pop(cause, {}), {}
        for delay_s, alarm, momentary in symptoms:
            if alarm.key in before:
                after[alarm.key] = before.pop(alarm.key)
            elif alarm.key not in after:
                self._push(now_s + delay_s, +1, alarm)
                if momentary:
                    self._push(now_s + delay_s, -1, alarm)
                else:
                    after[alarm.key] = now_s + delay_s, alarm
        for raised_s, alarm in before.values():
            self._push(max(raised_s, now_s), -1, alarm)
        if after:
            self._held[cause] = after

    def adopt(self, cause: Hashable, alarm: Alarm) -> None:
        """Make active an alarm that its finder reports. It clears when `cause` lets go."""
        held = self._held.setdefault(cause, {})
        if alarm.key not in held:
            held[alarm.key] = alarm.time_s, alarm
            self._count(alarm, +1, alarm.time_s)

    def pop(self) -> Alarm | None:
        """Take the step due at `next_s`, and return the entry that it logs, if any."""
        time_s, _, step, alarm = heapq.heappop(self._due)
        return self._count(alarm, step, time_s)

    def _count(self, alarm: Alarm, step: int, time_s: float) -> Alarm | None:
        holders = self._holders.pop(alarm.key, 0) + step
        if not holders:
            return self.active.pop(alarm.key).cleared(time_s)
        self._holders[alarm.key] = holders
        if alarm.key in self.active:
            return None
        self.active[alarm.key] = replace(alarm, time_s=time_s)
        return self.active[alarm.key]

    def _push(self, time_s: float, step: int, alarm: Alarm) -> None:
        self._pushed += 1
        heapq.heappush(self._due, (time_s, self._pushed, step, alarm))
