"""Ends the runs of real pools, whose machines keep no time for them."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import replace

from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.clock import Clock


class RunTimers:
    def __init__(self, report: Callable[[m.RunEnded], None]) -> None:
        self._report = report
        self._clock: Clock | None = None
        # By epoch.
        self._timers: dict[int, asyncio.TimerHandle] = {}
        self._runs: dict[int, m.StartRun] = {}

    def restart(self, clock: Clock) -> None:
        self._clock, self._runs = clock, {}
        while self._timers:
            self._timers.popitem()[1].cancel()

    def follow(self, order: m.Order) -> None:
        if isinstance(order, m.SetDeadline) and order.epoch in self._runs:
            order = replace(self._runs[order.epoch], deadline_s=order.deadline_s)
        if isinstance(order, m.StartRun):
            self._runs[order.epoch] = order
            end_s = min(order.pace.finish_s, order.deadline_s)
            is_done = end_s == order.pace.finish_s
            self._end(order.epoch, end_s, m.Outcome.FINISHED if is_done else m.Outcome.TIMED_OUT)
        elif isinstance(order, m.StopRun) and self._clock:
            self._runs.pop(order.epoch, None)
            self._end(order.epoch, self._clock.now_s, m.Outcome.STOPPED)

    def _end(self, epoch: int, at_s: float, outcome: m.Outcome) -> None:
        def report() -> None:
            del self._timers[epoch]
            self._runs.pop(epoch, None)
            self._report(m.RunEnded(epoch, at_s, outcome))

        if earlier := self._timers.pop(epoch, None):
            earlier.cancel()
        if self._clock and at_s < math.inf:
            wall_s = self._clock.wall_s_until(at_s)
            self._timers[epoch] = asyncio.get_running_loop().call_later(wall_s, report)
