"""A node that Slurm has granted, as the server sees it for as long as that Slurm job lasts."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node.files.disk import VERSION
from myriad_kernel.drivers.node.hardware.devices import Device, Grant, Machine
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.terms import own_term
from myriad_kernel.drivers.slurm import saved_ranks, wire
from myriad_kernel.drivers.slurm.saved_ranks import SavedRanks
from myriad_kernel.drivers.slurm.waiting import wait_at_most
from myriad_kernel.drivers.slurm.work_dir import KEY, Contact, RequestFolder

_CONNECT_WALL_S = 10.0
_RETRY_WALL_S = 0.2, 10.0


class _GrantedMachine(Machine):
    def grant(self, chips: Sequence[int]) -> Grant:
        """A lease's places only count chips. The devices are those that Slurm gave."""
        own = super().grant(range(len(chips)))
        return Grant(own.variables, self.cores, self.memory_bytes, own.devices)


class GrantedNode(Node):
    """Calls wait through a broken connection, until Slurm says that the job is over."""

    def __init__(
        self,
        name: str,
        folder: RequestFolder,
        job_id: int,
        address_of: Callable[[str], str],
        on_silence: Callable[[], None],
    ) -> None:
        super().__init__(name, address_of(name), Resources(), work_dir=folder.root)
        self._request, self._job_id = folder, job_id
        self._address_of, self._on_silence = address_of, on_silence
        self._port = 0
        self._connection: wire.Connection | None = None
        self._connecting, self._is_over = asyncio.Lock(), asyncio.Event()
        self.saved: SavedRanks | None = None
        # Why the last try to connect failed.
        self.problem = ""

    @property
    def outlives_server(self) -> bool:
        return True

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and self._connection.is_open

    def read_contact(self, pool: str) -> bool:
        """Slow. False if its agent has left none that this version can use."""
        try:
            contact = self._request.contact(self._job_id, self.name)
        except (OSError, ValueError, TypeError):
            contact = Contact("", 0, ["0"], [], [0], 0, {})
        self._port = contact.port
        self.machine = _GrantedMachine(
            pool,
            tuple(map(Device, contact.devices)),
            tuple(contact.cores),
            contact.memory_bytes,
            tuple(contact.device_variables),
            contact.environment,
        )
        return contact.version == VERSION

    def read_saved(self) -> None:
        """Slow."""
        with suppress(Exception):  # Another version's may fail to load in any way.
            self.saved = self.saved or saved_ranks.load(self._request, self._job_id, self.name)

    async def ask(self, method: str, *arguments: object) -> Any:
        while connection := await self._connected():
            with suppress(ConnectionError):
                return await connection.call("in_term", (own_term.number, method, *arguments))
            await asyncio.sleep(_RETRY_WALL_S[0])
        if self.saved is None:
            raise NodeLost(f"Slurm job {self._job_id} has ended on node {self.name}")
        return await self.saved.answer(method, arguments)

    async def leave(self) -> None:
        """Its agent exits, so that Slurm records the job as completed."""
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(_CONNECT_WALL_S):
                if self._connection:
                    await self._connection.call("in_term", (own_term.number, "leave"))

    def close(self) -> None:
        self._is_over.set()
        if self._connection:
            self._connection.close()

    async def _connected(self) -> wire.Connection | None:
        """None once its agent has gone."""
        async with self._connecting:
            rest_s, most_s = _RETRY_WALL_S
            while not self.is_connected:
                was_over = self._is_over.is_set()
                await asyncio.to_thread(self.read_saved)
                if self.saved or was_over:
                    return None
                if not await self._connect():
                    self._on_silence()
                    await wait_at_most(self._is_over.wait(), rest_s)
                    rest_s = min(2 * rest_s, most_s)
            return self._connection

    async def _connect(self) -> bool:
        address = self._address_of(self.name)
        try:
            tls = await asyncio.to_thread(wire.tls_context, self._request.path / KEY, False)
            async with asyncio.timeout(_CONNECT_WALL_S):
                streams = await asyncio.open_connection(address, self._port, ssl=tls)
        except OSError as error:
            self.problem = f"port {self._port} of {address}: {error.strerror or 'no answer'}"
            return False
        self._connection = wire.Connection(*streams)
        self.address = self._connection.address
        if self._is_over.is_set():
            self._connection.close()
        return True
