"""A serving job's replicas, and the queue of requests that wait for one."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from myriad.errors import MyriadError
from myriad_modelbuilder.models.serving.backend import Backend

# Set around a request that nobody is waiting for, such as a batch's, to what stops it. It is a
# context variable so that it also holds for whatever a route asks on that request's behalf.
give_way: ContextVar[Callable[[], object] | None] = ContextVar("give_way", default=None)


@dataclass(frozen=True, slots=True)
class Load:
    """Requests that are `waiting` or `running`, and replicas that are `ready` or `starting`."""

    waiting: int
    running: int
    ready: int
    starting: int
    # How many of the waiting and the running would give way.
    background: int = 0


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
    # Larger for a later one.
    turn: int = 0
    give_way: Callable[[], object] | None = None


@dataclass(frozen=True, eq=False)
class _Waiter:
    name: str
    since_s: float
    slot: "asyncio.Future[RequestSlot | MyriadError]"
    give_way: Callable[[], object] | None


class ReplicaPool:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._replicas: list[Replica] = []
        self._queue: deque[_Waiter] = deque()
        self._background: deque[_Waiter] = deque()
        # Background requests' slots, before and after they are told to give way.
        self._lent: set[RequestSlot] = set()
        self._returning: set[RequestSlot] = set()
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
        # Background requests call for a first replica, but are content to wait for any other.
        unserved = 0 if ready else len(self._background)
        background = unserved + len(self._lent) + len(self._returning)
        return Load(len(self._queue) + unserved, running, ready, len(staying) - ready, background)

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
        stop = give_way.get()
        if slot := self._free_slot(name, stop):
            return slot
        waiter = _Waiter(name, time.monotonic(), asyncio.get_running_loop().create_future(), stop)
        queue = self._background if stop else self._queue
        (queue.appendleft if first else queue.append)(waiter)
        self._recall_slots()
        try:
            # Shielded, so that a waiter is in the queue exactly as long as it has no answer.
            outcome = await asyncio.shield(waiter.slot)
        except asyncio.CancelledError:
            if not waiter.slot.done():
                queue.remove(waiter)
            elif isinstance(unused := waiter.slot.result(), RequestSlot):
                self.release(unused)
            raise
        if isinstance(outcome, MyriadError):
            raise outcome
        return outcome

    def release(self, slot: RequestSlot) -> None:
        slot.replica.slots.remove(slot)
        self._lent.discard(slot)
        self._returning.discard(slot)
        slot.released.set()
        self._dispatch()

    def turn_away(self, refusal: Callable[[str, float], MyriadError | None]) -> None:
        """Fail each waiting request for which `refusal(name, waited_s)` gives an error."""
        now_s = time.monotonic()
        for queue in (self._queue, self._background):
            for waiter in [queue.popleft() for _ in range(len(queue))]:
                if error := refusal(waiter.name, now_s - waiter.since_s):
                    waiter.slot.set_result(error)
                else:
                    queue.append(waiter)

    def _dispatch(self) -> None:
        for queue in (self._queue, self._background):
            # During an update a replica may lack a name, and those behind need not wait for that.
            skipped: list[_Waiter] = []
            while queue and any(self._has_room(each, queue[0].give_way) for each in self._replicas):
                waiter = queue.popleft()
                if slot := self._free_slot(waiter.name, waiter.give_way):
                    waiter.slot.set_result(slot)
                else:
                    skipped.append(waiter)
            queue.extendleft(reversed(skipped))

    def _recall_slots(self) -> None:
        """One for each request that waits. The latest has the least work to lose."""
        while len(self._returning) < len(self._queue):
            name = self._queue[len(self._returning)].name
            useful = (slot for slot in self._lent if name in slot.replica.backends)
            if (latest := max(useful, key=lambda slot: slot.turn, default=None)) is None:
                return
            self._lent.remove(latest)
            self._returning.add(latest)
            assert latest.give_way
            latest.give_way()

    def _has_room(self, replica: Replica, in_background: object) -> bool:
        """A fuller replica is slower for all, so beside others a batch has only one request."""
        if not replica.backends or len(replica.slots) >= self._concurrency:
            return False
        return not in_background or len({not slot.give_way for slot in replica.slots}) < 2

    def _free_slot(self, name: str, stop: Callable[[], object] | None) -> RequestSlot | None:
        able = [r for r in self._replicas if name in r.backends and self._has_room(r, stop)]
        if not able:
            return None
        replica = min(able, key=lambda each: (len(each.slots), each.last_turn))
        replica.last_turn = next(self._turns)
        slot = RequestSlot(replica, replica.backends[name], turn=replica.last_turn, give_way=stop)
        replica.slots.add(slot)
        if stop:
            self._lent.add(slot)
        return slot
