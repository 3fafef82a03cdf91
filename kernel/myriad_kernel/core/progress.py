"""How fast a job is getting on."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ProgressRate:
    """Progress as a rate, so that nothing has to tick. A whole job is 1."""

    since_s: float
    progress: float
    # How long the whole job would take at this pace; None for one that is stalled or has no end.
    whole_s: float | None

    def progress_at(self, time_s: float) -> float:
        if self.whole_s is None:
            return self.progress
        return min(self.progress + max(time_s - self.since_s, 0.0) / self.whole_s, 1.0)

    def changed(self, at_s: float, whole_s: float | None, speed: float = 1.0) -> "ProgressRate":
        """The pace from `at_s` on. A job that is still starting up goes on doing so."""
        slowed_s = whole_s / speed if whole_s and speed else None
        if at_s == self.since_s and slowed_s == self.whole_s and self.progress <= 1:
            return self
        return ProgressRate(max(at_s, self.since_s), self.progress_at(at_s), slowed_s)

    @property
    def finish_s(self) -> float:
        if self.whole_s is None:
            return math.inf
        # To the microsecond, so that jobs which should end together do, and in a stable order.
        return max(round(self.since_s + (1.0 - self.progress) * self.whole_s, 6), self.since_s)
