"""One machine, as the server sees it."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from myriad.errors import MyriadError
from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node.actors import Actor, left_behind
from myriad_kernel.drivers.node.agent import Agent
from myriad_kernel.drivers.node.hardware.devices import Machine

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# Each may carry a chunk of a file.
_MOST_CALLS_AT_ONCE = 16
# An agent has a few waiting for each command.
_MOST_REQUESTS_AT_ONCE = 100_000
_MOST_AGENTS_FOR_ONE_REQUEST = 3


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
    # In place of `folder`, for one that Slurm has granted: what it shares with the server.
    work_dir: Path | None = None
    # Its `myriad join` is being stopped, and waits for the jobs there to end.
    is_leaving: bool = False
    _sending: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    _calls: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(_MOST_CALLS_AT_ONCE)
    )
    _agent: Actor | None = None

    @property
    def outlives_server(self) -> bool:
        """Whether its work goes on when the server stops."""
        return self.ray_id is not None

    @property
    def placement(self) -> dict[str, Any]:
        """Ray's options for running something here or nowhere. The kernel counts cores itself."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        ray_id = self.ray_id or ray.get_runtime_context().get_node_id()
        here = NodeAffinitySchedulingStrategy(ray_id, soft=False)
        return {"num_cpus": 0, "scheduling_strategy": here}

    def sending(self, digest: str) -> asyncio.Lock:
        """Held while a file is on its way here, so that it comes only once."""
        return self._sending.setdefault(digest, asyncio.Lock())

    async def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Run a function on the machine. It may be repeated, if the process that ran it dies."""
        answer: T
        if self.ray_id and self.folder is None and not self._find_agent():
            # Until it has been prepared, it may have another Myriad or none, and so no agent.
            task = _task().options(**self.placement)
            answer = await self._answer(task.remote(function, *arguments))
        else:
            async with self._calls:
                answer = await self.ask("call", function, arguments)
        return answer

    async def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of its `Agent`. That too may be repeated, and then with a new agent."""
        if self.ray_id is None:
            return await getattr(self._own_agent, method)(*arguments)
        return await self._answer(self._ask_actor(method, arguments))

    @cached_property
    def _own_agent(self) -> Agent:
        return Agent(os.environ)

    @property
    def _number(self) -> int:
        return int((self.ray_id or "0")[:12], 16)

    def _find_agent(self) -> Actor | None:
        """An earlier server's answers at once, where a new process would take a second."""
        self._agent = self._agent or next(iter(left_behind("agent", self._number)), None)
        return self._agent

    async def _ask_actor(self, method: str, arguments: tuple[object, ...]) -> Any:
        import ray

        for attempt in range(_MOST_AGENTS_FOR_ONE_REQUEST):
            if not attempt:
                self._find_agent()
            agent = self._agent = self._agent or Actor.start(
                Agent, "agent", self._number, 0, self, max_concurrency=_MOST_REQUESTS_AT_ONCE
            )
            try:
                return await agent.retry(method, *arguments)
            except (ray.exceptions.RayActorError, ray.exceptions.ActorUnschedulableError):
                if self._agent is agent:
                    self._agent = None
        raise NodeLost(f"node {self.name} did not answer")

    async def _answer(self, reference: Awaitable[Any]) -> Any:
        import ray

        try:
            return await reference
        except ray.exceptions.RayTaskError as error:
            cause = getattr(error.cause, "strerror", None) or str(error.cause).splitlines()[-1]
            raise MyriadError(f"Node {self.name} failed: {cause}.", "NODE_FAILED") from None
        except ray.exceptions.RayError:
            raise NodeLost(f"node {self.name} did not answer") from None


@cache
def _task() -> Any:
    import ray

    return ray.remote(lambda function, *arguments: function(*arguments))
