"""One rank of a command, as its node's agent runs it."""

import asyncio
import os
import shutil
import site
import socket
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import psutil

from myriad.errors import MyriadError
from myriad.reporting import REPORT_VARIABLE
from myriad.units import format_bytes
from myriad_kernel.drivers.node.files import tree
from myriad_kernel.drivers.node.files.uploads import put_uploads
from myriad_kernel.drivers.node.hardware.gpus import NUMBERING_VARIABLES
from myriad_kernel.drivers.node.launch import Allocation, Ending, Launch
from myriad_kernel.drivers.node.ranks.output import Output
from myriad_kernel.drivers.node.ranks.report_file import REPORT_FILE, Item, ReportFile
from myriad_kernel.drivers.node.ranks.service import SOCKET_NAME, ServiceCalls
from myriad_kernel.drivers.node.ranks.sessions import Sessions
from myriad_kernel.drivers.node.ranks.setups import Setups, variables_for
from myriad_kernel.drivers.node.sandbox import (
    Contents,
    Mount,
    Sandbox,
    libraries_beside_path,
    supervised,
)
from myriad_kernel.drivers.node.supervision import processes
from myriad_kernel.drivers.node.supervision.supervisor import (
    CannotRun,
    Child,
    Supervisor,
    SupervisorGone,
)

# All that a command sees of its node's environment, which may hold tokens and keys.
_INHERITED = ("LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH")
_REPORT_FOLDER = Path("/run/myriad")
_USUAL_PORT = 8000


class Surroundings:
    """What the ranks on a node share."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment, self.setups = environment, Setups()

    @cached_property
    def scratch(self) -> Path:
        """It holds each rank's /tmp, and goes when this process does."""
        folder = Path(tempfile.mkdtemp(prefix="myriad-jobs-"))
        self._supervisor = Supervisor(mark=f"{processes.OWNER_VARIABLE}={folder}", scratch=folder)
        return folder


