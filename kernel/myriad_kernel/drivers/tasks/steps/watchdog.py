"""When a program that has stopped stepping is restarted."""

from myriad.units import format_duration
from myriad_kernel.drivers.tasks.steps.tracker import StepTracker

# As long as PyTorch lets a collective wait.
_IDLE_WALL_S = 600.0
_LONGEST_GAPS = 5


class Watchdog:
    """A long evaluation looks like a hang, except that it works. So by default only idling counts.

    A hang that spins is left to the job's `step_timeout`, since only its owner knows how long its
    healthy silences are.
    """

    def __init__(self, step_timeout_s: float | None, has_stepped_before: bool, now: float) -> None:
        self._step_timeout_s, self._has_stepped_before = step_timeout_s, has_stepped_before
        self._step: int | None = None
        self._stepped_at = self._active_at = now
        self._longest_gap_s = 0.0

    def note_activity(self, now: float) -> None:
        self._active_at = now

    def note_step(self, step: int | None, now: float) -> None:
        if step != self._step:
            if self._step is not None:
                self._longest_gap_s = max(self._longest_gap_s, now - self._stepped_at)
            self._step, self._stepped_at, self._active_at = step, now, now

    def verdict(self, steps: StepTracker, now: float) -> str | None:
        """Why the program must be restarted, or None."""
        step, total, timeout_s = steps.step, steps.total_steps, self._step_timeout_s
        if timeout_s == 0 or steps.paused_at is not None or (total and (step or 0) >= total):
            return None
        if timeout_s and step is not None:
            if now - self._stepped_at < timeout_s:
                return None
            limit = format_duration(timeout_s)
            return f"it reported no step for its step_timeout of {limit}, after step {step:,}."
        idle_s = max(_IDLE_WALL_S, _LONGEST_GAPS * self._longest_gap_s)
        has_steps_left = total and (step is not None or self._has_stepped_before)
        if has_steps_left and now - self._active_at >= idle_s:
            return (
                f"it reported no step for {format_duration(idle_s)}, and its processes were idle."
            )
        return None
