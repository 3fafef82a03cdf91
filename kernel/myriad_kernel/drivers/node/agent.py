"""The one long-lived process of a node. It runs commands, and whatever else the server asks.

For the server's own machine it is an object in the server. Elsewhere it is a Ray actor that
outlives the server, so the next one finds the commands running, with their output and statuses.
"""

import asyncio
import os
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import psutil

from myriad_kernel.drivers.node.launch import Allocation
from myriad_kernel.drivers.node.ranks.rank import Rank, Surroundings
from myriad_kernel.drivers.node.terms import Fenced

# Calls may wait for processes to end, which must not hold up the threads that serve users.
_CALLS = ThreadPoolExecutor(32, "node")


class RankId(NamedTuple):
    epoch: int
    rank: int


class Unknown:
    """The answer about a rank that this agent does not have, as when it replaces one that died."""


class Agent(Fenced):
    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        # An actor's parent is the node's Ray, which may have blanked the list of GPUs in its child.
        self._node = Surroundings(environment or psutil.Process(os.getppid()).environ())
        self._ranks: dict[RankId, Rank] = {}

    async def call(self, function: Callable[..., Any], arguments: tuple[object, ...]) -> Any:
        return await asyncio.get_running_loop().run_in_executor(_CALLS, function, *arguments)

    async def ranks(self) -> list[RankId]:
        """Those that a new server may adopt. The users that came through the last have gone."""
        await asyncio.gather(*(rank.sessions("close_all") for rank in self._ranks.values()))
        return [id for id, rank in self._ranks.items() if not rank.is_stopping]

    async def open(self, id: RankId, mark: str, allocation: Allocation) -> None:
        """Starting is a call of its own, so that repeating either never runs a command twice."""
        if id not in self._ranks:
            self._ranks[id] = Rank(mark, allocation, self._node)

    async def remember(self, id: RankId, secrets: Collection[str]) -> set[str]:
        return self._ranks[id].output.remember(secrets) if id in self._ranks else set()

    async def ask(self, id: RankId, method: str, *arguments: object) -> Any:
        if id not in self._ranks:
            return Unknown()
        return await getattr(self._ranks[id], method)(*arguments)

    async def forget(self, id: RankId) -> None:
        if rank := self._ranks.pop(id, None):
            await rank.stop(0.0)

    async def end(self, is_over: Callable[[int], bool], grace_wall_s: float) -> None:
        """Stop and forget the ranks of those epochs."""
        over = [id for id in self._ranks if is_over(id.epoch)]
        await asyncio.gather(*(self._ranks[id].stop(grace_wall_s) for id in over))
        await asyncio.gather(*map(self.forget, over))
