"""Tells the log and the jobs' watchers of what has been stored."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from myriad_kernel.core.writes import Writes

log = structlog.get_logger()


class Publisher:
    def __init__(self) -> None:
        self._watchers: dict[int, set[asyncio.Event]] = defaultdict(set)

    @contextmanager
    def changes_to(self, number: int) -> Iterator[asyncio.Event]:
        """A flag that each stored change to the job sets. A slow watcher piles nothing up."""
        changed = asyncio.Event()
        self._watchers[number].add(changed)
        try:
            yield changed
        finally:
            self._watchers[number].remove(changed)
            if not self._watchers[number]:
                del self._watchers[number]

    def publish(self, writes: Writes) -> None:
        for event in writes.events:
            job = writes.jobs[event.job]
            log.info(f"job_{event.type}", job=job.id, state=str(event.state), detail=event.message)
        for raised in writes.alarms:
            alarm, origin = raised.alarm, f"{raised.pool}/{raised.alarm.origin}"
            log.info("alarm", origin=origin, severity=str(alarm.severity), detail=alarm.message)
        for number in writes.jobs.keys() & self._watchers.keys():
            for changed in self._watchers[number]:
                changed.set()
