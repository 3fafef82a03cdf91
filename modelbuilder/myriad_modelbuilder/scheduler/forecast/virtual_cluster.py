"""A kernel and its trays in virtual time, for replays and forecasts."""

from functools import partial

from myriad_kernel.core.kernel import Kernel
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import Order, Report
from myriad_kernel.drivers.simulated.host import TrayHost
from myriad_kernel.drivers.simulated.racks import Racks
from myriad_modelbuilder.scheduler.scheduler import Scheduler


class VirtualCluster:
    def __init__(self, state: ClusterState, scheduler: Scheduler, now_s: float = 0.0) -> None:
        self.now_s = now_s
        self.scheduler = scheduler
        self.kernel = Kernel(state, scheduler)
        self.trays = TrayHost(state.inventory.all, partial(Racks, state.inventory))

    @property
    def state(self) -> ClusterState:
        return self.kernel.state

    def _next_s(self) -> float:
        return min(self.trays.next_report_s, self.scheduler.wake_s(self.now_s))

    def _schedule(self) -> None:
        """Until the trays have nothing more to say at this moment."""
        self.kernel.schedule(self.now_s)
        while self._handle_tray_reports():
            self.kernel.schedule(self.now_s)

    def _handle_tray_reports(self) -> bool:
        """Pass orders down and reports up until both run dry. True if there was any report."""
        reported = False
        while True:
            for order in self.kernel.take_orders():
                self._send(order)
            if not (reports := self._reports()):
                return reported
            reported = True
            for report in reports:
                self.kernel.handle(report, self.now_s)

    def _send(self, order: Order) -> None:
        self.trays.obey(order, self.now_s)

    def _reports(self) -> list[Report]:
        return self.trays.reports(self.now_s)
