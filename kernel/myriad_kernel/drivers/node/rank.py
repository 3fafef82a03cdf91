"""One rank of a command, as its node's agent runs it."""

import asyncio
import os
import socket
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from myriad_kernel.drivers.node import processes
from myriad_kernel.drivers.node.gpus import NUMBERING_VARIABLES
from myriad_kernel.drivers.node.launch import Allocation, Ending, Launch
from myriad_kernel.drivers.node.output import Output
from myriad_kernel.drivers.node.supervisor import CannotRun, Supervisor, SupervisorGone

# All that a command sees of its node's environment, which may hold tokens and keys.
_INHERITED = ("LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", *NUMBERING_VARIABLES)


class Rank:
    """Every call may be repeated, by this server or by the next."""

    def __init__(
        self, mark: str, allocation: Allocation, node_environment: Mapping[str, str]
    ) -> None:
        self.output = Output()
        self._mark, self._allocation, self._node_environment = mark, allocation, node_environment
        self._port = self._pid = 0
        self._supervisor: Supervisor | None = None
        self._has_begun = asyncio.Event()
        self._running: asyncio.Task[Ending | None] | None = None
        self._ended_wall_s: float | None = None
        self._stopping: asyncio.Task[None] | None = None

    @property
    def is_stopping(self) -> bool:
        return self._stopping is not None

    async def port(self, address: str) -> int:
        """A free one, and the same however often it is asked for."""
        if not self._port:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            with socket.create_server((address, 0), family=family) as listener:
                self._port = listener.getsockname()[1]
        return self._port

    async def start(self, launch: Launch | None) -> int | None:
        """Returns the id of its first process. With no `launch`, None if it has yet to start."""
        if launch and not (self._running or self._stopping):
            self._running = asyncio.create_task(self._run(launch))
        if self._running is None:
            return None
        await self._has_begun.wait()
        return self._pid

    async def wait(self) -> Ending | None:
        """None if its supervisor died."""
        return await asyncio.shield(self._running) if self._running else None

    async def read(self, done: int) -> tuple[bytes, int]:
        return await self.output.read(done)

    async def idle_wall_s(self) -> float:
        """How long ago it ended. A span, since nodes' clocks differ."""
        return time.monotonic() - self._ended_wall_s if self._ended_wall_s else 0.0

    async def stop(self, grace_wall_s: float) -> None:
        """Returns once all its processes are gone. Another call can only hasten that."""
        self._stopping = self._stopping or asyncio.create_task(self._clear_up())
        if self._supervisor:
            await self._supervisor.stop(grace_wall_s)
        await asyncio.shield(self._stopping)

    async def _run(self, launch: Launch) -> Ending | None:
        try:
            return await self._run_supervised(launch)
        except SupervisorGone:
            assert self._supervisor
            await asyncio.to_thread(processes.kill_orphans, self._mark, self._supervisor.session)
            return None
        except (CannotRun, OSError) as error:
            cause = getattr(error, "strerror", error)
            return Ending(error=f"Cannot run {launch.command[0][:200]!r}: {cause}.")
        finally:
            self._ended_wall_s = time.monotonic()
            self._has_begun.set()

    async def _run_supervised(self, launch: Launch) -> Ending | None:
        if self._stopping:
            return None
        allocation, sink = self._allocation, self.output.sink
        supervisor = self._supervisor = Supervisor(
            cores=allocation.cores, memory_bytes=allocation.memory_bytes, errors=sink
        )
        await supervisor.ready()
        self._pid = await asyncio.to_thread(_only_child, supervisor.session)
        with Path(os.devnull).open() as nothing:  # noqa: ASYNC230
            streams = nothing.fileno(), sink, sink
            child = supervisor.start(
                launch.command, launch.folder, self._environment(launch), streams
            )
        self._has_begun.set()
        status = await child.status
        return Ending(status, outgrown_bytes=allocation.memory_bytes * supervisor.ran_out_of_memory)

    async def _clear_up(self) -> None:
        if self._running:
            await asyncio.wait([self._running])
        if self._supervisor and not await self._supervisor.gone():
            await asyncio.to_thread(processes.kill_orphans, self._mark, None)
        os.close(self.output.sink)

    def _environment(self, launch: Launch) -> dict[str, str]:
        allocation, node = self._allocation, self._node_environment
        return {
            **{name: node[name] for name in _INHERITED if name in node},
            # Myriad's own Python comes first, and with it torchrun.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(node)]),
            "HOME": str(launch.folder),
            "PYTHONUNBUFFERED": "1",
            **_parallelism(allocation),
            **_interface(launch.address),
            **allocation.site,
            **launch.variables,
            # Last, so that the job's `env` cannot name devices that are another's.
            **allocation.device_variables(node),
            processes.MARK_VARIABLE: self._mark,
        }


def _parallelism(allocation: Allocation) -> dict[str, str]:
    variables = {"PET_NPROC_PER_NODE": str(allocation.chips)} if allocation.chips else {}
    # With several chips, one process may take all the cores, or torchrun start one for each chip.
    if allocation.grant is None or allocation.chips == 1:
        variables["OMP_NUM_THREADS"] = str(allocation.threads)
    return variables


def _interface(address: str) -> dict[str, str]:
    """Gloo would otherwise go by the host's name, which others may not be able to look up."""
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == address for each in addresses):
            return {"GLOO_SOCKET_IFNAME": name}
    return {}


def _only_child(pid: int) -> int:
    with suppress(psutil.Error, IndexError):
        return psutil.Process(pid).children()[0].pid
    return pid
