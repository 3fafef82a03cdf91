"""Gives each stored order to its pool's driver, and each lease's tasks to the reconciler."""

import asyncio
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from myriad_hwsim.rack.survey import Survey
from myriad_kernel.core import requests as q
from myriad_kernel.core import task_messages as w
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.kernel import DriverEvent
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.protocol import Driver, Listener, Queueing
from myriad_kernel.drivers.tasks.reconciler import Reconciler


class Dispatcher:
    """It never changes the state, and starts tasks only under leases that are stored.

    A lease ends with the first `RunEnded`, which is passed on after its tasks' outcome and only
    once its processes are gone. A task that has a folder never runs twice under one lease.
    """

    def __init__(self, drivers: Mapping[str, Driver], tasks: Reconciler) -> None:
        """`drivers` go by the name that a pool's spec gives."""
        self.drivers, self.tasks = drivers, tasks
        self.queue: Queueing | None = next(
            (each for each in drivers.values() if isinstance(each, Queueing)), None
        )
        if self.queue:
            tasks.granted = self.queue.nodes_of
        # By epoch. Tasks keep their time limits even while their trays are silent.
        self._time_limits: dict[int, asyncio.TimerHandle] = {}
        self._timed_out: set[int] = set()

    # Starting and stopping

    async def adopt(self, state: ClusterState, now_s: float) -> Sequence[int]:
        """Take over from the last server. Returns the epochs whose tasks went on without one."""
        self._follow_state(state)
        starting = {d: asyncio.create_task(d.start(state, now_s)) for d in self.drivers.values()}
        # Only the queue's driver knows the nodes of its leases.
        await asyncio.gather(*(it for d, it in starting.items() if isinstance(d, Queueing)))
        await asyncio.gather(*starting.values(), self.tasks.adopt(state))
        return list(self.tasks.adopted)

    def connect(self, listener: Listener) -> None:
        """Begin to report, first on the nodes and on what ended while no server ran."""
        self._listener = self.tasks.listener = listener
        for driver in self.drivers.values():
            driver.on_report = self._report
        # First, so that no job is moved between trays of a node that has gone.
        self.tasks.registry.observers.insert(0, self._report_nodes)
        self._report_nodes()
        for outcome in self.tasks.earlier_outcomes:
            listener.handle(outcome)

    def recover(self, state: ClusterState, clock: Clock, orders: Iterable[m.Order]) -> None:
        """Match the whole state: at the start, after a failed commit, and for a new cluster."""
        self._follow_state(state)
        self._clock = clock
        for driver, its_orders in self._by_driver(orders).items():
            driver.recover(state, clock, its_orders)
        self._follow(state.jobs_with_tasks.values())

    def apply(self, changed: Iterable[JobRecord], orders: Iterable[m.Order]) -> None:
        """Carry out one commit to the state of the last `recover`."""
        self._send(orders)
        self._follow(changed)

    @property
    def needs_recovery(self) -> bool:
        return any(driver.needs_recovery for driver in self.drivers.values())

    def confirmed_s(self, job: JobRecord) -> float:
        """The time of its trays' last heartbeat, to which its progress advances."""
        leases = job.open_leases
        driver = self._of_pool.get(leases[0].shares[0].pool) if leases else None
        return driver.confirmed_s(each.epoch for each in leases) if driver else self._clock.now_s

    # Health

    @property
    def is_ready(self) -> bool:
        return all(driver.is_ready for driver in self.drivers.values())

    async def ready(self) -> None:
        await asyncio.gather(*(driver.ready() for driver in self.drivers.values()))

    @property
    def unreachable(self) -> ChipSet:
        return union(driver.unreachable for driver in self.drivers.values())

    def split(self, chips: ChipSet) -> dict[Driver, ChipSet]:
        """Those of the chips that are each driver's."""
        return {driver: chips & its for driver, its in self._chips_of.items() if chips & its}

    async def survey(self) -> list[dict[str, Survey]]:
        surveys = await asyncio.gather(*(driver.survey() for driver in self.drivers.values()))
        return [part for parts in surveys for part in parts]

    def _follow_state(self, state: ClusterState) -> None:
        self._state = state
        self._of_pool = {pool.name: self.drivers[pool.driver] for pool in state.spec.pools}
        self._chips_of = dict.fromkeys(self.drivers.values(), 0)
        for pool, driver in self._of_pool.items():
            self._chips_of[driver] |= state.inventory.chips_in[pool]

    def _follow(self, changed: Iterable[JobRecord]) -> None:
        self.tasks.follow(self._state, changed)
        for epoch in self._time_limits.keys() - self._state.hosted.keys():
            self._time_limits.pop(epoch).cancel()
            self._timed_out.discard(epoch)
            # Trays that started afresh during its grace period were given its run again.
            self._send([m.StopRun(epoch)])

    def _send(self, orders: Iterable[m.Order]) -> None:
        for driver, its_orders in self._by_driver(orders).items():
            if its_orders:
                driver.send(its_orders)

    def _by_driver(self, orders: Iterable[m.Order]) -> dict[Driver, list[m.Order]]:
        dealt: dict[Driver, list[m.Order]] = {driver: [] for driver in self.drivers.values()}
        for order in orders:
            drivers: Iterable[Driver] = dealt  # A lease that has closed no longer names its pool.
            if isinstance(order, q.Order):
                drivers = [self._of_pool[order.pool]] if order.pool in self._of_pool else []
            elif isinstance(order, m.StartRun):
                drivers, order = self.split(order.chips), self._without_time_limit(order)
            elif isinstance(order, m.SetDeadline) and order.epoch in self._state.hosted:
                self._keep_time_limit(order.epoch, order.deadline_s)
                drivers = []
            elif job := self._state.holder_of.get(order.epoch):
                drivers = [self._of_pool[job.lease(order.epoch).shares[0].pool]]
            for driver in drivers:
                dealt[driver].append(order)
        return dealt

    def _without_time_limit(self, order: m.StartRun) -> m.StartRun:
        """That of a lease with tasks is kept here."""
        if order.epoch not in self._state.hosted:
            return order
        self._keep_time_limit(order.epoch, order.deadline_s)
        return replace(order, deadline_s=math.inf)

    def _keep_time_limit(self, epoch: int, deadline_s: float) -> None:
        if deadline_s < math.inf and epoch not in self._timed_out:
            if earlier := self._time_limits.get(epoch):
                earlier.cancel()
            self._time_limits[epoch] = asyncio.get_running_loop().call_later(
                self._clock.wall_s_until(deadline_s), self._time_out, epoch, deadline_s
            )

    def _time_out(self, epoch: int, deadline_s: float) -> None:
        self._timed_out.add(epoch)
        self._report(m.RunEnded(epoch, deadline_s, m.Outcome.TIMED_OUT))
        self._send([m.StopRun(epoch)])

    def _report(self, report: DriverEvent) -> None:
        if isinstance(report, m.RunEnded) and report.epoch in self._state.hosted:
            self._listener.handle(w.Stopping(report.epoch))
            self.tasks.once_stopped(report.epoch, lambda: self._listener.handle(report))
        else:
            self._listener.handle(report)

    def _report_nodes(self) -> None:
        self._listener.handle(w.Nodes(self.tasks.registry.capacity))
        self.tasks.tidy_new_nodes(self._state.hosted, self._state.counters.epoch)
