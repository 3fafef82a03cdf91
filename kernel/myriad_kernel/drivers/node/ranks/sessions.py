"""A user's way into a running rank: a program beside it, or a connection to one of its ports."""

import asyncio
import ipaddress
import os
import signal
import termios
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import psutil

from myriad.errors import Conflict
from myriad_kernel.drivers.node.ranks.backlog import Backlog
from myriad_kernel.drivers.node.supervision import pipes
from myriad_kernel.drivers.node.supervision.supervisor import CannotRun, Supervisor, SupervisorGone

_CHUNK_BYTES = 2**16
_MOST_UNREAD_CHUNKS = 32
# What a program has left in the background may hold its output open.
_QUIET_WALL_S = 0.2
_HANG_UP_WALL_S = 2.0
_END_OF_INPUT = b"\x04"


@dataclass(frozen=True)
class Terminal:
    rows: int
    columns: int
    kind: str = ""
    spares_stdout: bool = False


class Chunk(NamedTuple):
    stdout: bytes = b""
    stderr: bytes = b""
    status: int | None = None


class Session:
    """Calls may be repeated, so each piece of input and of output has its position."""

    _input: asyncio.StreamWriter
    _running: asyncio.Task[None]

    def __init__(self) -> None:
        self._output = Backlog[Chunk]([], _MOST_UNREAD_CHUNKS)
        self._writes = 0

    async def read(self, done: int) -> tuple[Sequence[Chunk], int]:
        """Waits for some. Empty once there will be no more."""
        return await self._output.read(done, _MOST_UNREAD_CHUNKS)

    async def write(self, number: int, data: bytes | Terminal | None) -> None:
        """Input, a new size of its terminal, or None for the end of input."""
        if number == self._writes and not self._running.done():
            self._writes += 1
            with suppress(OSError):
                self._take(data)
                await self._input.drain()

    async def close(self) -> None:
        self._running.cancel()
        await asyncio.wait([self._running])
        self._output.finish()

    def _take(self, data: bytes | Terminal | None) -> None:
        if data is None:
            self._input.write_eof()
        elif isinstance(data, bytes) and not self._input.is_closing():
            self._input.write(data)


