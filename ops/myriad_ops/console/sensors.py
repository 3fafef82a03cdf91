"""Every tray's power and temperature, asked of the drivers."""

import asyncio
import math
import time
from collections import defaultdict
from typing import Any

from myriad_kernel.drivers.dispatcher import Dispatcher

_FRESH_WALL_S = 2.0


class Sensors:
    """However many pages are open, they are asked once in a while, and never with none."""

    def __init__(self, drivers: Dispatcher) -> None:
        self._drivers = drivers
        self._lock = asyncio.Lock()
        self._read_at = -math.inf
        self._readings: dict[str, list[dict[str, Any]]] = {}

    async def read(self) -> dict[str, list[dict[str, Any]]]:
        """For each pool, the stretches of trays that answered."""
        async with self._lock:
            if time.monotonic() > self._read_at + _FRESH_WALL_S:
                readings = defaultdict(list)
                for by_pool in await self._drivers.survey():
                    for pool, survey in by_pool.items():
                        readings[pool].append(survey._asdict())
                self._readings, self._read_at = readings, time.monotonic()
            return self._readings
