"""Calls from the server to an agent, over TLS.

The server connects, so the login node opens no port. Both ends must hold the key that was made for
that one Slurm job, and nothing is unpickled before they have shown it. Files on a shared disk would
be too slow for `exec`, and would store secrets; a relay through `srun` would cost the login node a
process for each job, and the controller a step.
"""

import asyncio
import pickle
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from myriad.errors import MyriadError
from myriad_kernel.drivers.slurm.work_dir import read_own

# A peer that has vanished is noticed within about a minute.
_KEEPALIVE = {socket.TCP_KEEPIDLE: 30, socket.TCP_KEEPINTVL: 10, socket.TCP_KEEPCNT: 3}

Answer = Callable[[str, tuple[object, ...]], Awaitable[Any]]


def tls_context(key: Path, is_agent: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_agent else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version, context.check_hostname = ssl.TLSVersion.TLSv1_3, False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=read_own(key).decode())
    context.load_cert_chain(key)
    return context


class Connection:
    """The server's end. Many calls may wait at once."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        _keep_alive(writer)
        self.address: str = writer.get_extra_info("peername")[0]
        self._writer, self._numbers = writer, count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._listening = asyncio.create_task(self._listen(reader))

    @property
    def is_open(self) -> bool:
        return not self._listening.done()

    async def call(self, method: str, arguments: tuple[object, ...]) -> Any:
        """After a `ConnectionError` it may or may not have been carried out."""
        if not self.is_open:
            raise ConnectionResetError
        number = next(self._numbers)
        answer = self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            _send(self._writer, (number, method, arguments))
            return await answer
        finally:
            del self._calls[number]

    def close(self) -> None:
        self._writer.transport.abort()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            while message := await _receive(reader):
                number, error, value = message
                if (call := self._calls.get(number)) and not call.done():
                    failure = error and MyriadError(error, "NODE_FAILED")
                    call.set_exception(failure) if failure else call.set_result(value)
        finally:
            self.close()
            for call in (call for call in self._calls.values() if not call.done()):
                call.set_exception(ConnectionResetError())


async def serve(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, node: str, answer: Answer
) -> None:
    """The agent's end, until the server hangs up. What it has asked for goes on."""

    async def reply(number: int, method: str, arguments: tuple[object, ...]) -> None:
        try:
            _send(writer, (number, None, await answer(method, arguments)))
        except Exception as error:
            cause = getattr(error, "strerror", None) or repr(error)
            _send(writer, (number, f"Node {node} failed: {cause}.", None))

    _keep_alive(writer)
    calls: set[asyncio.Task[None]] = set()
    while message := await _receive(reader):
        calls.add(call := asyncio.create_task(reply(*message)))
        call.add_done_callback(calls.discard)
    writer.transport.abort()


def _send(writer: asyncio.StreamWriter, message: tuple[object, ...]) -> None:
    if not writer.is_closing():
        data = pickle.dumps(message)
        writer.write(len(data).to_bytes(8) + data)


async def _receive(reader: asyncio.StreamReader) -> Any:
    """None once the connection has ended."""
    with suppress(OSError, EOFError):
        size_bytes = int.from_bytes(await reader.readexactly(8))
        return pickle.loads(await reader.readexactly(size_bytes))
    return None


def _keep_alive(writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, AttributeError):  # It has closed already.
        connected = writer.get_extra_info("socket")
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEPALIVE.items():
            connected.setsockopt(socket.IPPROTO_TCP, option, value)
