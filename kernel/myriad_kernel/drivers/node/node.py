"""One machine, as the server sees it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from myriad.errors import MyriadError
from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node.devices import Machine

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# On a Ray node, each call in progress takes a process.
_MOST_CALLS_AT_ONCE = 8
# Calls wait for processes to end, which must not hold up the threads that serve users.
_LOCAL_CALLS = ThreadPoolExecutor(32, "node")


class NodeLost(Exception):
    """A node has died, or cannot keep a process alive. Like a lost worker, it may pass."""


@dataclass(eq=False)
class Node:
    name: str
    address: str
    # For real jobs.
    capacity: Resources
    # Both None with embedded Ray, whose one node is the server's machine and shares its files.
    ray_id: str | None = None
    folder: Path | None = None
    # Set for a machine that has joined a real pool, of which it is a tray.
    machine: Machine | None = None
    _sending: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    _calls: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(_MOST_CALLS_AT_ONCE)
    )

    @property
    def placement(self) -> dict[str, Any]:
        """Ray's options for running something here or nowhere. The kernel counts cores itself."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = self.ray_id and NodeAffinitySchedulingStrategy(self.ray_id, soft=False)
        return {"num_cpus": 0, "scheduling_strategy": here}

    def sending(self, digest: str) -> asyncio.Lock:
        """Held while a file is on its way here, so that it comes only once."""
        return self._sending.setdefault(digest, asyncio.Lock())

    async def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Run a function on the machine. Ray may repeat it, if its process dies."""
        if self.ray_id is None:
            return await asyncio.get_running_loop().run_in_executor(
                _LOCAL_CALLS, function, *arguments
            )
        import ray

        try:
            async with self._calls:
                answer: T = await _task().options(**self.placement).remote(function, *arguments)
        except ray.exceptions.RayTaskError as error:
            cause = getattr(error.cause, "strerror", None) or str(error.cause).splitlines()[-1]
            raise MyriadError(f"Node {self.name} failed: {cause}.", "NODE_FAILED") from None
        except ray.exceptions.RayError:
            raise NodeLost(f"node {self.name} did not answer") from None
        return answer


@cache
def _task() -> Any:
    import ray

    return ray.remote(lambda function, *arguments: function(*arguments))
