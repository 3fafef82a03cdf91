"""A serving fleet in virtual time: a gateway's queue, replicas, and the autoscaler over them."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np

from myriad.specs.scaling import Autoscale, LatencyTarget
from myriad_modelbuilder.models.autoscaling.autoscaler import Autoscaler
from myriad_modelbuilder.models.autoscaling.observation import PERIOD_S, Tally
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign, transfer_s
from myriad_modelbuilder.whatif.serving.outcome import FleetOutcome, Lifetime
from myriad_modelbuilder.whatif.serving.replica import Request, SimulatedReplica
from myriad_modelbuilder.whatif.serving.traffic import Requests

Role = Literal["both", "prefill", "decode"]
_HELD = attrgetter("held")


class FleetStage(NamedTuple):
    """Like replicas behind one queue."""

    design: ReplicaDesign
    replicas: int
    role: Role = "both"

    @property
    def chips(self) -> int:
        return self.replicas * self.design.layout.chips


@dataclass(frozen=True)
class Fleet:
    """One stage, or one for prefill and one for decode. The replicas are ready at time zero."""

    stages: tuple[FleetStage, ...]
    # The most that a chip can send to the other stage or receive from it, if its NIC is faster.
    link_bytes_per_s: float = math.inf
    # For a fleet of one stage.
    autoscale: Autoscale | None = None
    start_up_s: float = 0.0

    @property
    def chips(self) -> int:
        return sum(stage.chips for stage in self.stages)

    def transfer_s(self, input_tokens: int) -> float:
        prefill, decode = (stage.design for stage in self.stages)
        return transfer_s(prefill, decode, input_tokens, self.link_bytes_per_s)


def simulate(fleet: Fleet, traffic: Requests, target: LatencyTarget) -> FleetOutcome:
    """Run until the last request is answered."""
    return _Simulation(fleet, target).run(traffic)


class _Station:
    """A stage at work. The queue is first come, first served, by the least busy replica."""

    def __init__(self, stage: FleetStage) -> None:
        self.design, self.role = stage.design, stage.role
        self.queue: deque[Request] = deque()
        self.all = [SimulatedReplica(stage.design, 0.0, 0.0) for _ in range(stage.replicas)]
        self.ready = list(self.all)
        self.starting: deque[SimulatedReplica] = deque()

    def cache_bytes(self, request: Request) -> float:
        """The cache that a request will need here, which it holds from the start."""
        reply_tokens = 0 if self.role == "prefill" else request.output_tokens
        return self.design.request_bytes(request.input_tokens + reply_tokens)

    def dispatch(self) -> Iterable[tuple[Request, SimulatedReplica]]:
        while self.queue:
            size_bytes = self.cache_bytes(self.queue[0])
            with_room = (it for it in self.ready if it.has_room(size_bytes))
            replica = min(with_room, key=_HELD, default=None)
            if replica is None:
                return
            replica.reserve(size_bytes)
            yield self.queue.popleft(), replica


class _Simulation:
    def __init__(self, fleet: Fleet, target: LatencyTarget) -> None:
        self._fleet, self._target = fleet, target
        self._stations = [_Station(stage) for stage in fleet.stages]
        self._front, self._back = self._stations[0], self._stations[-1]
        self._outside_s = self._front.design.timer.constants.outside_engine_s
        self._tally = Tally(target)
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._now_s = 0.0
        self._unanswered = 0
        self._touched: dict[SimulatedReplica, _Station] = {}
        self._prefilled_on: dict[Request, SimulatedReplica] = {}

    def run(self, traffic: Requests) -> FleetOutcome:
        columns = traffic.arrival_s, traffic.input_tokens, traffic.output_tokens
        uncached = self._front.design.load.uncached
        requests = [
            Request(index, arrival_s, prompt, reply, unread_tokens=uncached(prompt))
            for index, (arrival_s, prompt, reply) in enumerate(
                zip(*(column.tolist() for column in columns), strict=True)
            )
        ]
        if bounds := self._fleet.autoscale:
            self._at(0.0, partial(self._scale, Autoscaler(bounds, self._target)))
        coming, events = deque(requests), self._events
        while coming or self._unanswered:
            if coming and (not events or coming[0].arrival_s <= events[0][0]):
                self._now_s = coming[0].arrival_s
                while coming and coming[0].arrival_s == self._now_s:
                    self._arrive(coming.popleft())
            else:
                self._now_s, _, happen = heappop(events)
                happen()
            self._settle()
        return self._outcome(traffic, requests)

    def _at(self, time_s: float, happen: Callable[[], None]) -> None:
        heappush(self._events, (time_s, next(self._order), happen))

    def _arrive(self, request: Request) -> None:
        """A request that no replica could ever hold is refused, and so misses the target."""
        if all(it.cache_bytes(request) <= it.design.memory.kv_cache_bytes for it in self._stations):
            self._unanswered += 1
            self._tally.arrived()
            self._front.queue.append(request)

    def _settle(self) -> None:
        """Hand out what waits, and set every replica that has new work going."""
        if self._back is not self._front:
            for request, replica in self._back.dispatch():
                self._transfer(request, replica)
        for request, replica in self._front.dispatch():
            request.dispatch_s = self._now_s
            self._touched[replica] = self._front
            if self._front.role == "decode":  # Alone, as when it is sized for a plan.
                request.unread_tokens = 0
                self._answer(request, replica)
            else:
                replica.take(request)
        for replica, station in self._touched.items():
            if replica.resume(self._now_s):
                self._at(replica.due_s, partial(self._end_run, replica, station))
        self._touched.clear()

    def _end_run(self, replica: SimulatedReplica, station: _Station) -> None:
        if replica.due_s != self._now_s:  # The run was cut short, and has ended already.
            return
        self._touched[replica] = station
        read, finished = replica.end_run()
        for request in finished:
            self._finish(request, replica)
        for request in read:
            if station is self._back:
                self._answer(request, replica)
            else:
                self._prefilled_on[request] = replica
                self._back.queue.append(request)

    def _transfer(self, request: Request, target: SimulatedReplica) -> None:
        """The cache takes its turn on the links of both replicas, and both hold it meanwhile."""
        source = self._prefilled_on.pop(request)
        sent_bytes = source.design.kv_bytes(request.input_tokens)
        for replica in (source, target):
            bytes_per_s = replica.design.link_bytes_per_s(self._fleet.link_bytes_per_s)
            replica.link_free_s = max(replica.link_free_s, self._now_s) + sent_bytes / bytes_per_s

        def land() -> None:
            source.release(self._front.cache_bytes(request))
            self._touched[target] = self._back
            self._answer(request, target)

        idle_s = self._now_s + self._fleet.transfer_s(request.input_tokens)
        self._at(max(idle_s, source.link_free_s, target.link_free_s), land)

    def _answer(self, request: Request, replica: SimulatedReplica) -> None:
        """The first token leaves from the replica that will write the rest."""
        request.first_token_s = sent_s = self._now_s + self._outside_s(request.input_tokens)
        self._tally.first_token(sent_s - request.arrival_s, sent_s - request.dispatch_s)
        if request.output_tokens == 1 or self._back.role == "prefill":
            self._finish(request, replica)
        else:
            replica.take(request)

    def _finish(self, request: Request, replica: SimulatedReplica) -> None:
        request.end_s = self._now_s + self._outside_s(request.input_tokens)
        self._unanswered -= 1
        self._tally.finished(request.output_tokens, request.end_s - request.first_token_s)
        replica.release(self._back.cache_bytes(request))
        if replica.draining and not replica.held:
            replica.stopped_s = self._now_s

    def _scale(self, autoscaler: Autoscaler) -> None:
        """As the kernel does: start what is missing, and stop the surplus newest first."""
        station, now_s = self._front, self._now_s
        ready, starting, queued = station.ready, station.starting, len(station.queue)
        seen = self._tally.observe(
            now_s, len(ready), len(starting), queued, self._unanswered - queued
        )
        missing = autoscaler.decide(seen).replicas - len(ready) - len(starting)
        for _ in range(missing):
            replica = SimulatedReplica(station.design, now_s, now_s + self._fleet.start_up_s)
            station.all.append(replica)
            starting.append(replica)
            self._at(replica.ready_s, partial(self._open, replica))
        for _ in range(-missing):
            replica = (starting or ready).pop()
            replica.draining = True
            if not replica.held:
                replica.stopped_s = now_s
        self._at(now_s + PERIOD_S, partial(self._scale, autoscaler))

    def _open(self, replica: SimulatedReplica) -> None:
        if not replica.draining:
            self._front.starting.remove(replica)
            self._front.ready.append(replica)

    def _outcome(self, traffic: Requests, requests: list[Request]) -> FleetOutcome:
        lifetimes = [
            Lifetime(stage, it.ordered_s, min(it.ready_s, stopped_s), stopped_s)
            for stage, station in enumerate(self._stations)
            for it in station.all
            for stopped_s in [min(it.stopped_s, self._now_s)]
        ]
        first_token_s = np.array([request.first_token_s for request in requests])
        end_s = np.array([request.end_s for request in requests])
        designs = tuple(station.design for station in self._stations)
        return FleetOutcome(
            traffic, self._target, first_token_s, end_s, designs, lifetimes, self._now_s
        )
