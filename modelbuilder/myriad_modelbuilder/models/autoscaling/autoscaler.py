"""How many replicas a serving job should have. It has no clock, and sees only the past.

Three needs compete, and the largest wins: to carry the present rate, to clear the queue in time,
and to keep a reserve for the first moments of a burst, which no new replica can reach. Every
window is a share of the start-up time, since that is how far ahead a decision acts.
"""

import math
from collections import deque
from typing import NamedTuple

from myriad.specs.scaling import Autoscale, LatencyTarget
from myriad.units import counted, format_duration
from myriad_modelbuilder.models.autoscaling.estimates import Arrivals, Capacity, StartUps
from myriad_modelbuilder.models.autoscaling.observation import PERIOD_S, Observation

_STEADY_S = 30.0
_UTILISATION = 0.9
# Shares of the start-up time.
_RECENT = 0.5  # over which a burst's rate is taken, and for which a need is held
_CATCH_UP = 0.3  # that new replicas get to clear the queue
# The share of a request's allowed wait that is planned for. The rest absorbs a rising burst.
_PLANNED_WAIT = 0.4
# The reserve is multiplied while more requests miss than half of those that may.
_MISSES_AIMED_AT = 0.5
_CAUTION_GAIN = 10.0
_MOST_CAUTION = 2.0
_FEWEST_REQUESTS = 100


class Decision(NamedTuple):
    replicas: int
    reason: str


class Autoscaler:
    """Give it an observation about every `PERIOD_S`. `bounds` may change between them."""

    def __init__(self, bounds: Autoscale, target: LatencyTarget) -> None:
        self.bounds, self._target = bounds, target
        self._capacity, self._start_ups, self._arrivals = Capacity(target), StartUps(), Arrivals()
        self._last: Observation | None = None
        self._busy_s = self._settled_s = 0.0
        self._caution = 1.0
        self._recent_needs: deque[tuple[float, Decision]] = deque()

    def decide(self, seen: Observation) -> Decision:
        self._learn(seen)
        if seen.now_s - self._busy_s > self.bounds.idle:
            self._recent_needs.clear()
            idle = format_duration(self.bounds.idle)
            return Decision(self.bounds.min_replicas, f"no request for {idle}")
        per_s = self._capacity.per_s
        replicas, reason = self._held(seen, self._need(seen, per_s) if per_s else self._probe(seen))
        # A job that has stopped stays so until it is asked for something.
        awake = seen.ready or seen.starting or seen.arrived or seen.queued
        return Decision(self.bounds.clamp(replicas if awake else 0), reason)

    @property
    def _patience_s(self) -> float:
        """How long a request may queue."""
        return max(0.0, self._target.ttft - self._capacity.prefill_s)

    @property
    def _unaided_s(self) -> float:
        """How far into a burst requests can count only on the replicas that were there."""
        return max(0.0, self._start_ups.usual_s - self._patience_s) + PERIOD_S

    @property
    def _recent_s(self) -> float:
        return max(_RECENT * self._start_ups.usual_s, 2 * PERIOD_S)

    def _learn(self, seen: Observation) -> None:
        if self._last is None:
            self._busy_s = self._settled_s = seen.now_s
        before, self._last = self._last or seen, seen
        self._capacity.watch(before, seen)
        self._start_ups.watch(before, seen)
        self._arrivals.watch(seen, self._unaided_s, self._patience_s)
        # A job's idle time begins once it could have answered.
        if seen.arrived or seen.queued or seen.in_flight or (before.starting and not before.ready):
            self._busy_s = seen.now_s
        if seen.queued or seen.starting or seen.ready != before.ready:
            self._settled_s = seen.now_s
        allowed = _MISSES_AIMED_AT * (1 - self._target.share) * seen.first_tokens
        excess = (seen.late - allowed) / max(self._arrivals.remembered, _FEWEST_REQUESTS)
        self._caution = min(max(self._caution + _CAUTION_GAIN * excess, 1.0), _MOST_CAUTION)

    def _need(self, seen: Observation, per_s: float) -> Decision:
        rate = min(self._arrivals.rate(_STEADY_S), self._arrivals.rate(self._recent_s))
        needs = (
            (1, "one replica is enough"),
            (rate / (per_s * _UTILISATION), f"{rate:.3g} requests a second"),
            (self._reserve() / per_s, "bursts come sooner than replicas start"),
            (self._to_catch_up(seen, per_s), f"{counted(seen.queued, 'request')} in the queue"),
        )
        replicas, reason = max(needs, key=lambda need: need[0])
        return Decision(math.ceil(replicas), reason)

    def _reserve(self) -> float:
        """Enough for the median burst where help comes in time, and for all where it cannot."""
        helplessness = self._unaided_s / (self._unaided_s + self._patience_s)
        return self._caution * self._arrivals.surge_rate((1 + helplessness) / 2)

    def _to_catch_up(self, seen: Observation, per_s: float) -> float:
        """The replicas that clear the queue, and what will join it, soon after new ones start."""
        if not seen.queued:
            return 0
        start_up_s, wait_s = self._start_ups.usual_s, _PLANNED_WAIT * self._patience_s
        deadline_s = max(start_up_s, wait_s) + max(_CATCH_UP * start_up_s, PERIOD_S)
        coming = self._arrivals.rate(self._recent_s) * (deadline_s - wait_s)
        work_s, replicas = (seen.queued + coming) / per_s, 0
        for ready_in_s in [0.0] * seen.ready + self._start_ups.waits_s(seen.now_s):
            if work_s <= 0:
                break
            work_s -= deadline_s - ready_in_s
            replicas += 1
        replicas += math.ceil(max(0.0, work_s) / (deadline_s - start_up_s))
        # However slow they are, replicas beyond one a request would have nothing to do.
        return min(replicas, seen.queued + seen.in_flight)

    def _probe(self, seen: Observation) -> Decision:
        """With no capacity known, shrink until there is strain to measure it by."""
        replicas = seen.ready + seen.starting
        if self._capacity.has_backlog and seen.in_flight:  # Of requests too long to have ended yet.
            with_queue = math.ceil(seen.ready * (1 + seen.queued / seen.in_flight))
            return Decision(
                max(replicas, with_queue), f"{counted(seen.queued, 'request')} in the queue"
            )
        if seen.now_s - self._settled_s >= _STEADY_S:
            return Decision(max(1, replicas * 3 // 4), "no request waits")
        return Decision(max(1, replicas), "a request has arrived")

    def _held(self, seen: Observation, need: Decision) -> Decision:
        """The largest recent need, so that a lull does not stop what must be started again."""
        needs = self._recent_needs
        while needs and needs[-1][1].replicas <= need.replicas:
            needs.pop()
        needs.append((seen.now_s, need))
        while needs[0][0] < seen.now_s - self._recent_s:
            needs.popleft()
        return needs[0][1]
