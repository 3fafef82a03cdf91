"""A small process that starts others for this one, and ends them however this one ends."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from signal import SIGKILL
from typing import Self

import psutil

from myriad_kernel.drivers.node import cgroups

PROGRAM = Path(__file__).with_name("supervisor_main.py")
# A shell stays in between, because Ray kills a dying actor's children, and only those.
_UNCONFINED = ("/bin/sh", "-c", '"$@"; exit', "myriad")
# Enough for the server's API to go first.
_NICENESS = 5
_OVERDUE_WALL_S = 30.0


class SupervisorGone(Exception):
    """It was killed or, if there is a message, it could not start."""


class CannotRun(Exception):
    """With the system's reason."""


@dataclass(frozen=True)
class Child:
    number: int
    # Its exit status, or minus the signal that ended it.
    status: asyncio.Future[int]


class Supervisor:
    """Kills all its descendants once this process has closed it, dropped it or died.

    It does the same to processes that have `mark`, a `NAME=value`, in their environment, and then
    deletes `scratch`. It has a session of its own, so a signal to our whole group misses it.
    """

    def __init__(
        self,
        *,
        mark: str = "",
        scratch: Path | None = None,
        sandbox: Sequence[str] = (),
        sandbox_descriptors: Sequence[int] = (),
        cores: Sequence[int] = (),
        memory_bytes: int = 0,
    ) -> None:
        """`sandbox` is the command that confines it."""
        settings = {"mark": mark, "scratch": scratch and str(scratch), "niceness": _NICENESS}
        program = json.dumps({**settings, "cores": cores, "memory_bytes": memory_bytes})
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._errors = os.fdopen(os.memfd_create("errors"), "rb")
        python = sys.executable, "-ISXutf8", PROGRAM
        with theirs:
            self._process = subprocess.Popen(
                [*(sandbox or _UNCONFINED), *python, str(theirs.fileno()), program],
                # It bears no mark, or another supervisor might end it before its work is done.
                env={name: os.environ[name] for name in {"LD_LIBRARY_PATH"} & os.environ.keys()},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno(), *sandbox_descriptors],
                start_new_session=True,
            )
        self.pid, self.session = 0, self._process.pid
        self.ran_out_of_memory = False
        self._caps, self._cgroup = (memory_bytes, cores), cgroups.NONE
        self._numbers = count()
        self._children: dict[int, asyncio.Future[int]] = {}
        self._ready, self._complaint = asyncio.Event(), ""
        self._listening: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()
        self._errors.close()
        self._process.wait()

    async def ready(self) -> None:
        """Call it before starting anything."""
        self._listening = self._listening or asyncio.create_task(self._listen())
        await self._ready.wait()
        if self._socket.fileno() < 0:
            await self.gone()
            raise SupervisorGone(self._complaint)
        await asyncio.to_thread(self._cap)

    def start(
        self,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        streams: tuple[int, int, int],
        has_terminal: bool = False,
    ) -> Child:
        """`streams` are its stdin, stdout and stderr, which the caller may close at once."""
        child = Child(next(self._numbers), asyncio.get_running_loop().create_future())
        child.status.add_done_callback(lambda status: status.cancelled() or status.exception())
        wanted = {"command": command, "folder": str(folder), "environment": dict(environment)}
        # It may be too long for a packet, and holds secrets, which a command line would show.
        with os.fdopen(os.memfd_create("command"), "w") as description:
            json.dump({**wanted, "has_terminal": has_terminal}, description)
            description.flush()
            if self._send({"start": child.number}, description.fileno(), *streams):
                self._children[child.number] = child.status
            else:
                child.status.set_exception(SupervisorGone())
        return child

    def signal(self, child: Child, number: int) -> None:
        self._send({"signal": number, "process": child.number})

    async def stop(self, grace_wall_s: float) -> None:
        """SIGTERM for all, and later SIGKILL. Returns once they and the supervisor are gone."""
        self._send({"stop": grace_wall_s})
        try:
            await asyncio.wait_for(self.gone(), grace_wall_s + _OVERDUE_WALL_S)
        except TimeoutError:  # It has been stopped itself, or waits for a child that has.
            for pid in filter(None, (self.pid, self.session) if self._socket.fileno() >= 0 else ()):
                with suppress(ProcessLookupError):
                    os.kill(pid, SIGKILL)
            await self.gone()

    async def gone(self) -> bool:
        """Wait for its end. False if it was killed, and so may have left processes behind."""
        self._listening = self._listening or asyncio.create_task(self._listen())
        await asyncio.shield(self._listening)
        return self._process.returncode == 0

    def _cap(self) -> None:
        with suppress(psutil.Error, IndexError):
            self.pid = psutil.Process(self.session).children()[0].pid
            self._cgroup = cgroups.capped(self.pid, *self._caps)

    def _send(self, message: Mapping[str, float], *descriptors: int) -> bool:
        with suppress(OSError):
            return bool(socket.send_fds(self._socket, [json.dumps(message).encode()], descriptors))
        return False

    async def _listen(self) -> None:
        self._socket.setblocking(False)
        try:
            while (packet := await self._receive()) != b"":
                self._handle(packet)
        finally:
            self._socket.close()
            self._ready.set()
            for status in self._children.values():
                if not status.done():
                    status.set_exception(SupervisorGone())
        await asyncio.to_thread(self._process.wait)
        self._cgroup.remove()
        with self._errors as errors:
            self._complaint = os.pread(errors.fileno(), 500, 0).decode(errors="replace").strip()

    async def _receive(self) -> bytes:
        try:
            return await asyncio.get_running_loop().sock_recv(self._socket, 4096)
        except ConnectionResetError:
            # It left a message unread. That is reported once, and before its own last ones.
            return await self._receive()

    def _handle(self, packet: bytes) -> None:
        match json.loads(packet):
            case {"ready": True}:
                self._ready.set()
            case {"out_of_memory": True}:
                self.ran_out_of_memory = True
            case {"process": number, **end} if not (status := self._children.pop(number)).done():
                if "error" in end:
                    status.set_exception(CannotRun(end["error"]))
                else:
                    self.ran_out_of_memory |= self._cgroup.ran_out_of_memory()
                    status.set_result(end["status"])
