"""Actors whose names say what they are for, so that the next server can find them."""

import asyncio
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Protocol, Self

from myriad_kernel.core.host import LOCAL_NODE
from myriad_kernel.drivers.node.files.disk import VERSION
from myriad_kernel.drivers.node.terms import own_term

Duty = Literal["trays", "worker", "agent"]

_RETRY_WALL_S = 0.05


class _Node(Protocol):
    name: str
    ray_id: str | None

    @property
    def placement(self) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False)
class Actor:
    # Which range of trays it hosts, the epoch of its lease, or the id of its node.
    number: int
    rank: int
    node: str
    # Ray frees a dead actor's name only after a while, so its successor needs another.
    nonce: str
    handle: Any

    @classmethod
    def start(
        cls, kind: type, duty: Duty, number: int, rank: int, node: _Node, **options: object
    ) -> Self:
        own_term.require_current()
        nonce = secrets.token_hex(8)
        options |= node.placement | {
            "name": f"{VERSION}/{duty}/{number}/{rank}/{node.name}/{nonce}",
            "lifetime": "detached" if node.ray_id else None,
        }
        return cls(number, rank, node.name, nonce, _remote(kind).options(**options).remote())

    def send(self, method: str, *arguments: object) -> Any:
        """Returns Ray's reference to the answer."""
        return self.handle.in_term.remote(own_term.number, method, *arguments)

    async def retry(self, method: str, *arguments: object) -> Any:
        """For calls that may be repeated. A dropped connection does not mean that it is dead."""
        import ray

        while True:
            with suppress(ray.exceptions.ActorUnavailableError):
                return await self.send(method, *arguments)
            await asyncio.sleep(_RETRY_WALL_S)

    def kill(self) -> None:
        import ray

        own_term.require_current()
        ray.kill(self.handle)


def left_behind(duty: Duty, number: int | None = None) -> list[Actor]:
    """By earlier servers of this home. Those of another version are killed instead."""
    if "ray" not in sys.modules:  # Any Ray that was left running has been attached to by now.
        return []
    import ray

    for handle in _named(lambda name: not name.startswith(f"{VERSION}/")).values():
        ray.kill(handle)
    prefix = f"{VERSION}/{duty}/" + ("" if number is None else f"{number}/")
    found = []
    for name, handle in _named(lambda name: name.startswith(prefix)).items():
        its_number, rank, node, nonce = name.split("/")[2:]
        found.append(Actor(int(its_number), int(rank), node, nonce, handle))
    # Those on the server's own node are dying with the server that started them.
    return [actor for actor in found if actor.node != LOCAL_NODE]


def kill_all(but: Duty | None = None) -> int:
    """Every actor of this home. Returns how many there were."""
    import ray

    handles = _named(lambda name: not name.startswith(f"{VERSION}/{but}/")).values()
    for handle in handles:
        ray.kill(handle)
    return len(handles)


@cache
def _remote(kind: type) -> Any:
    """Ray keeps each class that it is given for as long as it runs."""
    import ray

    return ray.remote(kind)


def _named(is_wanted: Callable[[str], bool]) -> dict[str, Any]:
    import ray

    handles = {}
    for name in filter(is_wanted, ray.util.list_named_actors()):
        with suppress(ValueError):  # It has just died.
            handles[name] = ray.get_actor(name)
    return handles
