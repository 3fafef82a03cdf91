"""Who is calling, and what they may see."""

import hashlib
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from myriad.errors import PermissionDenied, Unauthenticated
from myriad.resources import Role

_RANK = {Role.VIEWER: 0, Role.USER: 1, Role.ADMIN: 2}


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    tenant: str
    role: Role
    # Set for the holder of a link, who may use this one thing, and only by routes open to guests.
    guest_of: str | None = None

    def require(self, role: Role) -> None:
        if _RANK[self.role] < _RANK[role]:
            raise PermissionDenied(
                f"This needs the role {role}, and the token {self.name!r} has {self.role}.",
                "ROLE_TOO_LOW",
            )

    def may_see(self, tenant: str) -> bool:
        return self.role is Role.ADMIN or tenant == self.tenant

    def acting_for(self, tenant: str | None) -> str:
        if tenant and not self.may_see(tenant):
            raise PermissionDenied(
                f"The token {self.name!r} belongs to tenant {self.tenant}; "
                "only admins name another.",
                "OTHER_TENANT",
            )
        return tenant or self.tenant


class Gate:
    """The one place where a call is let in, on gRPC and HTTP alike."""

    def __init__(self, callers: dict[str, Caller]) -> None:
        self.callers = callers
        self._find_guest: Callable[[str], Caller | None] = lambda _: None

    def admit(self, header: str, role: Role | None, guests: bool = False) -> Caller:
        """The holder of an `authorization` header."""
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated(
                "The call has no token. Set MYRIAD_TOKEN, or send `authorization: Bearer TOKEN`.",
                "TOKEN_MISSING",
            )
        caller = self.callers.get(token_hash(token.strip())) or self._find_guest(token.strip())
        if caller is None:
            raise Unauthenticated(
                "This server does not know the token. Check MYRIAD_TOKEN and MYRIAD_HOME.",
                "TOKEN_UNKNOWN",
            )
        if role is None:
            raise PermissionDenied("This method declares no role, so nobody may call it.")
        if caller.guest_of and not guests:
            raise PermissionDenied("A link opens only its own app. Use a token.", "LINK_ONLY")
        caller.require(role)
        return caller

    def find_guests_with(self, find: Callable[[str], Caller | None]) -> None:
        self._find_guest = find

    @contextmanager
    def lend(self, name: str, tenant: str) -> Iterator[str]:
        """A user's token that is never stored, for what the server runs on a tenant's behalf."""
        token = new_token()
        self.callers[token_hash(token)] = Caller(name, tenant, Role.USER)
        try:
            yield token
        finally:
            del self.callers[token_hash(token)]


def new_token() -> str:
    return f"myriad_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    """Tokens are long and random, so a plain hash protects them as well as a slow one would."""
    return hashlib.sha256(token.encode()).hexdigest()
