"""`client.holds`."""

from collections.abc import Mapping, Sequence
from typing import Any

from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.rpc import PAGE_SIZE, Methods, one, page
from myriad.cluster import Hold
from myriad.specs.cluster import HoldSpec
from myriad.v1 import cluster_pb2
from myriad.validation import validate

_call = Methods(cluster_pb2).call


class Holds:
    """Hardware that is cordoned, drained or booked for maintenance."""

    def __init__(self, transport: Sender) -> None:
        self._transport = transport

    def create(self, hold: HoldSpec | Mapping[str, Any]) -> Hold:
        creation = _call("CreateHold", one(Hold), False, spec=validate(HoldSpec, hold))
        return self._transport.send(creation)

    def list(self) -> Sequence[Hold]:
        read = page(Hold, "holds")
        return self._transport.collect(
            lambda token: _call("ListHolds", read, page_size=PAGE_SIZE, page_token=token)
        )

    def delete(self, hold_id: str) -> None:
        self._transport.send(_call("DeleteHold", lambda _: None, False, id=hold_id))


class AsyncHolds(AsyncTwin):
    """`Holds` for asyncio."""

    _blocking = Holds
    create = awaitable(Holds.create)
    list = awaitable(Holds.list)
    delete = awaitable(Holds.delete)
