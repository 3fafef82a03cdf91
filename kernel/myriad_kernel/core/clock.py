"""Cluster time in a live server."""

import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Clock:
    """Runs from `start_s` at `speed` cluster seconds a second."""

    start_s: float
    speed: float
    _started: float = field(default_factory=time.monotonic)

    @property
    def now_s(self) -> float:
        return self.start_s + (time.monotonic() - self._started) * self.speed

    def wall_s_until(self, time_s: float) -> float:
        return max(time_s - self.now_s, 0.0) / self.speed
