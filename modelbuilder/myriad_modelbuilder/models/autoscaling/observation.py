"""What a gateway sees of one serving job, which is all that the autoscaler is told."""

from typing import NamedTuple

from myriad.specs.scaling import LatencyTarget

# How often the autoscaler looks, live and in a replay.
PERIOD_S = 1.0


class Observation(NamedTuple):
    now_s: float
    ready: int  # replicas
    starting: int  # replicas that were asked for, whether or not they have chips yet
    queued: int  # requests that no replica has room for
    in_flight: int
    # Requests since the last observation.
    arrived: int = 0
    first_tokens: int = 0
    finished: int = 0
    late: int = 0  # of the first tokens
    slow: int = 0  # of those that finished: their later tokens missed the target
    # The sum, over the first tokens, of the time since each request reached its replica.
    prefill_s: float = 0.0


class Tally:
    """Counts what happens to requests between two observations."""

    def __init__(self, target: LatencyTarget) -> None:
        self.target = target
        self._reset()

    def arrived(self) -> None:
        self._arrived += 1

    def first_token(self, since_arrival_s: float, since_dispatch_s: float) -> None:
        self._first_tokens += 1
        self._late += since_arrival_s > self.target.ttft
        self._prefill_s += since_dispatch_s

    def finished(self, output_tokens: int, since_first_token_s: float) -> None:
        self._finished += 1
        if self.target.tpot and output_tokens > 1:
            self._slow += since_first_token_s > self.target.tpot * (output_tokens - 1)

    def observe(
        self, now_s: float, ready: int, starting: int, queued: int, in_flight: int
    ) -> Observation:
        counts = self._arrived, self._first_tokens, self._finished, self._late, self._slow
        seen = Observation(now_s, ready, starting, queued, in_flight, *counts, self._prefill_s)
        self._reset()
        return seen

    def _reset(self) -> None:
        self._arrived = self._first_tokens = self._finished = self._late = self._slow = 0
        self._prefill_s = 0.0
