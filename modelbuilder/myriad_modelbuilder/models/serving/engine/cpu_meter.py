"""Shares the process's measured processor time among the requests that caused it."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False, slots=True)
class CpuAccount:
    cpu_s: float = 0.0


class CpuMeter:
    """Spans of work that overlap share the time equally, so none of it is charged twice."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._working: dict[object, Mapping[CpuAccount, float]] = {}
        self._settled_s = 0.0

    @contextmanager
    def charging(self, weights: Mapping[CpuAccount, float]) -> Iterator[None]:
        work = object()
        with self._lock:
            self._settle()
            self._working[work] = weights
        try:
            yield
        finally:
            with self._lock:
                self._settle()
                del self._working[work]

    def _settle(self) -> None:
        now_s = time.process_time()
        for weights in self._working.values():
            unit_s = (now_s - self._settled_s) / len(self._working) / sum(weights.values())
            for account, weight in weights.items():
                account.cpu_s += unit_s * weight
        self._settled_s = now_s
