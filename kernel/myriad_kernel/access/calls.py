"""One call to the server, on either port, as the gate follows it."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

import structlog

from myriad.errors import DeadlineExceeded, MyriadError, PermissionDenied
from myriad.resources import Role
from myriad_kernel.access.caller import Caller

OK = "OK"
CANCELLED = "CANCELLED"
_ARRIVAL_WALL_S = 60.0

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class Call:
    protocol: Literal["grpc", "http"]
    # A method or a route's pattern, and so one of a fixed set.
    action: str
    peer: str
    streams: bool = False
    request_id: str = field(default_factory=lambda: f"req_{secrets.token_hex(12)}")
    started_s: float = field(default_factory=time.monotonic)

    # Learnt on the way.
    caller: Caller | None = None
    subject: str = ""
    # Whether it goes into the audit log even if it succeeds.
    audited: bool = False
    # `OK`, `CANCELLED` or an error's reason.
    outcome: str = OK
    is_refused: bool = False
    # Awaited before a call that is audited, and so changes something.
    writable: Callable[[], Awaitable[None]] | None = None

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.started_s

    def authorized(self, role: Role | None, guests: bool = False) -> Caller:
        """The caller, if the role that the handler declares lets it in."""
        assert self.caller is not None
        if role is None:
            raise PermissionDenied("This method declares no role, so nobody may call it.")
        if self.caller.guest_of and not guests:
            raise PermissionDenied("A link opens only its own app. Use a token.", "LINK_ONLY")
        self.caller.require(role)
        return self.caller

    def fail(self, error: Exception) -> MyriadError:
        """Note the failure, and give the error to answer with. A bug's details stay in the log."""
        if not isinstance(error, MyriadError):
            event = "rpc_failed" if self.protocol == "grpc" else "request_failed"
            log.error(
                event, action=self.action, caller=self.caller and self.caller.name, exc_info=error
            )
            error = MyriadError(
                f"{self.action} failed inside the server. Its log has the details, "
                f"under {self.request_id}."
            )
        self.outcome = error.reason
        self.is_refused |= isinstance(error, PermissionDenied)
        return error


@asynccontextmanager
async def arriving() -> AsyncIterator[None]:
    """Bound the wait for a request's body."""
    try:
        async with asyncio.timeout(_ARRIVAL_WALL_S):
            yield
    except TimeoutError:
        raise DeadlineExceeded(
            f"A request must arrive within {_ARRIVAL_WALL_S:g} s.", "REQUEST_TOO_SLOW"
        ) from None
