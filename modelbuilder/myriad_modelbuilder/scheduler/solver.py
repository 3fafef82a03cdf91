"""Where slow questions are answered: at once in a replay, in other processes in a server."""

import itertools
import multiprocessing
import pickle
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from typing import Literal, NamedTuple, TypeVar

from myriad.errors import Overloaded, Unavailable
from myriad_kernel.core.decisions import NotReady
from myriad_modelbuilder.scheduler.solver_workers import Message, serve

T = TypeVar("T")

_MOST_AT_ONCE = 8
_MOST_OF_TENANT = 256
_MOST_UNCOLLECTED = 1024


class _Asker(NamedTuple):
    tenant: str | None = None  # None for the server itself
    is_for_queue: bool = False


class Solver:
    _asker = _Asker()

    def answer(self, key: Hashable, build: Callable[[], Callable[[], T]]) -> T:
        """The answer to the question that `build` returns.

        A solver that needs time raises `NotReady`, and gives its answer when asked again with the
        same key. By then the state may have moved on, so the asker must check it. An asker that
        loses interest cancels the future, and a question that nobody waits for is dropped.
        """
        return build()()

    @contextmanager
    def asked_by(self, tenant: str | None, is_for_queue: bool = False) -> Iterator[None]:
        """Questions for a job in the queue go before the tenant's others, and have no limit."""
        before, self._asker = self._asker, _Asker(tenant, is_for_queue)
        try:
            yield
        finally:
            self._asker = before


@dataclass(eq=False)
class _Question:
    key: Hashable
    body: bytes
    waiters: dict[Future[None], _Asker] = field(default_factory=dict)
    # While a worker has it: its number there, and whose turn that takes.
    number: int | None = None
    tenant: str | None = None
    deaths: int = 0


class ProcessSolver(Solver):
    """Each tenant has one worker at a time, so that none waits for another's questions.

    A thread would not do: one busy Python thread starves the gRPC server of the GIL.
    """

    def __init__(self, preload: str, first_start: Literal["fork", "spawn"] = "spawn") -> None:
        """A replacement is always spawned, since by then the caller may have threads and locks."""
        self._preload = preload
        # Between askers, and the thread that reads the child's replies.
        self._lock = threading.RLock()
        self._open: dict[Hashable, _Question] = {}
        self._running: dict[int, _Question] = {}
        # Each tenant's open questions in order. The tenant that was served last comes last.
        self._lines: dict[str | None, list[_Question]] = {}
        self._outcomes: dict[Hashable, bytes | None] = {}
        self._numbers = itertools.count()
        # A pipe is full for as long as the child is starting, and no asker may wait for that.
        self._sender = ThreadPoolExecutor(1)
        self._pipe: Connection | None = None
        self._is_closed = False
        self._start(first_start)

    def answer(self, key: Hashable, build: Callable[[], Callable[[], T]]) -> T:
        with self._lock:
            if key not in self._outcomes:
                raise NotReady(self._ask(key, build))
            outcome = self._outcomes.pop(key)
        if outcome is None:
            problem = "The server's solver died, perhaps for want of memory. Try again."
            raise Unavailable(problem, "SOLVER_DIED")
        answer: T
        answer, error = pickle.loads(outcome)
        if error:
            raise error
        return answer

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._process.kill()
        self._reader.join()
        self._sender.shutdown(cancel_futures=True)

    def _ask(self, key: Hashable, build: Callable[[], Callable[[], object]]) -> Future[None]:
        asker, question = self._asker, self._open.get(key)
        line = self._lines.get(asker.tenant, [])
        is_limited = asker.tenant is not None and not asker.is_for_queue
        if is_limited and len(line) >= _MOST_OF_TENANT and question not in line:
            raise Overloaded(
                f"Tenant {asker.tenant} has {len(line):,} jobs waiting to be planned, and may have "
                "no more. Try again when they have their answers.",
                "PLANNER_BUSY",
            )
        if question is None:
            question = self._open[key] = _Question(key, pickle.dumps(build()))
        if asker.is_for_queue:
            line = [question, *(other for other in line if other is not question)]
        self._lines[asker.tenant] = line if question in line else [*line, question]
        waiter = Future[None]()
        question.waiters[waiter] = asker
        waiter.add_done_callback(partial(self._left, question))
        self._dispatch()
        return waiter

    def _left(self, question: _Question, waiter: Future[None]) -> None:
        with self._lock:
            if not (asker := question.waiters.pop(waiter, None)):
                return
            if all(other.tenant != asker.tenant for other in question.waiters.values()):
                self._leave_line(asker.tenant, question)
            if not question.waiters:
                del self._open[question.key]
                if question.number is not None:
                    del self._running[question.number]
                    self._send(Message(question.number, None))
                self._dispatch()

    def _leave_line(self, tenant: str | None, question: _Question) -> None:
        self._lines[tenant].remove(question)
        if not self._lines[tenant]:
            del self._lines[tenant]

    def _dispatch(self) -> None:
        served = {question.tenant for question in self._running.values()}
        for tenant in [tenant for tenant in self._lines if tenant not in served]:
            if len(self._running) >= _MOST_AT_ONCE or self._is_closed:
                return
            if question := next((it for it in self._lines[tenant] if it.number is None), None):
                if self._pipe is None:
                    self._start("spawn")
                question.number, question.tenant = next(self._numbers), tenant
                self._running[question.number] = question
                self._send(Message(question.number, question.body))

    def _send(self, message: Message) -> None:
        if self._pipe and not self._is_closed:  # If sending fails, the reader finds the child gone.
            self._sender.submit(self._pipe.send, message)

    def _finish(self, number: int, outcome: bytes | None) -> None:
        if (question := self._running.pop(number, None)) is None:
            return
        if question.tenant in self._lines:
            self._lines[question.tenant] = self._lines.pop(question.tenant)
        question.number, question.deaths = None, question.deaths + (outcome is None)
        if outcome is None and question.deaths == 1:  # That may have been no fault of its own.
            return
        self._outcomes[question.key] = outcome
        if len(self._outcomes) > _MOST_UNCOLLECTED:
            del self._outcomes[next(iter(self._outcomes))]
        waiters, question.waiters = question.waiters, {}
        del self._open[question.key]
        for tenant in {asker.tenant for asker in waiters.values()}:
            self._leave_line(tenant, question)
        for waiter in waiters:
            with suppress(InvalidStateError):  # It was cancelled just now.
                waiter.set_result(None)

    def _start(self, method: Literal["fork", "spawn"]) -> None:
        forking, spawning = (
            multiprocessing.context.ForkProcess,
            multiprocessing.context.SpawnProcess,
        )
        ours, theirs = multiprocessing.Pipe()
        kind = forking if method == "fork" else spawning
        self._process = kind(target=serve, args=(theirs, self._preload), daemon=True)
        self._process.start()
        theirs.close()
        self._pipe, self.ready = ours, Future[int]()
        self.ready.set_running_or_notify_cancel()
        self._reader = threading.Thread(target=self._read, args=(ours,), daemon=True)
        self._reader.start()

    def _read(self, pipe: Connection) -> None:
        with suppress(EOFError, OSError):
            self.ready.set_result(pipe.recv())
            while True:
                number, outcome = pipe.recv()
                with self._lock:
                    self._finish(number, outcome)
                    self._dispatch()
        self._process.join()
        with self._lock:
            if not self.ready.done():
                self.ready.set_exception(Unavailable("The solver did not start.", "SOLVER_DIED"))
            self._pipe = None
            for number in list(self._running):
                self._finish(number, None)
            self._dispatch()
