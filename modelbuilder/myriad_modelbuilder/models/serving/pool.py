"""A serving job's replicas, and the queue of requests that wait for one."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from myriad.errors import MyriadError
from myriad_modelbuilder.models.serving.backend import Backend


@dataclass(frozen=True, slots=True)
class Load:
    """Requests that are `waiting` or `running`, and replicas that are `ready` or `starting`."""

    waiting: int
    running: int
    ready: int
    starting: int


@dataclass(eq=False)
class Replica:
    """One gang's place in the pool. It takes requests for the names in `backends`."""

    backends: Mapping[str, Backend] = field(default_factory=dict)
    slots: set["RequestSlot"] = field(default_factory=set)
    last_turn: int = 0
    leaving: bool = False


@dataclass(frozen=True, eq=False)
class RequestSlot:
    """A request's right to use a replica, until it is released."""

    replica: Replica
    backend: Backend
    released: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(frozen=True, eq=False)
class _Waiter:
    name: str
    since_s: float
    slot: "asyncio.Future[RequestSlot | MyriadError]"


class ReplicaPool:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._replicas: list[Replica] = []
        self._queue: deque[_Waiter] = deque()
        self._turns = itertools.count(1)
        # When the last replica left. None while there is one, and before the first.
        self.vacated_s: float | None = None

    @property
    def size(self) -> int:
        return len(self._replicas)

    @property
    def load(self) -> Load:
        staying = [replica for replica in self._replicas if not replica.leaving]
        ready = sum(bool(replica.backends) for replica in staying)
        running = sum(len(replica.slots) for replica in self._replicas)
        return Load(len(self._queue), running, ready, len(staying) - ready)

    @contextmanager
    def joined(self) -> Iterator[Replica]:
        replica = Replica()
        self._replicas.append(replica)
        self.vacated_s = None
        try:
            yield replica
        finally:
            self._replicas.remove(replica)
            if not self._replicas:
                self.vacated_s = time.monotonic()

    def offer(self, replica: Replica, backends: Mapping[str, Backend]) -> None:
        """Say what a replica answers from now on. Requests that it already has carry on."""
        replica.backends = backends
        self._dispatch()

    async def acquire(self, name: str, *, first: bool = False) -> RequestSlot:
        """Wait for a slot on the least loaded replica that has `name`. `first` jumps the queue."""
        if slot := self._free_slot(name):
            return slot
        waiter = _Waiter(name, time.monotonic(), asyncio.get_running_loop().create_future())
        (self._queue.appendleft if first else self._queue.append)(waiter)
        try:
            # Shielded, so that a waiter is in the queue exactly as long as it has no answer.
            outcome = await asyncio.shield(waiter.slot)
        except asyncio.CancelledError:
            if not waiter.slot.done():
                self._queue.remove(waiter)
            elif isinstance(unused := waiter.slot.result(), RequestSlot):
                self.release(unused)
            raise
        if isinstance(outcome, MyriadError):
            raise outcome
        return outcome

    def release(self, slot: RequestSlot) -> None:
        slot.replica.slots.remove(slot)
        slot.released.set()
        self._dispatch()

    def turn_away(self, refusal: Callable[[str, float], MyriadError | None]) -> None:
        """Fail each waiting request for which `refusal(name, waited_s)` gives an error."""
        now_s, staying = time.monotonic(), deque[_Waiter]()
        for waiter in self._queue:
            if error := refusal(waiter.name, now_s - waiter.since_s):
                waiter.slot.set_result(error)
            else:
                staying.append(waiter)
        self._queue = staying

    def _dispatch(self) -> None:
        # During an update a replica may lack a name, and those behind need not wait for that.
        skipped: list[_Waiter] = []
        while self._queue and any(map(self._has_room, self._replicas)):
            waiter = self._queue.popleft()
            if slot := self._free_slot(waiter.name):
                waiter.slot.set_result(slot)
            else:
                skipped.append(waiter)
        self._queue.extendleft(reversed(skipped))

    def _has_room(self, replica: Replica) -> bool:
        return bool(replica.backends) and len(replica.slots) < self._concurrency

    def _free_slot(self, name: str) -> RequestSlot | None:
        able = [each for each in self._replicas if name in each.backends and self._has_room(each)]
        if not able:
            return None
        replica = min(able, key=lambda each: (len(each.slots), each.last_turn))
        replica.last_turn = next(self._turns)
        slot = RequestSlot(replica, replica.backends[name])
        replica.slots.add(slot)
        return slot