class Rank:
    """Every call may be repeated, by this server or by the next."""

    def __init__(self, mark: str, allocation: Allocation, node: Surroundings) -> None:
        self.output, self._reports = Output(), ReportFile()
        self._mark, self._allocation, self._node = mark, allocation, node
        self._port = 0
        # That of the command itself, and not of its setup.
        self._supervisor: Supervisor | None = None
        self._sessions: Sessions | None = None
        self._calls: ServiceCalls | None = None
        self._is_sandboxed = True
        # What it needs until its last process has gone.
        self._held = AsyncExitStack()
        self._has_begun = asyncio.Event()
        self._running: asyncio.Task[Ending | None] | None = None
        self._ended_wall_s: float | None = None
        self._stopping: asyncio.Task[None] | None = None

    @property
    def is_stopping(self) -> bool:
        return self._stopping is not None

    async def port(self, address: str) -> int:
        """A free one, and the same however often it is asked for."""
        self._port = self._port or _free_port(address)
        return self._port

    async def start(self, launch: Launch | None) -> int | None:
        """Returns the id of its first process. With no `launch`, None if it has yet to start."""
        if launch and not (self._running or self._stopping):
            self._running = asyncio.create_task(self._run(launch))
            self._running.add_done_callback(self._note_end)
        if self._running is None:
            return None
        await self._has_begun.wait()
        return self._supervisor.pid if self._supervisor else 0

    async def wait(self) -> Ending | None:
        """None if its supervisor died."""
        if self._running:
            await asyncio.wait([self._running])
        return self._running.result() if self._running and not self._running.cancelled() else None

    async def read(self, done: int) -> tuple[bytes, int]:
        return await self.output.read(done)

    async def is_sandboxed(self) -> bool:
        return self._is_sandboxed

    async def sessions(self, method: str, *arguments: object) -> Any:
        """Call a method of its `Sessions`. None unless it has started."""
        return await getattr(self._sessions, method)(*arguments) if self._sessions else None

    async def service(self, method: str, *arguments: object) -> Any:
        """Call a method of its `ServiceCalls`, once it has started. None if it could not."""
        await self._has_begun.wait()
        return await getattr(self._calls, method)(*arguments) if self._calls else None

    async def reports(self, done: int) -> tuple[Sequence[Item], int]:
        return await self._reports.read(done)

    async def idle_wall_s(self) -> float:
        """How long ago it ended. A span, since nodes' clocks differ."""
        return time.monotonic() - self._ended_wall_s if self._ended_wall_s else 0.0

    async def stop(self, grace_wall_s: float) -> None:
        """Returns once all its processes are gone. Another call can only hasten that."""
        self._stopping = self._stopping or asyncio.create_task(self._clear_up())
        if self._supervisor:
            await self._supervisor.stop(grace_wall_s)
        elif self._running and not self._running.cancelling():
            self._running.cancel()
        await asyncio.shield(self._stopping)

    async def _run(self, launch: Launch) -> Ending | None:
        try:
            reports = self._report_folder(launch.sandbox)
            if launch.is_own_python:
                launch = _on_own_python(launch, self._node.environment)
            if launch.service:
                launch = await self._as_service(launch, reports.target)
            folders, environment = await self._prepare(launch, reports)
            supervisor = await self._supervised(launch.sandbox, folders, bool(launch.service))
            self._supervisor = supervisor
            if launch.service:
                place = reports.source, int(launch.variables["PORT"]), launch.sandbox.is_offline
                self._calls = ServiceCalls(launch.service, supervisor, *place)
            child = self._start(supervisor, launch.command, launch.working_folder, environment)
            self._sessions = Sessions(supervisor, launch.working_folder, environment)
            self._is_sandboxed = launch.sandbox.is_on
            self._has_begun.set()
            await self._reports.follow(supervisor.pid, child.status)
            status = await child.status
        except SupervisorGone:
            session = self._supervisor.session if self._supervisor else None
            await asyncio.to_thread(processes.kill_orphans, self._mark, session)
            return None
        except CannotRun as error:
            return Ending(error=f"Cannot run {launch.command[0][:200]!r}: {error}.")
        except OSError as error:
            return Ending(error=f"It could not be prepared: {error.strerror}.")
        except MyriadError as error:
            return Ending(error=str(error))
        outgrown_bytes = self._allocation.memory_bytes * supervisor.ran_out_of_memory
        return Ending(status, outgrown_bytes=outgrown_bytes)

    async def _as_service(self, launch: Launch, socket_folder: Path) -> Launch:
        """An argument that is just one of these variables, such as `$PORT`, gets its value."""
        assert launch.service
        folder = self._temporary_folder()
        await asyncio.to_thread(put_uploads, launch.service.uploads, folder)
        variables = {
            "MYRIAD_ENGINE_SOCKET": str(socket_folder / SOCKET_NAME),
            "MYRIAD_CORES": str(self._allocation.threads),
            "PORT": str(_USUAL_PORT if launch.sandbox.is_offline else _free_port("127.0.0.1")),
        }
        values = {f"${name}": value for name, value in variables.items()}
        command = tuple(values.get(word, word) for word in launch.command)
        variables = {**launch.variables, **variables, "MYRIAD_ENGINE_KEY": launch.service.key}
        return replace(launch, command=command, folder=folder, is_copy=True, variables=variables)

    async def _prepare(self, launch: Launch, reports: Mount) -> tuple[list[Mount], dict[str, str]]:
        """Its folders and its variables."""
        folders = [Mount(launch.folder, launch.working_folder, writable=True), reports]
        variables = {**_interface(launch.address), **self._allocation.site, **launch.variables}
        environment = self._environment(launch.working_folder, variables)
        environment[REPORT_VARIABLE] = str(reports.target / REPORT_FILE)
        if launch.setup:
            using = self._node.setups.using(launch.setup, partial(self._set_up, launch))
            folder = await self._held.enter_async_context(using)
            folders.append(Mount(folder, folder))
            environment |= variables_for(folder, environment)
        return folders, environment

    def _report_folder(self, sandbox: Sandbox) -> Mount:
        """Not the job's folder, which ranks share, and which is copied and kept."""
        folder = self._temporary_folder()
        self._reports.create(folder)
        return Mount(folder, _REPORT_FOLDER if sandbox.is_on else folder, writable=True)

    def _temporary_folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self._node.scratch))
        self._held.push_async_callback(asyncio.to_thread, _remove, folder)
        return folder

    async def _set_up(self, launch: Launch, folder: Path) -> None:
        """In a sandbox of its own, since later jobs rely on what it leaves in `folder`."""
        setup = launch.setup
        assert setup
        mounts = tuple(mount for mount in launch.sandbox.mounts if mount.target in setup.mounts)
        # pip would otherwise ask after its own newest version, and keep each download twice.
        quiet = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
        environment = self._environment(folder, {**quiet, **setup.variables})
        environment |= variables_for(folder, environment)
        sandbox = replace(launch.sandbox, mounts=mounts, is_offline=False)
        supervisor = await self._supervised(sandbox, [Mount(folder, folder, writable=True)])
        try:
            script = f"echo '[Running the setup, which this node then keeps.]'\n{setup.script}"
            status = await self._start(
                supervisor, ("/bin/sh", "-ec", script), folder, environment
            ).status
        finally:
            await supervisor.stop(0.0)
        if status:
            how = f"exited with status {status if status > 0 else 128 - status}"
            if supervisor.ran_out_of_memory:
                how = f"used more than its {format_bytes(self._allocation.memory_bytes)} of memory"
            raise MyriadError(f"Its setup {how}, so the command did not run. The log says more.")

    async def _supervised(
        self, sandbox: Sandbox, folders: Sequence[Mount], is_service: bool = False
    ) -> Supervisor:
        allocation, node = self._allocation, self._node
        if sandbox.is_on:
            folders = [Mount(self._temporary_folder(), Path("/tmp"), writable=True), *folders]
        software = libraries_beside_path(node.environment) if is_service else ()
        return await supervised(
            replace(sandbox, private=(*sandbox.private, node.scratch)),
            Contents(folders, allocation.device_files(), software),
            node.environment,
            allocation.cores,
            allocation.memory_bytes,
            allocation.grace_wall_s,
        )

    def _start(
        self,
        supervisor: Supervisor,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
    ) -> Child:
        with Path(os.devnull).open() as nothing:
            streams = nothing.fileno(), self.output.sink, self.output.sink
            return supervisor.start(command, folder, environment, streams)

    def _note_end(self, _: object) -> None:
        self._ended_wall_s = time.monotonic()
        self._reports.close()
        self._has_begun.set()

    async def _clear_up(self) -> None:
        if self._running:
            await asyncio.wait([self._running])
        if self._supervisor and not await self._supervisor.gone():
            await asyncio.to_thread(processes.kill_orphans, self._mark, None)
        self._reports.close()
        os.close(self.output.sink)
        await self.sessions("close_all")
        self._has_begun.set()
        await self.service("close")
        await self._held.aclose()

    def _environment(self, home: Path, variables: Mapping[str, str]) -> dict[str, str]:
        allocation, node = self._allocation, self._node.environment
        return {
            **{name: node[name] for name in _INHERITED if name in node},
            # Myriad's own Python comes first, and with it torchrun.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(node)]),
            "HOME": str(home),
            "PYTHONUNBUFFERED": "1",
            **_parallelism(allocation),
            **variables,
            # Last, so that the job's `env` cannot name devices that are another's.
            **{name: node[name] for name in NUMBERING_VARIABLES if name in node},
            **allocation.device_variables(node),
            processes.MARK_VARIABLE: self._mark,
            processes.OWNER_VARIABLE: str(self._node.scratch),
        }


def _on_own_python(launch: Launch, node_environment: Mapping[str, str]) -> Launch:
    """It must find the packages that the agent finds, though its HOME and its folder differ."""
    variables = {"PYTHONUSERBASE": site.getuserbase(), **launch.variables}
    if listed := node_environment.get("PYTHONPATH"):
        folders = (str(Path(entry).absolute()) for entry in listed.split(os.pathsep))
        variables["PYTHONPATH"] = os.pathsep.join(folders)
    return replace(launch, command=(sys.executable, *launch.command), variables=variables)


def _free_port(address: str) -> int:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, 0), family=family) as listener:
        return int(listener.getsockname()[1])


def _remove(folder: Path) -> None:
    """Starting a program for that is slow, and seldom needed."""
    with suppress(RecursionError):
        shutil.rmtree(folder, ignore_errors=True)
    tree.remove(folder)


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
