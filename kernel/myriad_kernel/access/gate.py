"""The one place where a call is let in, on gRPC and HTTP alike."""

import asyncio
import hashlib
import math
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from structlog.contextvars import bound_contextvars

from myriad.errors import MyriadError, Overloaded, Unauthenticated
from myriad.resources import Role
from myriad_kernel.access.caller import Caller
from myriad_kernel.access.calls import CANCELLED, Call
from myriad_kernel.access.rate_limiter import RateLimiter

TOKEN_PREFIX = "myriad_"
_BURST_S = 5.0
_MOST_OPEN_CALLS = 500
# Of a token's limits. All who hold one link share them.
_GUESTS_SHARE = 0.1


@dataclass(eq=False)
class _Holder:
    caller: Caller
    allowance: RateLimiter | None = None
    most_open_calls: float = math.inf
    expires_unix_s: float = math.inf
    is_revoked: bool = False
    is_suspended: bool = False
    # One for each open call, which bringing it forward ends.
    cutoffs: set[asyncio.Timeout] = field(default_factory=set)

    def require_room(self) -> None:
        if len(self.cutoffs) >= self.most_open_calls:
            raise Overloaded(
                f"{self.caller.name!r} may have {self.most_open_calls:g} calls open at once.",
                "RATE_LIMITED",
            )
        if self.allowance and not self.allowance.spend():
            raise Overloaded(
                f"{self.caller.name!r} may make {self.allowance.per_s:g} calls a second.",
                "RATE_LIMITED",
            )

    def revoke(self) -> None:
        self.is_revoked = True
        for cutoff in self.cutoffs:
            if not cutoff.expired():
                cutoff.reschedule(0)

    def lapse(self) -> Unauthenticated:
        word = "revoked" if self.is_revoked else "expired"
        return Unauthenticated(
            f"The token {self.caller.name!r} is {word}. Ask an admin for another.",
            f"TOKEN_{word.upper()}",
        )


