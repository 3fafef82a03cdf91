"""A rate with a burst."""

import time


class RateLimiter:
    """A token bucket, which starts full."""

    def __init__(self, per_s: float, burst: float) -> None:
        self.per_s, self._burst = per_s, burst
        self._left, self._as_of_s = burst, time.monotonic()

    def spend(self) -> bool:
        """Take one, if there is one."""
        now_s = time.monotonic()
        self._left = min(self._left + (now_s - self._as_of_s) * self.per_s, self._burst)
        self._as_of_s = now_s
        if self._left < 1:
            return False
        self._left -= 1
        return True
