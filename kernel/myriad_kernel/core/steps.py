"""What a job's own program has shown of its speed. These classes are part of the stored format."""

from dataclasses import dataclass

# A tray that takes this many times as long as it should is named.
SLOW_FACTOR = 1.3
_MOST_POINTS = 48
# A program that runs until it is stopped may give a vast number of steps.
_FURTHEST_END_S = 100 * 365 * 86400.0

# (step, value), about evenly spaced. Only the last may lie closer to its neighbour.
Curve = tuple[tuple[int, float], ...]


def with_point(curve: Curve, step: int, value: float) -> Curve:
    """It replaces the points from that step on."""
    points = [point for point in curve if point[0] < step]
    if len(points) > 2 and points[-1][0] - points[-2][0] < points[1][0] - points[0][0]:
        points.pop()
    if len(points) >= _MOST_POINTS:
        points = points[::2]
    return (*points, (step, value))


@dataclass(frozen=True, slots=True)
class SlowTray:
    tray: str
    slowdown: float
    # What it was compared with, such as "the other trays".
    baseline: str

    def __str__(self) -> str:
        return (
            f"{self.tray} is slow: it takes {self.slowdown:.1f} times as long as {self.baseline}."
        )


@dataclass(frozen=True, slots=True)
class Pace:
    """How far a program is under one lease. Its times are real ones."""

    step: int
    total_steps: int | None = None
    saved_step: int | None = None
    # A usual step, and what checkpoints and evaluations add to the average one.
    step_s: float | None = None
    pause_s: float = 0.0
    samples: int = 0
    # Whether every tray times its own work, so that `slow` is the whole truth.
    has_rank_times: bool = False
    slow: SlowTray | None = None
    # It shows where the program resumed.
    first_step: int = 0

    @property
    def progress(self) -> float:
        return self.share_of(self.step)

    def share_of(self, step: int) -> float:
        return min(step / self.total_steps, 1.0) if self.total_steps else 0.0

    @property
    def left_wall_s(self) -> float | None:
        if not (self.total_steps and self.step_s):
            return None
        left_s = max(self.total_steps - self.step, 0) * (self.step_s + self.pause_s)
        return left_s if left_s < _FURTHEST_END_S else None


@dataclass(frozen=True, slots=True)
class TimedPlacement:
    trays: tuple[str, ...]
    step_s: float


@dataclass(slots=True)
class StepRecord:
    """A job's steps, over all its leases."""

    # The latest report, and the lease that it came from.
    pace: Pace
    epoch: int
    furthest_step: int = 0
    # How many steps it had timed when it last gave an observation. The next needs twice as many.
    observed_samples: int = 0
    # These outlast a restart, until the program has been timed again.
    timed: TimedPlacement | None = None
    slow: SlowTray | None = None
    # What a usual step took, as the job went on.
    curve: Curve = ()
    # When it should end under that lease, in cluster time and in real time.
    end_s: float | None = None
    end_unix_s: float | None = None
    # How it fared under earlier leases, and the trays that an event has called slow.
    earlier: tuple[TimedPlacement, ...] = ()
    named: tuple[str, ...] = ()
    # What was charged as repeated work when that lease stopped, up to its last report.
    unsaved_s: float = 0.0


@dataclass(slots=True)
class RealTimes:
    """A real job's life by the wall clock. Cluster time stops with the server, and may run fast."""

    # Cluster seconds in each real one, at its latest event.
    clock_speed: float = 1.0
    submit_unix_s: float | None = None
    start_unix_s: float | None = None
    end_unix_s: float | None = None
