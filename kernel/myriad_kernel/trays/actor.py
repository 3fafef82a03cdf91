"""What Ray runs for each range of trays. It imports little, since there are many of it."""

import os
from dataclasses import dataclass

from myriad_kernel.clock import Clock
from myriad_kernel.trays.host import TrayHost
from myriad_kernel.trays.messages import Order, RunEnded


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """Vouches that every run which has not ended has kept its pace until `time_s`."""

    time_s: float
    ended: list[RunEnded]
    next_report_s: float
    pid: int


class TrayActor:
    def __init__(self) -> None:
        self._host = TrayHost()

    def exchange(self, clock: Clock, orders: list[Order], forget: bool) -> Heartbeat:
        """Obey `orders`, after dropping every run if `forget`, and report."""
        now_s = clock.now_s
        if forget:
            self._host = TrayHost()
        for order in orders:
            self._host.obey(order, now_s)
        return Heartbeat(now_s, self._host.reports(now_s), self._host.next_report_s, os.getpid())