class Connection(Session):
    @classmethod
    async def open(cls, supervisor: Supervisor, port: int) -> Self:
        """Only to the rank's own processes, though the node's other ports are as near."""
        self = cls()
        if (address := await asyncio.to_thread(listener_of, supervisor.pid, port)) is None:
            raise Conflict(f"None of the job's processes listens on port {port}.", "NOT_LISTENING")
        try:
            reader, self._input = await asyncio.open_connection(address, port)
        except OSError as error:
            raise Conflict(f"Port {port}: {error.strerror}.", "NOT_LISTENING") from None
        self._running = asyncio.create_task(self._run(reader))
        self._running.add_done_callback(lambda _: self._input.transport.abort())
        return self

    async def _run(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while data := await reader.read(_CHUNK_BYTES):
                await self._output.put(Chunk(data))
        self._output.finish()


class Execution(Session):
    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__()
        self._supervisor, self._held = supervisor, ExitStack()
        self._terminal: int | None = None

    async def begin(
        self,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        terminal: Terminal | None,
    ) -> Self:
        environment = {**environment, **({"TERM": terminal.kind} if terminal else {})}
        with ExitStack() as given:
            ours, theirs = self._open_terminal(terminal) if terminal else _pipes()
            for descriptor in theirs:
                given.callback(os.close, descriptor)
            streams = theirs[0], theirs[1], theirs[2]
            self._child = self._supervisor.start(
                command, folder, environment, streams, bool(terminal)
            )
        self._input = await pipes.writing(ours[0])
        self._held.callback(self._input.close)
        outputs = []
        for name, descriptor in zip(("stdout", "stderr"), ours[1:], strict=False):
            reader, transport = await pipes.reading(descriptor)
            self._held.callback(transport.close)
            outputs.append((name, reader))
        self._running = asyncio.create_task(self._run(outputs))
        self._running.add_done_callback(lambda _: self._held.close())
        return self

    async def close(self) -> None:
        await super().close()
        for number in (signal.SIGHUP, signal.SIGKILL):
            if not self._child.status.done():
                self._supervisor.signal(self._child, number)
                await asyncio.wait([self._child.status], timeout=_HANG_UP_WALL_S)

    def _open_terminal(self, terminal: Terminal) -> tuple[list[int], list[int]]:
        # We keep the program's end open too, or reading ours would fail once it has gone.
        ours, self._terminal = os.openpty()
        self._held.callback(os.close, self._terminal)
        self._take(terminal)
        shown, stdin, stderr = os.dup(ours), os.dup(self._terminal), os.dup(self._terminal)
        if terminal.spares_stdout:
            piped, stdout = os.pipe()
            return [ours, piped, shown], [stdin, stdout, stderr]
        return [ours, shown], [stdin, os.dup(self._terminal), stderr]

    def _take(self, data: bytes | Terminal | None) -> None:
        if self._terminal is None:
            super()._take(data)
        elif isinstance(data, Terminal):
            termios.tcsetwinsize(self._terminal, (data.rows, data.columns))
        else:
            super()._take(_END_OF_INPUT if data is None else data)

    async def _run(self, outputs: Sequence[tuple[str, asyncio.StreamReader]]) -> None:
        await asyncio.gather(*(self._pump(name, reader) for name, reader in outputs))
        try:
            status = await asyncio.shield(self._child.status)
            last = Chunk(status=status if status >= 0 else 128 - status)
        except CannotRun as error:
            last = Chunk(stderr=f"Cannot run the program: {error}.\n".encode(), status=127)
        except SupervisorGone:
            last = Chunk(status=128 + signal.SIGKILL)
        self._output.add([last])
        self._output.finish()

    async def _pump(self, name: str, reader: asyncio.StreamReader) -> None:
        while True:
            reading = asyncio.ensure_future(reader.read(_CHUNK_BYTES))
            try:
                either: list[asyncio.Future[bytes] | asyncio.Future[int]]
                either = [reading, self._child.status]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([reading], timeout=_QUIET_WALL_S)
                if not (reading.done() and (data := reading.result())):
                    return
            finally:
                reading.cancel()
            await self._output.put(Chunk(data) if name == "stdout" else Chunk(stderr=data))


class Sessions:
    """Those of one rank, by the names that the server gives them."""

    def __init__(self, supervisor: Supervisor, folder: Path, variables: Mapping[str, str]) -> None:
        self._supervisor, self._folder, self._variables = supervisor, folder, variables
        self._open: dict[str, asyncio.Task[Session]] = {}

    async def execute(
        self, name: str, command: Sequence[str], terminal: Terminal | None
    ) -> Conflict | None:
        if name not in self._open:
            opening = Execution(self._supervisor).begin(
                command, self._folder, self._variables, terminal
            )
            self._open[name] = asyncio.create_task(opening)
        return await self._refusal(name)

    async def connect(self, name: str, port: int) -> Conflict | None:
        if name not in self._open:
            self._open[name] = asyncio.create_task(Connection.open(self._supervisor, port))
        return await self._refusal(name)

    async def read(self, name: str, done: int) -> tuple[Sequence[Chunk], int]:
        return await self._open[name].result().read(done) if name in self._open else ((), done)

    async def write(self, name: str, number: int, data: bytes | Terminal | None) -> None:
        if name in self._open:
            await self._open[name].result().write(number, data)

    async def close(self, name: str) -> None:
        if opening := self._open.pop(name, None):
            with suppress(Conflict, OSError):
                await (await opening).close()

    async def close_all(self) -> None:
        await asyncio.gather(*map(self.close, list(self._open)))

    async def _refusal(self, name: str) -> Conflict | None:
        """As an answer, since an error would reach the server as the failure of a node."""
        try:
            await asyncio.shield(self._open[name])
        except Conflict as refusal:
            return refusal
        except OSError as error:
            return Conflict(f"The job's node cannot do that: {error.strerror}.", "NODE_FAILED")
        return None


def _pipes() -> tuple[list[int], list[int]]:
    """Our ends of its stdin, stdout and stderr, and its own."""
    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = (os.pipe() for _ in range(3))
    return [to_stdin, from_stdout, from_stderr], [stdin, stdout, stderr]


def listener_of(supervisor: int, port: int) -> str | None:
    """The address at which one of the supervisor's processes listens on that port."""
    with suppress(psutil.Error):
        for process in psutil.Process(supervisor).children(recursive=True):
            with suppress(psutil.Error):
                for each in process.net_connections("tcp"):
                    if each.status == psutil.CONN_LISTEN and each.laddr.port == port:
                        address = ipaddress.ip_address(each.laddr.ip)
                        loopback = "::1" if address.version == 6 else "127.0.0.1"
                        return loopback if address.is_unspecified else str(address)
    return None
