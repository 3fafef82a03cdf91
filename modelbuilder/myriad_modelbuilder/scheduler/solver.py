"""Where slow questions are answered: at once in a replay, in another process in a server."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from typing import Any, Literal, TypeVar

from myriad.errors import Unavailable
from myriad_kernel.core.decisions import NotReady

T = TypeVar("T")

_MOST_UNCOLLECTED = 1024


class Solver:
    def answer(self, key: Hashable, build: Callable[[], Callable[[], T]]) -> T:
        """The answer to the question that `build` returns.

        A solver that needs time raises `NotReady`, and gives its answer when asked again with the
        same key. By then the state may have moved on, so the asker must check it.
        """
        return build()()


class ProcessSolver(Solver):
    """A thread would not do: one busy Python thread starves the gRPC server of the GIL."""

    def __init__(self, preload: str, first_start: Literal["fork", "spawn"] = "spawn") -> None:
        """A replacement is always spawned, since by then the caller may have threads and locks."""
        self._preload = preload
        self._asked: dict[Hashable, Future[Any]] = {}
        # Those that are asked again if the process dies, which may be no fault of theirs.
        self._first_tries: dict[Hashable, Callable[[], Any]] = {}
        self._start(first_start)

    def answer(self, key: Hashable, build: Callable[[], Callable[[], T]]) -> T:
        if key not in self._asked:
            self._forget_uncollected()
            self._first_tries[key] = build()
            self._asked[key] = self._submit(self._first_tries[key])
        if not self._asked[key].done():
            raise NotReady(self._asked[key])
        future: Future[T] = self._asked.pop(key)
        question = self._first_tries.pop(key, None)
        try:
            return future.result()
        except BrokenProcessPool as error:
            if question is None:
                raise Unavailable(
                    "The server's solver died, perhaps for want of memory. Try again.",
                    "SOLVER_DIED",
                ) from error
        self._asked[key] = self._submit(question)
        raise NotReady(self._asked[key])

    def close(self) -> None:
        # Shutting down alone would wait for a search that nobody wants any more.
        for process in list((self._executor._processes or {}).values()):
            process.kill()
        self._executor.shutdown(cancel_futures=True)

    def _start(self, method: Literal["fork", "spawn"]) -> None:
        context = multiprocessing.get_context(method)
        self._executor = ProcessPoolExecutor(1, context, _begin_worker, (self._preload,))
        self.ready = self._executor.submit(os.getpid)

    def _submit(self, question: Callable[[], T]) -> Future[T]:
        try:
            return self._executor.submit(question)
        except BrokenProcessPool:
            self._start("spawn")
            return self._executor.submit(question)

    def _forget_uncollected(self) -> None:
        if len(self._asked) > _MOST_UNCOLLECTED:
            self._asked = {key: future for key, future in self._asked.items() if not future.done()}
            tries = self._first_tries.items()
            self._first_tries = {key: question for key, question in tries if key in self._asked}


def _begin_worker(preload: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends us.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    gc.disable()  # Imports make many objects and no garbage.
    import_module(preload)
    gc.freeze()
    gc.enable()


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
