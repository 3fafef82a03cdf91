"""`client.audit`."""

from collections.abc import Sequence

from myriad.access import AuditEntry
from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.rpc import PAGE_SIZE, Methods, page, seconds
from myriad.v1 import access_pb2

_call = Methods(access_pb2).call


class Audit:
    """What callers have changed, or been refused. For admins."""

    def __init__(self, transport: Sender) -> None:
        self._transport = transport

    def list(
        self,
        *,
        tenant: str | None = None,
        caller: str | None = None,
        last: float | str | None = None,
        failed_only: bool = False,
        limit: int = 100,
    ) -> Sequence[AuditEntry]:
        """The latest entries, newest first. `caller` is a token's name or id."""
        fields: dict[str, object] = {"tenant": tenant, "caller": caller, "failed_only": failed_only}
        fields |= {"last": seconds("last", last), "page_size": min(limit, PAGE_SIZE)}
        read, token = page(AuditEntry, "entries"), ""
        entries: list[AuditEntry] = []
        while len(entries) < limit:
            reading = _call("ListAuditEntries", read, page_token=token, **fields)
            found = self._transport.send(reading)
            entries += found.items
            if not (token := found.next_token):
                break
        return entries[:limit]


class AsyncAudit(AsyncTwin):
    """`Audit` for asyncio."""

    _blocking = Audit
    list = awaitable(Audit.list)