class Gate:
    """A port takes each call through `watching` and `admitting`, and then `Call.authorized`."""

    def __init__(self, most_calls_per_s: float = 0.0) -> None:
        """A rate of zero lifts every limit."""
        self._most_calls_per_s = most_calls_per_s
        # By their tokens' hashes.
        self._holders: dict[str, _Holder] = {}
        # By their links' keys.
        self._guests: dict[str, _Holder] = {}
        self._find_guest: Callable[[str], Caller | None] = lambda _: None
        self._observers: list[Callable[[Call], None]] = []
        # Once set, callers of any other tenant are turned away.
        self._tenants: Container[str] | None = None
        # By their keys' hashes.
        self.suspended_links: set[str] = set()
        # Waits out a slow commit, and raises while the database is away.
        self.writable: Callable[[], Awaitable[None]] | None = None

    @contextmanager
    def watching(self, call: Call) -> Iterator[None]:
        """Log under the call's request id, and tell the observers when it has ended."""
        with bound_contextvars(request_id=call.request_id):
            try:
                yield
            except asyncio.CancelledError:
                call.outcome = CANCELLED
                raise
            finally:
                if call.audited:
                    self._dismiss_former_guests()
                for observer in self._observers:
                    observer(call)

    @asynccontextmanager
    async def admitting(self, call: Call, authorization: str) -> AsyncIterator[None]:
        """Set `call.caller`, and end the call should its token be revoked or expire meanwhile."""
        try:
            holder = self._admit(call, authorization)
        except MyriadError:
            call.is_refused = True
            raise
        call.writable = self.writable
        left_s = holder.expires_unix_s - time.time()
        cutoff = asyncio.timeout(left_s if math.isfinite(left_s) else None)
        try:
            async with cutoff:
                holder.cutoffs.add(cutoff)
                with bound_contextvars(caller=holder.caller.name, tenant=holder.caller.tenant):
                    yield
        except TimeoutError:
            if not cutoff.expired():
                raise
            call.is_refused = True
            raise holder.lapse() from None
        finally:
            holder.cutoffs.discard(cutoff)

    def observe(self, observer: Callable[[Call], None]) -> None:
        """Have `observer` told of each call as it ends. It must be quick, and never raise."""
        self._observers.append(observer)

    def know(self, hashed: str, caller: Caller, expires_unix_s: float | None = None) -> None:
        self._holders[hashed] = holder = self._holder(caller)
        holder.expires_unix_s = expires_unix_s or math.inf

    def suspend(self, hashed: str, is_suspended: bool) -> None:
        self._holders[hashed].is_suspended = is_suspended

    def keep_to(self, tenants: Container[str]) -> None:
        """Links and lent tokens of any other tenant end here, with their open calls."""
        self._tenants = tenants
        for holder in self._holders.values():
            if holder.caller.tenant not in tenants:
                holder.revoke()
        for key, holder in list(self._guests.items()):
            if holder.caller.tenant not in tenants:
                self._guests.pop(key).revoke()

    def is_revoked(self, token: str) -> bool:
        return self._holders[token_hash(token)].is_revoked

    def grant(self, token: str, caller: Caller) -> None:
        self.know(token_hash(token), caller)

    def revoke(self, hashed: str) -> None:
        """The holder is remembered, so that its attempts can be audited by name."""
        self._holders[hashed].revoke()

    def has_left(self, tenant: str, user: str) -> bool:
        """Whether the user's tokens are all revoked. One that has only expired does not count.

        A removed tenant's tokens count everywhere, since its apps may be recovered into any other.
        """

        def counts(caller: Caller) -> bool:
            is_removed = self._tenants is not None and caller.tenant not in self._tenants
            return caller.may_see(tenant) or (is_removed and bool(user))

        theirs = [
            holder.is_revoked
            for holder in self._holders.values()
            if (caller := holder.caller).token_id and caller.user == user and counts(caller)
        ]
        return bool(theirs) and all(theirs)

    def recall_lent(self, users: Container[str]) -> None:
        """Revoke what was lent for those of the users who have left, since their code has it."""
        for holder in self._holders.values():
            caller = holder.caller
            is_lent = not (caller.token_id or caller.predates_owners)
            if is_lent and caller.user in users and self.has_left(caller.tenant, caller.user):
                holder.revoke()

    def find_guests_with(self, find: Callable[[str], Caller | None]) -> None:
        self._find_guest = find

    @contextmanager
    def lend(
        self, name: str, tenant: str, user: str = "", predates_owners: bool = False
    ) -> Iterator[str]:
        """A user's token that is never stored, for what the server runs on that user's behalf.

        It has no limits: the calls that set that work off were counted already.
        """
        token = new_token()
        caller = Caller(name, tenant, Role.USER, user=user, predates_owners=predates_owners)
        self._holders[token_hash(token)] = _Holder(caller)
        try:
            yield token
        finally:
            del self._holders[token_hash(token)]

    def _admit(self, call: Call, authorization: str) -> _Holder:
        holder = self._identify(authorization)
        call.caller = holder.caller
        if holder.is_revoked or time.time() >= holder.expires_unix_s:
            raise holder.lapse()
        if self._tenants is not None and holder.caller.tenant not in self._tenants:
            raise Unauthenticated("The token's tenant has been removed.", "TOKEN_REVOKED")
        if holder.is_suspended:
            kind = "link" if holder.caller.guest_of else "token"
            raise Unauthenticated(
                f"The server was restored from a backup, and this {kind} is suspended until an "
                "admin confirms it with `myriad token confirm`.",
                "TOKEN_SUSPENDED",
            )
        holder.require_room()
        return holder

    def _identify(self, authorization: str) -> _Holder:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated(
                "The call has no token. Set MYRIAD_TOKEN, or send `authorization: Bearer TOKEN`.",
                "TOKEN_MISSING",
            )
        if holder := self._holders.get(token_hash(token := token.strip())):
            return holder
        if guest := self._find_guest(token):
            if token_hash(token) in self.suspended_links:
                return _Holder(guest, is_suspended=True)
            if self._tenants is not None and guest.tenant not in self._tenants:
                return _Holder(guest, is_revoked=True)
            if token not in self._guests:
                self._dismiss_former_guests(idle_too=True)
                self._guests[token] = self._holder(guest)
            return self._guests[token]
        raise Unauthenticated(
            "This server does not know the token. Check MYRIAD_TOKEN and MYRIAD_HOME.",
            "TOKEN_UNKNOWN",
        )

    def _dismiss_former_guests(self, idle_too: bool = False) -> None:
        """Any change may have withdrawn a link, whose open calls must then end too."""
        for key, holder in list(self._guests.items()):
            if (idle_too or holder.cutoffs) and not self._find_guest(key):
                self._guests.pop(key).revoke()

    def _holder(self, caller: Caller) -> _Holder:
        if caller.role is Role.ADMIN or not self._most_calls_per_s:
            return _Holder(caller)
        share = _GUESTS_SHARE if caller.guest_of else 1.0
        per_s = self._most_calls_per_s * share
        return _Holder(
            caller, RateLimiter(per_s, max(per_s * _BURST_S, 1)), _MOST_OPEN_CALLS * share
        )


def new_token() -> str:
    return f"{TOKEN_PREFIX}{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    """Tokens are long and random, so a plain hash protects them as well as a slow one would."""
    return hashlib.sha256(token.encode()).hexdigest()
