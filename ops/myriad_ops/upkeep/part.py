"""Upkeep, as a part of the server: forgetting what is older than `keep_history`."""

import asyncio
import time
from collections.abc import Iterator

import structlog
from sqlalchemy import Engine

from myriad.errors import Unavailable
from myriad_kernel.controller import Controller
from myriad_kernel.store import retention
from myriad_kernel.store.access import forget_audit_entries
from myriad_ops.server.part import Part

log = structlog.get_logger()

_PERIOD_WALL_S = 3600.0
_REST_WALL_S = 0.01


class Upkeep(Part):
    """Ages are in real time: at 2,000 times the speed, 90 days of cluster time are an hour."""

    def __init__(self, engine: Engine, controller: Controller) -> None:
        self._engine, self._controller = engine, controller

    async def run(self) -> None:
        while True:
            try:
                await self._forget()
            except (Unavailable, OSError) as error:
                log.warning("retention_failed", detail=str(error))
            await asyncio.sleep(_PERIOD_WALL_S)

    async def _forget(self) -> None:
        engine, controller = self._engine, self._controller
        before_unix_s = time.time() - controller.state.spec.keep_history
        before_s = controller.timeline.reached_s(before_unix_s)
        counts = {"audit_entries": await _at_leisure(self._forget_audit(before_unix_s))}
        counts["jobs"] = await self._archive_jobs(before_s)
        await controller.driver.ready()
        standing = set(controller.state.health.alarms)
        counts["alarms"] = await _at_leisure(retention.forget_alarms(engine, before_s, standing))
        if any(counts.values()):
            log.info("history_forgotten", **counts)

    async def _archive_jobs(self, before_s: float) -> int:
        """Their folders stay, since only a person deletes results."""
        count = 0
        for numbers in retention.old_jobs(self._engine, before_s):
            for number in numbers:
                await asyncio.to_thread(self._controller.folders.logs.delete, f"job-{number}")
            if numbers:
                await _at_leisure(retention.archive(self._engine, numbers))
            count += len(numbers)
            await asyncio.sleep(_REST_WALL_S)
        return count

    def _forget_audit(self, before_unix_s: float) -> Iterator[int]:
        while count := forget_audit_entries(self._engine, before_unix_s, retention.ROWS_AT_ONCE):
            yield count


async def _at_leisure(steps: Iterator[int]) -> int:
    total = 0
    while (count := await asyncio.to_thread(next, steps, None)) is not None:
        total += count
        await asyncio.sleep(_REST_WALL_S)
    return total
