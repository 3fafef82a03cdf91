"""What a worker has produced, kept until a server has dealt with it."""

import asyncio
from collections.abc import Iterable, MutableSequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Backlog(Generic[T]):
    """Reading takes nothing away, so a reader that dies leaves it all to the next."""

    def __init__(self, items: MutableSequence[T], most: int) -> None:
        self._items, self._most = items, most
        # The position of the first item that is still held.
        self._start = 0
        self._is_finished = False
        self._changed = asyncio.Event()

    @property
    def is_full(self) -> bool:
        return len(self._items) >= self._most

    def add(self, items: Iterable[T]) -> None:
        self._items.extend(items)
        self._changed.set()

    def keep_last(self, count: int) -> None:
        """A reader can tell from the positions how much was dropped."""
        if (excess := len(self._items) - count) > 0:
            del self._items[:excess]
            self._start += excess

    async def put(self, item: T) -> None:
        await self.room()
        self.add([item])

    async def room(self) -> None:
        while self.is_full:
            await self._change()

    def finish(self) -> None:
        self._is_finished = True
        self._changed.set()

    async def read(self, done: int, most: int) -> tuple[MutableSequence[T], int]:
        """Forget all before the position `done`. Returns what follows, and the position after it.

        It waits for some, unless there will be no more.
        """
        if done > self._start:
            del self._items[: done - self._start]
            self._start = done
            self._changed.set()
        while not (self._items or self._is_finished):
            await self._change()
        items = self._items[:most]
        return items, self._start + len(items)

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()
