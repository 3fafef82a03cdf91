"""Who is calling, and what they may see."""

from dataclasses import dataclass

from myriad.errors import PermissionDenied
from myriad.resources import Role

_RANK = {Role.VIEWER: 0, Role.USER: 1, Role.ADMIN: 2}


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    tenant: str
    role: Role
    # Set for the holder of a link, who may use this one thing, and only by routes open to guests.
    guest_of: str | None = None
    # Empty unless the token is a stored one.
    token_id: str = ""
    # The person, who owns the jobs that the token submits. By default, its name.
    user: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "user", self.user or self.name)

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
