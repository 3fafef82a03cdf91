"""Ways into a running command. They block, and use threads and a connection of their own."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, BinaryIO, Self

from myriad.client.rpc import Methods, raw
from myriad.client.transport import ClientSettings, Transport
from myriad.errors import Conflict, InvalidInput, MyriadError
from myriad.resources import ExecResult, Terminal
from myriad.v1 import job_sessions_pb2 as pb

_call = Methods(pb).call

_CHUNK_BYTES = 2**18

# A `Terminal` among the pieces gives the new size of the program's terminal.
Stdin = bytes | Iterable[bytes | Terminal]


def execute(
    transport: Transport,
    job_id: str,
    command: str | Sequence[str],
    rank: int,
    stdin: Stdin,
    outputs: tuple[BinaryIO | None, BinaryIO | None],
    terminal: Terminal | None,
) -> ExecResult:
    words = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
    first = _call("Exec", raw, id=job_id, rank=rank, command=words, terminal=terminal)
    kept = bytearray(), bytearray()
    with closing(transport.exchange(first, _typed(stdin))) as replies:
        for reply in replies:
            for data, file, buffer in zip((reply.stdout, reply.stderr), outputs, kept, strict=True):
                if file is None:
                    buffer += data
                elif data:
                    file.write(data)
                    file.flush()
            if reply.HasField("status"):
                return ExecResult(status=reply.status, stdout=bytes(kept[0]), stderr=bytes(kept[1]))
    raise Conflict("The job has stopped.", "NOT_RUNNING")


def _typed(stdin: Stdin) -> Iterator[bytes]:
    for piece in [stdin] if isinstance(stdin, bytes) else stdin:
        if isinstance(piece, Terminal):
            yield _call("Exec", raw, terminal=piece).request
            continue
        for start in range(0, len(piece), _CHUNK_BYTES):
            yield pb.ExecRequest(stdin=piece[start : start + _CHUNK_BYTES]).SerializeToString()


class ForwardedPort:
    """While it is entered, each connection to `port` on 127.0.0.1 goes to the job's port."""

    port: int

    def __init__(
        self,
        settings: ClientSettings,
        job_id: str,
        port: int,
        local_port: int,
        rank: int,
        on_error: Callable[[MyriadError], None] | None,
    ) -> None:
        self._transport, self._on_error = Transport(settings), on_error or (lambda _: None)
        self._call = _call("Forward", raw, id=job_id, rank=rank, port=port)
        self.port, self._is_closed = local_port, False

    def __enter__(self) -> Self:
        try:
            self._try_it()
            self._listener = socket.create_server(("127.0.0.1", self.port))
        except BaseException as error:
            self._transport.close()
            if not isinstance(error, OSError | OverflowError):
                raise
            problem = f"Cannot listen on port {self.port} here. Choose another local port."
            raise InvalidInput(problem, "PORT_IN_USE") from None
        self.port = self._listener.getsockname()[1]
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_closed = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._accepting.join()
        self._listener.close()
        self._transport.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *exception: object) -> None:
        self.__exit__()

    def _try_it(self) -> None:
        """So that a wrong job is refused at once. Its program may well listen only later."""
        try:
            with closing(self._transport.exchange(self._call, ())) as replies:
                next(replies, None)
        except MyriadError as error:
            if error.reason != "NOT_LISTENING":
                raise
            self._on_error(error)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=[connection], daemon=True).start()

    def _carry(self, connection: socket.socket) -> None:
        def sent() -> Iterator[bytes]:
            with suppress(OSError):
                for data in iter(partial(connection.recv, _CHUNK_BYTES), b""):
                    yield pb.ForwardRequest(data=data).SerializeToString()

        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reply: Any
        with connection, suppress(OSError):
            try:
                with closing(self._transport.exchange(self._call, sent())) as replies:
                    for reply in replies:
                        connection.sendall(reply.data)
            except MyriadError as error:
                if not self._is_closed:
                    self._on_error(error)
            finally:
                connection.shutdown(socket.SHUT_RDWR)
