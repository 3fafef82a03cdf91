"""One stay of a job on the cluster. These classes are part of the stored format."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from myriad.resources import Plan, Sizing
from myriad_kernel.core.leases import Gang, Lease
from myriad_kernel.core.progress import ProgressRate


@dataclass(frozen=True, slots=True)
class Traffic:
    """What a job sends through pod uplinks, and how much it suffers when it must share them."""

    # (pool, pod, mean bytes a second)
    loads: tuple[tuple[str, int, float], ...]
    # Step time over its uncontended value, with 1/2, 1/4, 1/8 … of the uplinks' bandwidth.
    slowdowns: tuple[float, ...]

    def slowdown(self, uplink_share: float) -> float:
        """Time on a link is linear in 1/share, so that is the axis to interpolate on."""
        points = (1.0, *self.slowdowns)
        index = min(int(math.log2(1 / uplink_share)), len(points) - 2)
        along = 1 / uplink_share / 2.0**index - 1
        return points[index] + along * (points[index + 1] - points[index])


@dataclass(frozen=True, slots=True)
class CheckpointPolicy:
    """How an attempt is protected from faults. Intervals are seconds of the job's own work."""

    # How long it may be off its pace before its trays say so.
    watch_s: float
    # Between checkpoints on storage, and in peers' host memory, which a requeue loses. With
    # neither, the job loses no work.
    durable_s: float | None = None
    memory_s: float | None = None
    # The time spent on checkpoints for each second of work.
    overhead: float = 0.0


@dataclass(slots=True)
class Attempt:
    """A stay on the cluster. Failed trays are replaced within one; a requeue begins another."""

    leases: tuple[Lease, ...]
    start_s: float
    start_progress: float
    # How long the whole job would take as planned: healthy, and with the network to itself.
    planned_s: float | None
    pace: ProgressRate
    # The priority at which it started, which ageing may have lifted above its own.
    priority: int
    safeguards: CheckpointPolicy
    plan: Plan | None = None
    runner_up: Plan | None = None
    traffic: Traffic | None = None
    uplink_share: float = 1.0
    # Until then it is starting up.
    ready_s: float = 0.0
    # A real job that starts again is ready only when its worker first reports.
    is_reloading: bool = False
    # Once trays have been replaced: the planned chips, and the step time over the planned one.
    home: tuple[Gang, ...] = ()
    displacement: float = 1.0
    # The chips of an elastic job's replicas that are sitting out, and the share that still works.
    idle: Gang = ()
    active_share: float = 1.0
    # What its steps have shown of the hardware's speed.
    speed: float = 1.0
    # Its step time on healthy chips over the predicted one, once its steps have been timed.
    step_factor: float = 1.0
    halted_s: float | None = None
    # In cluster seconds, which for a real job may differ from its spec's.
    time_limit_s: float | None = None
    # The part of that which makes up for time spent halted.
    time_added_s: float = 0.0
    # Its progress when it last went on from a checkpoint, after a fault or a move.
    resumed_progress: float = 0.0
    # When a real job last wrote a checkpoint.
    saved_s: float = 0.0
    # The replicas that autoscaling wants.
    scaled_to: int | None = None
    # What its program is told of the plan.
    variables: Mapping[str, str] = field(default_factory=dict)
    # Across pools: how it divides its chips among them, and why.
    split: str = ""
    # Why a job with a range of sizes got this one.
    sizing: Sizing | None = None
    # With a range of sizes: its planned speed over what it had before faults made it change.
    size_share: float = 1.0
    # How long a real job took to report its first step.
    startup_s: float | None = None

    @property
    def slowdown(self) -> float:
        """From other jobs' traffic."""
        return self.traffic.slowdown(self.uplink_share) if self.traffic else 1.0

    @property
    def step_s(self) -> float | None:
        stretch = self.slowdown * self.displacement * self.step_factor / (self.speed or 1.0)
        return self.plan.step_s * stretch if self.plan else None

    @property
    def healthy_s(self) -> float | None:
        """How long the whole job would take as things stand, if every running chip were well."""
        stretch = self.slowdown * self.displacement * (1 + self.safeguards.overhead)
        return self.planned_s and self.planned_s * self.step_factor * stretch / self.active_share

    def checkpoint(self, progress: float, keeps_chips: bool) -> float:
        """The last one at or before `progress`. Those in host memory go with the chips."""
        tiers = self.safeguards
        latest = [self._written(progress, tiers.durable_s)]
        if keeps_chips or tiers.memory_s is None:
            latest += [
                self.resumed_progress,
                self._written(progress, tiers.memory_s or tiers.durable_s),
            ]
        return min(max(latest), progress)

    def _written(self, progress: float, interval_s: float | None) -> float:
        if interval_s is None or self.planned_s is None:
            return progress
        stride = interval_s / self.planned_s
        # The allowance keeps a stop exactly on a checkpoint from rounding down to the one before.
        written = math.floor((progress - self.start_progress) / stride + 1e-9)
        return min(self.start_progress + written * stride, progress)
