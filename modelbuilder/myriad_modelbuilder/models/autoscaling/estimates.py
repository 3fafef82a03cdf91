"""What the autoscaler learns by watching: a replica's capacity, its start-up, and the bursts."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import deque
from statistics import median_low

from myriad.specs.scaling import LatencyTarget
from myriad_modelbuilder.models.autoscaling.observation import PERIOD_S, Observation

_MEMORY_S = 900.0
# Until a start has been seen.
_ASSUMED_START_UP_S = 30.0
_STARTS_REMEMBERED = 8
# The capacity rests on about this many of the latest requests.
_CAPACITY_REQUESTS = 300
_RECENT_REQUESTS = 100
# A queue that is there this many times running is more than chance.
_BACKLOG_PERIODS = 3
# Without strain for this long, a busy replica is presumed able to do twice what it was seen to.
_OPTIMISM_S = 1200.0


class _Throughput:
    """Requests over replica-seconds, resting on about the latest `requests`."""

    def __init__(self, requests: int) -> None:
        self._requests = requests
        self.served = self._replica_s = 0.0

    @property
    def per_s(self) -> float:
        return self.served / self._replica_s if self.served else 0.0

    def add(self, served: int, replica_s: float) -> None:
        kept = math.exp(-served / self._requests)
        self.served = self.served * kept + served
        self._replica_s = self._replica_s * kept + replica_s


class Capacity:
    """The requests a second that one replica serves when it has all that it can take.

    Batching hides that figure until there is strain: a backlog, or batches so full that tokens
    come too slowly. So it is measured only then, and drifts up in between, in case requests have
    become lighter. It is never taken to be less than replicas have lately been seen to carry.
    """

    def __init__(self, target: LatencyTarget) -> None:
        self._target = target
        self.prefill_s = 0.0  # from reaching a replica to the first token
        self._late_share = self._slow_share = 0.0
        self._strained = _Throughput(_CAPACITY_REQUESTS)
        self._begun, self._finished = _Throughput(_RECENT_REQUESTS), _Throughput(_RECENT_REQUESTS)
        self._carried_per_s = self._unstrained_s = 0.0
        self._queued_periods = 0

    @property
    def per_s(self) -> float:
        """Zero until there has been strain."""
        if not self._strained.served:
            return 0.0
        measured = max(self._strained.per_s, self._carried_per_s)
        return measured * (1 + self._unstrained_s / _OPTIMISM_S)

    @property
    def has_backlog(self) -> bool:
        return self._queued_periods >= _BACKLOG_PERIODS

    def watch(self, before: Observation, seen: Observation) -> None:
        if not self.prefill_s and seen.first_tokens:
            self.prefill_s = seen.prefill_s / seen.first_tokens
        self.prefill_s = _recent_mean(self.prefill_s, seen.prefill_s, seen.first_tokens)
        self._late_share = _recent_mean(self._late_share, seen.late, seen.first_tokens)
        self._slow_share = _recent_mean(self._slow_share, seen.slow, seen.finished)
        self._queued_periods = self._queued_periods + 1 if seen.queued else 0
        span_s = seen.now_s - before.now_s
        # A replica that has just opened fills its batch, and one that drains is not counted.
        if span_s and seen.ready == before.ready > 0 and (seen.in_flight or seen.finished):
            self._measure(seen, span_s)

    def _measure(self, seen: Observation, span_s: float) -> None:
        replica_s = span_s * seen.ready
        self._begun.add(seen.first_tokens, replica_s)
        self._finished.add(seen.finished, replica_s)
        is_crowded = self._is_crowded(seen)
        if is_crowded or self.has_backlog:
            served = seen.finished if is_crowded else seen.first_tokens
            self._strained.add(served, replica_s)
            self._carried_per_s *= math.exp(-served / _CAPACITY_REQUESTS)
            self._unstrained_s = 0.0
        else:
            self._unstrained_s += span_s
        if not is_crowded and self._finished.served >= _RECENT_REQUESTS / 2:
            carried_per_s = min(self._begun.per_s, self._finished.per_s)
            self._carried_per_s = max(self._carried_per_s, carried_per_s)

    def _is_crowded(self, seen: Observation) -> bool:
        """Whether requests miss the target inside the replicas, for having to share them."""
        is_prefill_slow = self.prefill_s > self._target.ttft / 3
        missed = self._slow_share + self._late_share * is_prefill_slow
        return seen.in_flight > seen.ready and missed > 1 - self._target.share


class StartUps:
    """How long replicas have taken from being asked for to being ready, and those under way."""

    def __init__(self) -> None:
        self._ordered_s: deque[float] = deque()
        self._taken_s: deque[float] = deque(maxlen=_STARTS_REMEMBERED)
        self.usual_s = _ASSUMED_START_UP_S

    def watch(self, before: Observation, seen: Observation) -> None:
        self._match(before.now_s, seen.starting + max(0, seen.ready - before.ready))
        for _ in range(seen.ready - before.ready):
            self._taken_s.append(seen.now_s - self._ordered_s.popleft())
            # The median, so that one long wait for chips is not taken for the rule.
            self.usual_s = min(median_low(self._taken_s), _MEMORY_S)

    def waits_s(self, now_s: float) -> list[float]:
        """Until each starting replica should be ready, soonest first."""
        return [max(0.0, ordered_s + self.usual_s - now_s) for ordered_s in self._ordered_s]

    def _match(self, ordered_s: float, starting: int) -> None:
        while len(self._ordered_s) > starting:
            self._ordered_s.pop()
        self._ordered_s.extend([ordered_s] * (starting - len(self._ordered_s)))


class Arrivals:
    """The requests of the last quarter of an hour, and how suddenly they came."""

    def __init__(self) -> None:
        self._first_s = self._now_s = math.inf
        self._times_s: list[float] = []
        self._totals = [0]  # before each of those times, and now
        self._surges: list[tuple[float, int]] = []  # at each of those times: a rate, and requests
        self._ranked_surges: list[tuple[float, int]] = []

    @property
    def remembered(self) -> int:
        return self._totals[-1] - self._totals[0]

    def watch(self, seen: Observation, longest_s: float, patience_s: float) -> None:
        """A surge is the rate that serves a burst of up to `longest_s` within `patience_s`."""
        self._first_s, self._now_s = min(self._first_s, seen.now_s), seen.now_s
        if forgotten := bisect_left(self._times_s, seen.now_s - _MEMORY_S):
            for surge in self._surges[:forgotten]:
                self._ranked_surges.remove(surge)
            del self._times_s[:forgotten], self._totals[:forgotten], self._surges[:forgotten]
        if seen.arrived:
            self._times_s.append(seen.now_s)
            self._totals.append(self._totals[-1] + seen.arrived)
            lengths_s = (longest_s / 2**n for n in range(int(math.log2(longest_s / PERIOD_S)) + 1))
            rate = max(self._within(length_s) / (length_s + patience_s) for length_s in lengths_s)
            self._surges.append((rate, seen.arrived))
            insort(self._ranked_surges, self._surges[-1])

    def rate(self, window_s: float) -> float:
        return self._within(window_s) / min(window_s, self._now_s - self._first_s + PERIOD_S)

    def surge_rate(self, share: float) -> float:
        """The rate that was enough for this share of the requests."""
        others = (1 - share) * self.remembered
        for rate, requests in reversed(self._ranked_surges):
            if (others := others - requests) < 0:
                return rate
        return 0.0

    def _within(self, window_s: float) -> float:
        """Observations are a period apart, so the window takes in a part of its oldest."""
        since_s = self._now_s - window_s
        at = bisect_right(self._times_s, since_s)
        if at == len(self._times_s):
            return 0.0
        outside = max(0.0, 1 - (self._times_s[at] - since_s) / PERIOD_S)
        oldest = self._totals[at + 1] - self._totals[at]
        return self._totals[-1] - self._totals[at] - outside * oldest


def _recent_mean(mean: float, total: float, requests: int) -> float:
    """A running mean, after some more requests that add up to `total`."""
    return mean + (total - requests * mean) / max(requests, _RECENT_REQUESTS)
