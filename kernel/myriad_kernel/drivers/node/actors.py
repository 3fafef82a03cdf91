"""Actors whose names say what they are for, so that the next server can find them."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, Self

from myriad_kernel.drivers.node.disk import VERSION
from myriad_kernel.drivers.node.node import Node

Duty = Literal["trays", "worker"]

_RETRY_WALL_S = 0.05


@dataclass(frozen=True, eq=False)
class Actor:
    # Which range of trays it hosts, or the epoch of its lease.
    number: int
    rank: int
    node: str
    # Ray frees a dead actor's name only after a while, so its successor needs another.
    nonce: str
    handle: Any

    @classmethod
    def start(
        cls, kind: type, duty: Duty, number: int, rank: int, node: Node, **options: object
    ) -> Self:
        nonce = secrets.token_hex(8)
        options |= node.placement | {
            "name": f"{VERSION}/{duty}/{number}/{rank}/{node.name}/{nonce}",
            "lifetime": "detached" if node.ray_id else None,
        }
        return cls(number, rank, node.name, nonce, _remote(kind).options(**options).remote())

    async def retry(self, method: str, *arguments: object) -> Any:
        """For calls that may be repeated. A dropped connection does not mean that it is dead."""
        import ray

        while True:
            with suppress(ray.exceptions.ActorUnavailableError):
                return await getattr(self.handle, method).remote(*arguments)
            await asyncio.sleep(_RETRY_WALL_S)

    def kill(self) -> None:
        import ray

        ray.kill(self.handle)


def left_behind(duty: Duty) -> list[Actor]:
    """By earlier servers of this home. Those of another version are killed instead."""
    import ray

    found = []
    for name, handle in _named().items():
        if not name.startswith(f"{VERSION}/"):
            ray.kill(handle)
        elif name.startswith(f"{VERSION}/{duty}/"):
            number, rank, node, nonce = name.split("/")[2:]
            found.append(Actor(int(number), int(rank), node, nonce, handle))
    return found


def kill_all() -> int:
    """Every actor of this home. Returns how many there were."""
    import ray

    handles = _named().values()
    for handle in handles:
        ray.kill(handle)
    return len(handles)


@cache
def _remote(kind: type) -> Any:
    """Ray keeps each class that it is given for as long as it runs."""
    import ray

    return ray.remote(kind)


def _named() -> dict[str, Any]:
    import ray

    handles = {}
    for name in ray.util.list_named_actors():
        with suppress(ValueError):  # It has just died.
            handles[name] = ray.get_actor(name)
    return handles
