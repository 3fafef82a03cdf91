"""Each pool's simulated plant behind one face, in cluster-wide chip numbers."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from myriad_hwsim.faults import Alarm, Fault
from myriad_hwsim.rack import Plant, Speed
from myriad_hwsim.rack.survey import Survey
from myriad_kernel.core.chipset import ChipSet, blocks_touched
from myriad_kernel.core.inventory import Inventory
from myriad_kernel.core.tray_messages import AlarmRaised, Inject


class Racks:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._plants = {n: Plant(pool) for n, pool in inventory.pools.items() if pool.nodes is None}
        self._repairs: list[tuple[float, int, str, Fault]] = []
        self._arrival = count()

    @property
    def next_change_s(self) -> float:
        repair_s = self._repairs[0][0] if self._repairs else math.inf
        return min([repair_s, *(plant.next_change_s for plant in self._plants.values())])

    def inject(self, order: Inject) -> None:
        self._plants[order.pool].inject(order.fault, order.at_s)
        if order.repair_at_s < math.inf and not order.fault.clears_itself:
            entry = (order.repair_at_s, next(self._arrival), order.pool, order.fault)
            heapq.heappush(self._repairs, entry)

    def repair(self, pool: str, fault: Fault, now_s: float) -> None:
        """Undo every injection of this fault, ahead of any repair that was due."""
        while self._plants[pool].repair(fault, now_s):
            pass
        self._repairs = sorted(entry for entry in self._repairs if entry[2:] != (pool, fault))

    def set_load(self, chips: ChipSet, busy: bool, now_s: float) -> None:
        for _, plant, inside in self._split(chips):
            plant.set_load(inside, busy, now_s)

    def speed_of(self, chips: ChipSet) -> tuple[float, bool]:
        """The slowest chip's speed, and whether any would crash its rank."""
        parts = [(plant, inside) for _, plant, inside in self._split(chips)]
        speed = min((plant.speed_of(inside) for plant, inside in parts), default=1.0)
        return speed, any(plant.crashed_chips & inside for plant, inside in parts)

    def advance(self, now_s: float) -> Iterator[Speed | AlarmRaised]:
        while self._repairs and self._repairs[0][0] <= now_s:
            at_s, _, pool, fault = heapq.heappop(self._repairs)
            self._plants[pool].repair(fault, at_s)
        for name, plant in self._plants.items():
            for change in plant.advance(now_s):
                if isinstance(change, Alarm):
                    yield AlarmRaised(name, change)
                else:
                    yield replace(change, chips=self._inventory.across(name, change.chips))

    def probe(self, chips: ChipSet, now_s: float) -> list[AlarmRaised]:
        return [
            AlarmRaised(name, alarm)
            for name, plant, inside in self._split(chips)
            for alarm in plant.probe(inside, now_s)
        ]

    def active_alarms(self) -> list[AlarmRaised]:
        return [
            AlarmRaised(n, a) for n, plant in self._plants.items() for a in plant.active_alarms()
        ]

    def chips_of(self, raised: AlarmRaised) -> ChipSet:
        return self._inventory.across(raised.pool, raised.alarm.chips)

    def read(self, part: str, chip: ChipSet, now_s: float) -> dict[str, Any]:
        """The sensors and assets of the `tray` or the `cabinet` that holds a chip."""
        ((_, plant, inside),) = self._split(chip)
        (number,) = blocks_touched(inside, 1)
        if part == "tray":
            return plant.tray_report(plant.pool.tray_of(number), now_s)
        return plant.cabinet_report(plant.pool.cabinet_of(number), now_s)

    def survey(self, chips: ChipSet, now_s: float) -> dict[str, Survey]:
        return {name: plant.survey(inside, now_s) for name, plant, inside in self._split(chips)}

    def _split(self, chips: ChipSet) -> Iterator[tuple[str, Plant, ChipSet]]:
        for name, plant in self._plants.items():
            if inside := self._inventory.within(name, chips):
                yield name, plant, inside
