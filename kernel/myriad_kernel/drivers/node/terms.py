"""Keeps a server that a standby has replaced from commanding anything.

Agents and actors refuse calls from before the latest term that they have seen. Ray and Slurm know
no terms, so the server makes sure of its own just before it asks them to start or end something.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class _OwnTerm:
    # Zero for a server that can have no standby.
    number: int = 0
    # Does not return once another term has begun.
    require_current: Callable[[], None] = lambda: None


# That of this process, if it is a server.
own_term = _OwnTerm()


class FormerLeader(Exception):
    pass


class Fence:
    _latest_term = 0

    def _admit(self, term: int) -> None:
        if term < self._latest_term:
            raise FormerLeader(f"Term {term} is over: a server of term {self._latest_term} leads")
        self._latest_term = term


class Fenced(Fence):
    """For an actor whose methods are coroutines."""

    async def in_term(self, term: int, method: str, *arguments: object) -> Any:
        self._admit(term)
        return await getattr(self, method)(*arguments)
