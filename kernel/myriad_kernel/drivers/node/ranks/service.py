"""A rank that is an HTTP server. Its agent alone calls it, on behalf of the server.

All replies share one backlog, so that one call from the server fetches the tokens of all streams.
"""

import asyncio
import errno
import os
import socket
import stat
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import h11
from cachetools import FIFOCache

from myriad_kernel.drivers.node.launch import Service
from myriad_kernel.drivers.node.ranks.backlog import Backlog
from myriad_kernel.drivers.node.ranks.sessions import listener_of
from myriad_kernel.drivers.node.supervision.supervisor import Supervisor

SOCKET_NAME = "engine.sock"
_CHUNK_BYTES = 2**16
_MOST_UNREAD_PARTS = 256
_MOST_NUMBERS_KEPT = 10_000
_BACKLOG_FULL_WALL_S = 0.01


class Request(NamedTuple):
    method: str
    path: str
    body: bytes = b""
    has_key: bool = True


class Head(NamedTuple):
    status: int
    content_type: str


class End(NamedTuple):
    # Why the reply is not whole.
    problem: str = ""


Part = Head | bytes | End


class ServiceCalls:
    """Every call may be repeated, so requests have numbers and replies have positions."""

    def __init__(
        self, service: Service, supervisor: Supervisor, folder: Path, port: int, is_offline: bool
    ) -> None:
        """It listens on `port` of the loopback, or on `SOCKET_NAME` in `folder`."""
        self._service, self._supervisor = service, supervisor
        self._socket_path, self._port, self._is_offline = folder / SOCKET_NAME, port, is_offline
        self._address = "127.0.0.1" if is_offline else None
        self._parts = Backlog[tuple[int, Part]]([], _MOST_UNREAD_PARTS)
        self._open: dict[int, asyncio.Task[None]] = {}
        self._seen = FIFOCache[int, None](_MOST_NUMBERS_KEPT)

    async def attach(self) -> str:
        """End an earlier server's requests. Returns the label."""
        await self.close()
        self._parts = Backlog([], _MOST_UNREAD_PARTS)
        self._seen.clear()
        return self._service.label

    async def send(self, number: int, request: Request) -> None:
        if number not in self._seen:
            self._seen[number] = None
            self._open[number] = asyncio.create_task(self._exchange(number, request))

    async def hang_up(self, number: int) -> None:
        self._seen[number] = None
        if exchange := self._open.pop(number, None):
            exchange.cancel()

    async def read(self, done: int) -> tuple[Sequence[tuple[int, Part]], int]:
        """Waits for some. Empty once there will be no more."""
        return await self._parts.read(done, _MOST_UNREAD_PARTS)

    async def is_exposed(self) -> bool:
        """Whether others on this machine can reach its port."""
        return not self._is_offline and bool(await self._listener())

    async def close(self) -> None:
        for number in list(self._open):
            await self.hang_up(number)
        self._parts.finish()

    async def _exchange(self, number: int, request: Request) -> None:
        """Each request has a connection of its own, whose end tells the server to stop."""
        end = End()
        try:
            with closing(await self._connect()) as connection:
                await self._converse(connection, number, request)
        except OSError as error:
            end = End(os.strerror(error.errno) if error.errno else type(error).__name__)
        except h11.ProtocolError:
            end = End("The reply broke off, or was not HTTP")
        self._open.pop(number, None)
        self._parts.add([(number, end)])

    async def _converse(self, connection: socket.socket, number: int, request: Request) -> None:
        loop, http = asyncio.get_running_loop(), h11.Connection(h11.CLIENT)
        headers = [("Host", "localhost"), ("Content-Length", str(len(request.body)))]
        headers += [("Content-Type", "application/json")] * bool(request.body)
        headers += [("Authorization", f"Bearer {self._service.key}")] * request.has_key
        head = http.send(h11.Request(method=request.method, target=request.path, headers=headers))
        with suppress(BrokenPipeError):  # It may have refused the request without reading it.
            await loop.sock_sendall(connection, head + request.body)
        has_ended = False
        while not has_ended:
            await self._parts.room()
            # A callback, since waking a task for each token would take longer than reading it.
            pause: asyncio.Future[bool] = loop.create_future()
            loop.add_reader(connection, self._receive, connection, http, number, pause)
            try:
                has_ended = await pause
            finally:
                loop.remove_reader(connection)

    def _receive(
        self,
        connection: socket.socket,
        http: h11.Connection,
        number: int,
        pause: "asyncio.Future[bool]",
    ) -> None:
        """`pause` gets True at the reply's end, and False when the backlog is full."""
        if pause.done():
            return
        try:
            http.receive_data(connection.recv(_CHUNK_BYTES))
            while (event := http.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Data):
                    self._parts.add([(number, bytes(event.data))])
                elif isinstance(event, h11.Response):
                    kind = dict(event.headers).get(b"content-type", b"").decode("latin-1")
                    self._parts.add([(number, Head(event.status_code, kind))])
                elif not isinstance(event, h11.InformationalResponse):
                    pause.set_result(True)
                    return
        except BlockingIOError:
            return
        except (OSError, h11.ProtocolError) as error:
            pause.set_exception(error)
            return
        if self._parts.is_full:
            pause.set_result(False)

    async def _connect(self) -> socket.socket:
        with suppress(FileNotFoundError):
            return await self._connect_by_path()
        # On a shared network, another's process may have taken the port first.
        if not (address := self._address or await self._listener()):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "")
        self._address, family = address, socket.AF_INET6 if ":" in address else socket.AF_INET
        made = await self._supervisor.new_socket() if self._is_offline else socket.socket(family)
        try:
            made.setblocking(False)
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().sock_connect(made, (address, self._port))
        except BaseException:
            made.close()
            raise
        return made

    async def _connect_by_path(self) -> socket.socket:
        """The program owns the folder, and could leave a link there to another's socket."""
        found = os.open(self._socket_path, os.O_PATH | os.O_NOFOLLOW)
        made = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        try:
            if not stat.S_ISSOCK(os.fstat(found).st_mode):
                raise OSError(errno.ENOTSOCK, "")
            # Unlike TCP, it neither waits for room among the unaccepted nor says when there is any.
            while (code := made.connect_ex(f"/proc/self/fd/{found}")) == errno.EAGAIN:  # noqa: ASYNC110
                await asyncio.sleep(_BACKLOG_FULL_WALL_S)
            if code:
                raise OSError(code, "")
        except BaseException:
            made.close()
            raise
        finally:
            os.close(found)
        return made

    async def _listener(self) -> str | None:
        return await asyncio.to_thread(listener_of, self._supervisor.pid, self._port)
