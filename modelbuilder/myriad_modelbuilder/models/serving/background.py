"""Requests that nobody is waiting for, such as a batch's. They give way, and are made again."""

import asyncio
import contextvars
from collections.abc import Callable, Container, Coroutine
from typing import Any, TypeVar

from myriad.errors import MyriadError, Overloaded, Unavailable
from myriad_modelbuilder.models.serving.concurrency import cancel_all
from myriad_modelbuilder.models.serving.pool import give_way

T = TypeVar("T")

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 30.0
_MOST_TRIES = 3


async def in_background(
    ask: Callable[[], Coroutine[Any, Any, T]], waits_out: Container[str] = ()
) -> T:
    """A busy model is waited for, as are errors with these reasons. A failure gets three tries."""
    tries, pause_s = 0, _FIRST_PAUSE_S
    while True:
        try:
            if not (task := await _ended(ask())).cancelled():
                return task.result()
        except MyriadError as error:
            if not (isinstance(error, Overloaded) or error.reason in waits_out):
                tries += 1
                if tries == _MOST_TRIES or not isinstance(error, Unavailable):
                    raise
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


async def _ended(work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
    """It is cancelled if another request needs its place."""
    context = contextvars.copy_context()
    task = asyncio.create_task(work, context=context)
    context.run(give_way.set, task.cancel)
    try:
        await asyncio.wait([task])
    finally:
        await cancel_all([task])
    return task
