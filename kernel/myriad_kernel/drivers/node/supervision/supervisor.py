"""A small process that starts others for this one, and ends them however this one ends."""

import asyncio
import errno
import marshal
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from signal import SIGKILL, SIGUSR1
from typing import Self

import psutil

from myriad_kernel.drivers.node.supervision import cgroups

PROGRAM = Path(__file__).with_name("supervisor_main.py")
# A shell stays in between, because Ray kills a dying actor's children, and only those.
_UNCONFINED = ("/bin/sh", "-c", '"$@"; exit', "myriad")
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
        grace_wall_s: float = 0.0,
    ) -> None:
        """`sandbox` is the command that confines it. `grace_wall_s` is for `interrupt_all`."""
        settings = map(str, (mark, scratch or "", memory_bytes, grace_wall_s, *cores))
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # Each packet then comes with its sender's id, as we know it outside the sandbox.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._errors = os.fdopen(os.memfd_create("errors"), "rb")
        python = sys.executable, "-ISXutf8", PROGRAM
        with theirs:
            self._process = subprocess.Popen(
                [*(sandbox or _UNCONFINED), *python, str(theirs.fileno()), *settings],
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
        # One is always on its way once any has been asked for. None follows the last.
        self._sockets: asyncio.Queue[socket.socket | None] = asyncio.Queue()
        self._sends_sockets = False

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
        if self._caps[0] and cgroups.delegated():
            self._cgroup = await asyncio.to_thread(cgroups.capped, self.pid, *self._caps)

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
        wanted = list(command), str(folder), dict(environment), has_terminal
        # It may be too long for a packet, and holds secrets, which a command line would show.
        with os.fdopen(os.memfd_create("command"), "wb") as description:
            marshal.dump(wanted, description)
            description.flush()
            if self._send(f"start {child.number}", description.fileno(), *streams):
                self._children[child.number] = child.status
            else:
                child.status.set_exception(SupervisorGone())
        return child

    def signal(self, child: Child, number: int) -> None:
        self._send(f"signal {child.number} {number:d}")

    async def new_socket(self) -> socket.socket:
        """For TCP. It belongs to the sandbox's network, whichever process uses it."""
        self._sends_sockets = self._sends_sockets or self._send("socket")
        if (made := await self._sockets.get()) is None:
            self._sockets.put_nowait(None)
            raise ConnectionResetError(errno.ECONNRESET, "it has gone")
        self._send("socket")
        return made

    async def stop(self, grace_wall_s: float) -> None:
        """SIGTERM for all, and later SIGKILL. Returns once they and the supervisor are gone."""
        self._send(f"stop {grace_wall_s}")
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

    def _send(self, message: str, *descriptors: int) -> bool:
        with suppress(OSError):
            return bool(socket.send_fds(self._socket, [message.encode()], descriptors))
        return False

    async def _listen(self) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        self._socket.setblocking(False)
        loop.add_reader(self._socket, readable.set)
        try:
            while await readable.wait() and self._receive():
                readable.clear()
        finally:
            loop.remove_reader(self._socket)
            self._socket.close()
            self._ready.set()
            if not self._sockets.empty() and (spare := self._sockets.get_nowait()):
                spare.close()
            self._sockets.put_nowait(None)
            for status in self._children.values():
                if not status.done():
                    status.set_exception(SupervisorGone())
        await asyncio.to_thread(self._process.wait)
        self._cgroup.remove()
        with self._errors as errors:
            self._complaint = os.pread(errors.fileno(), 500, 0).decode(errors="replace").strip()

    def _receive(self) -> bool:
        """False once it has gone."""
        try:
            packet, extras, _, _ = self._socket.recvmsg(4096, 64, socket.MSG_CMSG_CLOEXEC)
        except (BlockingIOError, ConnectionResetError):
            return True  # The second says that it left a message unread. Its own may still follow.
        match packet.decode(errors="replace").split(" ", 2):
            case ["ready"]:
                self.pid = struct.unpack_from("i", extras[0][2])[0]
                self._ready.set()
            case ["socket"]:
                sent = [data for _, kind, data in extras if kind == socket.SCM_RIGHTS]
                # This process may have had no descriptor left for it.
                made = socket.socket(fileno=struct.unpack("i", sent[0])[0]) if sent else None
                self._sockets.put_nowait(made)
            case ["out-of-memory"]:
                self.ran_out_of_memory = True
            case "failed", number, reason:
                if not (status := self._children.pop(int(number))).done():
                    status.set_exception(CannotRun(reason))
            case "exited", number, code:
                self.ran_out_of_memory |= self._cgroup.ran_out_of_memory()
                if not (status := self._children.pop(int(number))).done():
                    status.set_result(int(code))
        return bool(packet)


def interrupt_all(below_pid: int) -> list[psutil.Process]:
    """Have the supervisors of programs below that process stop them, each with its own grace.

    To their owners they seem to have died, since an exit on SIGTERM must not pass for the job's
    result. Returns them at once.
    """
    below, told = [], []
    with suppress(psutil.Error):
        below = psutil.Process(below_pid).children(recursive=True)
    for process in below:
        with suppress(psutil.Error):
            match process.cmdline():
                case [_, _, program, _, "", *_] if program == str(PROGRAM):  # It has no mark.
                    process.send_signal(SIGUSR1)
                    told.append(process)
    return told
