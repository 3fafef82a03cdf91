"""Who is calling, and what they may see."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from myriad.errors import PermissionDenied, Unauthenticated
from myriad.resources import Role

_RANK = {Role.VIEWER: 0, Role.USER: 1, Role.ADMIN: 2}


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    tenant: str
    role: Role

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


def authenticate(callers: Mapping[str, Caller], header: str, role: Role | None) -> Caller:
    """The holder of an `authorization` header, on gRPC and HTTP alike."""
    scheme, _, token = header.partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated(
            "The call has no token. Set MYRIAD_TOKEN, or send `authorization: Bearer TOKEN`.",
            "TOKEN_MISSING",
        )
    if (caller := callers.get(token_hash(token.strip()))) is None:
        raise Unauthenticated(
            "This server does not know the token. Check MYRIAD_TOKEN and MYRIAD_HOME.",
            "TOKEN_UNKNOWN",
        )
    if role is None:
        raise PermissionDenied("This method declares no role, so nobody may call it.")
    caller.require(role)
    return caller


def new_token() -> str:
    return f"myriad_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    """Tokens are long and random, so a plain hash protects them as well as a slow one would."""
    return hashlib.sha256(token.encode()).hexdigest()
