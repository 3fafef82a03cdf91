"""Keeps asking one machine how it is."""

import asyncio
import time
from collections.abc import Callable, Sequence

from myriad.errors import MyriadError
from myriad.specs.cluster import NodeSpec
from myriad_hwsim.faults import Alarm
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.ray.alarms import CardWatch, silence
from myriad_kernel.drivers.ray.nvml import CardReading, read_cards

_EVERY_WALL_S = 2.0
_SILENT_AFTER_WALL_S = 8.0


class NodeMonitor:
    def __init__(self, node: Node, on_change: Callable[["NodeMonitor", list[Alarm]], None]) -> None:
        """`on_change` is also given the alarms that are over as soon as they are raised."""
        assert node.machine is not None
        self.node, self.machine, self._on_change = node, node.machine, on_change
        self.spec = NodeSpec.model_construct(
            name=node.name,
            chips=len(self.machine.devices),
            cpus=len(self.machine.cores),
            memory=self.machine.memory_bytes,
            devices=tuple(d.id for d in self.machine.devices if self.machine.device_variables),
        )
        self.readings: Sequence[CardReading | None] = [None] * self.spec.chips
        self.is_silent = False
        # Its cards may be bad, so it takes no job before it has been read.
        self.has_answered = False
        self._alarms: list[Alarm] = []
        self._watches = [CardWatch(f"{node.name}/card-{n}") for n in range(self.spec.chips)]
        self._reading = asyncio.Lock()

    @property
    def alarms(self) -> list[Alarm]:
        """Those that stand."""
        return [*self._alarms, *[silence(self.node.name)] * self.is_silent]

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_EVERY_WALL_S * self.has_answered)
            await self.read()

    async def read(self, repaired: Sequence[int] = ()) -> None:
        passing = []
        try:
            async with asyncio.timeout(_SILENT_AFTER_WALL_S), self._reading:
                assert self.node.folder is not None
                self.readings = await self.node.call(
                    read_cards, self.node.folder, self.machine.devices, repaired
                )
        except (TimeoutError, NodeLost, MyriadError):
            self.is_silent = True
        else:
            for card in repaired:
                self._watches[card].forget()
            pairs = [(w, r) for w, r in zip(self._watches, self.readings, strict=True) if r]
            standing = (a for watch, r in pairs for a in watch.standing(r, time.monotonic()))
            self._alarms = list({alarm.key: alarm for alarm in standing}.values())
            passing = [alarm for watch, reading in pairs for alarm in watch.passing(reading)]
            self.is_silent = False
        self.has_answered = True
        self._on_change(self, passing)
