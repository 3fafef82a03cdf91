"""Slurm's queue rules, for replays: what they know of site and jobs, and when passes are due."""

import math
from bisect import bisect_left, insort
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.slurm_nodes import Nodes, Shape

# What Slurm takes a job with no time limit to need.
NO_LIMIT_S = 365 * 86400.0
# A whole plan takes time that grows with the square of the queue, so the tries at booking a job are
# rationed. They go by work and not by time, so that replays repeat.
_MOST_TRIES_SAVED = 20_000
_TRIES_FOR_EACH_JOB = 8
IN_ORDER = attrgetter("order")


@dataclass(frozen=True)
class SlurmSettings:
    """By default Slurm's own, with no delays."""

    # From a submission to the main pass that it causes.
    start_delay_s: float = 0.0
    # From a job's end until its chips are free.
    cleanup_s: float = 0.0
    # `bf_interval`, `bf_resolution` and `bf_window`.
    backfill_interval_s: float = 30.0
    resolution_s: float = 60.0
    window_s: float = 86400.0
    # When some backfill passes are known to have run, which sets the time of those between.
    backfills_s: tuple[float, ...] = ()
    # The Unix time at time 0. Slurm rounds times by its own clock.
    origin_s: float = 0.0
    # For the pools whose nodes are smaller than their system's trays.
    node_chips: Mapping[str, int] = field(default_factory=dict)
    # Whether any QOS is preemptible.
    preempts: bool = False

    def rounded_down(self, time_s: float, step_s: float) -> float:
        return time_s - (self.origin_s % step_s + time_s) % step_s


class SlurmJob(NamedTuple):
    # The lowest goes first, and then the first to be queued.
    order: tuple[float, ...]
    limit_s: float
    nodes: int | None
    # Whether the other jobs may preempt it.
    yields: bool


class Waiting(NamedTuple):
    order: tuple[float, ...]
    pending: PendingJob
    asks: SlurmJob
    # One for each pool that it may run in.
    shapes: tuple[Shape, ...]

    @property
    def pools(self) -> tuple[str, ...]:
        return tuple(shape.nodes.pool.name for shape in self.shapes)


@dataclass
class SlurmRules:
    settings: SlurmSettings
    # Of the jobs that have not ended, by number.
    jobs: dict[int, SlurmJob] = field(default_factory=dict)
    # The waiting jobs in order, by the pools that they may run in.
    lines: dict[tuple[str, ...], list[Waiting]] = field(default_factory=dict)
    main_s: float = math.inf
    backfill_s: float = math.inf
    last_backfill_s: float = -math.inf
    tries_left: int = _MOST_TRIES_SAVED
    was_rationed: bool = False
    # Since the last cycle, and as it left them.
    has_arrivals: bool = False
    free: ChipSet = 0
    running: int = 0
    _nodes: dict[str, Nodes] = field(default_factory=dict)
    _shapes: dict[tuple[str, ChipRequest, int | None], Shape] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """A forecast's copy queues its own copies of the jobs."""
        return vars(self) | {"lines": {}, "_nodes": {}, "_shapes": {}}

    def add(self, state: ClusterState, pending: PendingJob) -> None:
        asks, options = self.jobs[pending.job.number], pending.profile.demand.options
        shapes = tuple(self._shape(state, *option.wants[0], asks.nodes) for option in options)
        waiting = Waiting((*asks.order, pending.job.number), pending, asks, shapes)
        self.discard(waiting)
        insort(self.lines.setdefault(waiting.pools, []), waiting, key=IN_ORDER)
        self.has_arrivals = True
        self.tries_left = min(max(self.tries_left, 0) + _TRIES_FOR_EACH_JOB, _MOST_TRIES_SAVED)

    def discard(self, waiting: Waiting) -> None:
        line = self.lines.get(waiting.pools, [])
        place = bisect_left(line, waiting.order, key=IN_ORDER)
        if place < len(line) and line[place].order == waiting.order:
            del line[place]

    def expect_backfill(self, now_s: float) -> None:
        """The pass runs at a fixed interval, but only one that follows a change can start a job."""
        interval_s, known_s = self.settings.backfill_interval_s, self.settings.backfills_s
        from_s = max(now_s, self.last_backfill_s + interval_s / 2)
        # Halfway through a second, since a history's times are rounded down to those.
        place = bisect_left(known_s, from_s - 0.5)
        phase_s = (known_s[max(place - 1, 0)] if known_s else 0.0) + 0.5
        next_s = phase_s + math.ceil((from_s - phase_s) / interval_s) * interval_s
        if place < len(known_s) and known_s[place] < next_s + interval_s / 2:
            next_s = known_s[place] + 0.5
        self.backfill_s = max(next_s, now_s)

    def _shape(self, state: ClusterState, name: str, want: ChipRequest, nodes: int | None) -> Shape:
        if name not in self._nodes:
            pool = state.inventory.pools[name]
            tray = pool.system.chips_per_tray
            recorded = self.settings.node_chips.get(name, tray)
            self._nodes[name] = Nodes(pool, tray if tray % recorded else recorded)
        if (key := (name, want, nodes)) not in self._shapes:
            usable = state.inventory.within(name, ~state.spares)
            self._shapes[key] = Shape.of(self._nodes[name], want, nodes, usable)
        return self._shapes[key]
