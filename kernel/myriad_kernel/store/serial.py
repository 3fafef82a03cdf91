"""Lets the event loop go on while plain code in it waits for PostgreSQL to commit.

Tokens, routes, models and apps are changed by code that checks, stores and then updates memory,
with no `await` between. Run through `serially`, it gives the loop back during a slow commit, and no
other code that is run this way takes a step meanwhile. So changes still never interleave, and only
readers, which see the state from before, get their turn.

Such code must hold no `threading.Lock` while it commits, or the loop could block on it for good.
"""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future
from typing import Any, ParamSpec, TypeVar

from myriad_kernel.store.writer import Writer

T = TypeVar("T")
P = ParamSpec("P")


class SerialChanges:
    """Its one instance does nothing until `begin`, which a server on SQLite never calls."""

    def __init__(self) -> None:
        self._greenlet: Any = None
        self._running: object = None
        self._is_free = asyncio.Event()
        self._writer = Writer("postgresql")

    def begin(self) -> None:
        from greenlet import greenlet

        self._greenlet, self._is_free = greenlet, asyncio.Event()
        self._is_free.set()

    def run(self, work: Awaitable[T]) -> Awaitable[T]:
        return self._stepwise(work.__await__()) if self._greenlet and not self._is_inside else work

    def commit(self, commit: Callable[[], None]) -> None:
        if not self._is_inside:
            return commit()
        if not (attempt := self._writer.begin(commit)).done():
            self._greenlet.getcurrent().parent.switch(attempt)
        if error := attempt.result():
            raise error
        return None

    @property
    def _is_inside(self) -> bool:
        return self._running is not None and self._greenlet.getcurrent() is self._running

    @types.coroutine
    def _stepwise(self, work: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        """What `await` does, but for each step waiting its turn."""
        resume: Callable[[Any], Any] = work.send
        value: Any = None
        while True:
            while not self._is_free.is_set():
                try:
                    yield from self._is_free.wait().__await__()
                except asyncio.CancelledError as error:
                    resume, value = work.throw, error
            has_ended, outcome = yield from self._step(resume, value)
            if has_ended:
                return outcome  # type: ignore[no-any-return]
            try:
                resume, value = work.send, (yield outcome)
            except GeneratorExit:
                work.close()
                raise
            except BaseException as error:
                resume, value = work.throw, error

    def _step(self, resume: Callable[[Any], Any], value: Any) -> Generator[Any, Any, Any]:
        """Returns whether the work has ended, with its result or else with what it awaits."""
        step = self._running = self._greenlet(resume)
        step.gr_context = step.parent.gr_context
        self._is_free.clear()
        try:
            outcome = step.switch(value)
            while not step.dead:
                yield from _whatever_comes(outcome).__await__()
                outcome = step.switch()
        except StopIteration as end:
            return True, end.value
        finally:
            self._running = None
            self._is_free.set()
        return False, outcome


async def _whatever_comes(attempt: Future[Any]) -> None:
    """Memory must follow what is stored, so a cancellation waits for the next `await`."""
    task, ending = asyncio.current_task(), asyncio.wrap_future(attempt)
    assert task
    requests = 0  # How many there were when the first cancellation came.
    while not ending.done():
        try:
            await asyncio.wait([ending])
        except asyncio.CancelledError:
            requests = requests or task.cancelling()
    ending.exception()  # The work itself raises it.
    if requests:
        asyncio.get_running_loop().call_soon(_cancel_again, task, requests)


def _cancel_again(task: asyncio.Task[Any], requests: int) -> None:
    """Unless the request was withdrawn, as by a time limit whose block has ended since."""
    if task.cancelling() >= requests:
        task.uncancel()
        task.cancel()


changes = SerialChanges()


def serially(work: Awaitable[T]) -> Awaitable[T]:
    return changes.run(work)


async def storing(change: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """`serially`, for a plain function."""

    async def work() -> T:
        return change(*arguments, **options)

    return await serially(work())
