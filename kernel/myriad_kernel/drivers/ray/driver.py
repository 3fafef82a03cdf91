"""Tells the kernel which machines there are and how they are. Their tasks are the reconciler's."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from myriad.errors import InvalidInput
from myriad_hwsim.faults import Alarm
from myriad_hwsim.rack.survey import Survey
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet, blocks_touched, lowest, union
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.kernel import DriverEvent
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.task_messages import NodeJoined
from myriad_kernel.drivers.node.registry import NodeRegistry
from myriad_kernel.drivers.ray.alarms import departure, silence
from myriad_kernel.drivers.ray.monitor import NodeMonitor
from myriad_kernel.drivers.ray.reports import node_report
from myriad_kernel.drivers.run_timers import RunTimers

# A pool's name, and a machine's.
_Tray = tuple[str, str]


class RayDriver:
    needs_recovery, is_ready = False, True

    def __init__(self, registry: NodeRegistry, background: asyncio.TaskGroup) -> None:
        self.on_report: Callable[[DriverEvent], None] = lambda report: None
        self._registry, self._background = registry, background
        self._monitors: dict[_Tray, tuple[NodeMonitor, asyncio.Task[None]]] = {}
        # What the kernel has been told: the monitor of each tray that is up, and all alarms.
        self._up: dict[_Tray, NodeMonitor | None] = {}
        self._alarms: dict[_Tray, dict[str, Alarm]] = {}
        # Those that said they were leaving, and have not joined again.
        self._left: set[_Tray] = set()
        self._timers = RunTimers(lambda report: self.on_report(report))
        self._clock: Clock | None = None

    async def start(self, state: ClusterState, now_s: float) -> None:
        self._registry.observers.append(self._follow_nodes)
        self._follow_nodes()
        await asyncio.gather(*(monitor.read() for monitor, _ in self._monitors.values()))

    def recover(self, state: ClusterState, clock: Clock, orders: Iterable[m.Order]) -> None:
        self._inventory, self._clock, self._up = state.inventory, clock, {}
        self._pools = {pool.name for pool in state.spec.pools if pool.driver == "ray"}
        self._trays = {t: its for t, its in state.inventory.nodes.items() if t[0] in self._pools}
        self._alarms = {tray: its for tray, its in self._alarms.items() if tray in self._trays}
        self._timers.restart(clock)
        self.send(orders)
        self._report_all()

    def send(self, orders: Iterable[m.Order]) -> None:
        for order in orders:
            self._timers.follow(order)

    def confirmed_s(self, epochs: Iterable[int]) -> float:
        return self._now_s

    async def ready(self) -> None:
        """`recover` reports all at once."""

    @property
    def unreachable(self) -> ChipSet:
        return union(chips for tray, chips in self._trays.items() if not self._up[tray])

    async def check(self, chips: ChipSet) -> None:
        await asyncio.gather(*(monitor.read() for monitor, _ in self._monitors_of(chips)))

    probe = check

    async def repair(self, chips: ChipSet) -> list[m.AlarmRaised]:
        """Forget these cards' errors. Returns the alarms that this has cleared."""
        before = self._standing(chips)
        for monitor, own in self._monitors_of(chips):
            await monitor.read(list(blocks_touched((chips & own) >> lowest(own), 1)))
        left = {raised.alarm.key for raised in self._standing(chips)}
        return [raised for raised in before if raised.alarm.key not in left]

    async def read(self, part: str, chips: ChipSet) -> dict[str, Any]:
        tray = next(tray for tray, own in self._trays.items() if own & chips & -chips)
        if part != "tray":
            raise InvalidInput(f"Real pools have no cabinets. Name a machine, such as {tray[1]}.")
        alarms = list(self._alarms.get(tray, {}).values())
        return node_report(self._inventory.pools[tray[0]], tray[1], self._up.get(tray), alarms)

    async def survey(self) -> list[dict[str, Survey]]:
        surveys = []
        for tray, monitor in self._up.items():
            readings = filter(None, monitor.readings if monitor and not monitor.is_silent else ())
            if cards := [each for each in readings if each.celsius is not None]:
                watts, celsius = (
                    sum(c.watts or 0 for c in cards),
                    max(c.celsius or 0 for c in cards),
                )
                number = self._inventory.pools[tray[0]].tray_of(lowest(self._within_pool(tray)))
                surveys.append({tray[0]: Survey(number, [round(watts)], [celsius])})
        return surveys

    @property
    def _now_s(self) -> float:
        assert self._clock is not None
        return self._clock.now_s

    def _follow_nodes(self) -> None:
        nodes = {(n.machine.pool, n.name): n for n in self._registry.nodes.values() if n.machine}
        self._left = (self._left - nodes.keys()) | {t for t, n in nodes.items() if n.is_leaving}
        for tray, (monitor, watching) in list(self._monitors.items()):
            if nodes.get(tray) is not monitor.node:
                watching.cancel()
                del self._monitors[tray]
        for tray in nodes.keys() - self._monitors.keys():
            monitor = NodeMonitor(nodes[tray], self._report_reading)
            self._monitors[tray] = monitor, self._background.create_task(monitor.run())
        self._report_all()

    def _report_reading(self, monitor: NodeMonitor, passing: list[Alarm]) -> None:
        if self._clock is None:
            return
        self._report(tray := (monitor.machine.pool, monitor.node.name))
        for alarm in passing if self._up.get(tray) is monitor else ():
            self.on_report(raised := self._raised(tray, replace(alarm, time_s=self._now_s)))
            self.on_report(replace(raised, alarm=raised.alarm.cleared(self._now_s)))

    def _report_all(self) -> None:
        for tray in dict.fromkeys([*self._trays, *self._monitors]) if self._clock else ():
            self._report(tray)

    def _report(self, tray: _Tray) -> None:
        """Whatever has changed for one machine."""
        monitor, pool = self._monitors.get(tray, [None])[0], self._inventory.pools.get(tray[0])
        if tray[0] not in self._pools or pool is None or pool.nodes is None:
            return
        if monitor and not monitor.has_answered:
            monitor = None
        is_new = monitor is not None and monitor.spec not in pool.nodes
        if chips := self._trays.get(tray):
            self._report_health(tray, chips, None if is_new else monitor)
        if monitor and is_new:
            self.on_report(NodeJoined(tray[0], monitor.spec))

    def _report_health(self, tray: _Tray, chips: ChipSet, monitor: NodeMonitor | None) -> None:
        now_s, told = self._now_s, self._alarms.get(tray, {})
        alarms = monitor.alarms if monitor else [silence(tray[1])]
        if tray in self._left:
            alarms = [departure(tray[1])]
        standing = {a.key: told.get(a.key) or replace(a, time_s=now_s) for a in alarms}
        is_first, was = tray not in self._up, self._up.get(tray)
        self._up[tray], self._alarms[tray] = monitor, standing
        if is_first:
            told = standing
        changes = [alarm.cleared(now_s) for key, alarm in told.items() if key not in standing]
        changes += [alarm for key, alarm in standing.items() if key not in told]
        for alarm in changes:
            self.on_report(self._raised(tray, alarm))
        if is_first or monitor is not was:
            lost = m.TraysDown(chips, now_s, f"node {tray[1]} was lost")
            # One that has come back between two looks has lost its jobs all the same.
            if was:
                self.on_report(lost)
            self.on_report(
                m.TraysUp(chips, tuple(self._raised(tray, a) for a in standing.values()))
            )
            if monitor is None:
                self.on_report(lost)
        if monitor and monitor.node.is_leaving:
            self.on_report(m.TraysLeaving(chips, f"Stopped because node {tray[1]} is leaving."))

    def _raised(self, tray: _Tray, alarm: Alarm) -> m.AlarmRaised:
        return self._inventory.renumbered(m.AlarmRaised(tray[0], alarm))

    def _standing(self, chips: ChipSet) -> list[m.AlarmRaised]:
        alarms = (self._raised(tray, a) for tray, its in self._alarms.items() for a in its.values())
        return [it for it in alarms if self._inventory.across(it.pool, it.alarm.chips) & chips]

    def _monitors_of(self, chips: ChipSet) -> list[tuple[NodeMonitor, ChipSet]]:
        trays = self._trays.items()
        return [(monitor, own) for t, own in trays if own & chips and (monitor := self._up.get(t))]

    def _within_pool(self, tray: _Tray) -> ChipSet:
        return self._inventory.within(tray[0], self._trays[tray])
