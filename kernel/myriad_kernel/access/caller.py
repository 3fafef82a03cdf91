"""Who is calling, what they may see, and whose jobs they may change."""

from collections.abc import Collection
from dataclasses import dataclass, field

from myriad.errors import PermissionDenied
from myriad.resources import Role
from myriad_kernel.core.records import JobRecord

_RANK = {Role.VIEWER: 0, Role.USER: 1, Role.LEAD: 2, Role.ADMIN: 3}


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
    # A token from before jobs had owners keeps its rights over all of its tenant's.
    predates_owners: bool = False
    # Of a lead: the tenants below its own. The set follows the cluster, also during a call.
    below: Collection[str] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "user", self.user or self.name)

    def has(self, role: Role) -> bool:
        return _RANK[self.role] >= _RANK[role]

    def require(self, role: Role) -> None:
        if not self.has(role):
            raise PermissionDenied(
                f"This needs the role {role}, and the token {self.name!r} has {self.role}.",
                "ROLE_TOO_LOW",
            )

    def may_see(self, tenant: str) -> bool:
        return self.role is Role.ADMIN or tenant == self.tenant or tenant in self.below

    def acting_for(self, tenant: str | None) -> str:
        if tenant and not self.may_see(tenant):
            raise PermissionDenied(
                f"The token {self.name!r} belongs to tenant {self.tenant}; "
                "only admins name another, and leads one below theirs.",
                "OTHER_TENANT",
            )
        return tenant or self.tenant

    def listing(self, tenant: str | None) -> tuple[str, ...] | None:
        """The tenant that is named, or else all that it sees. None is every one."""
        if tenant:
            return (self.acting_for(tenant),)
        return None if self.role is Role.ADMIN else (self.tenant, *sorted(self.below))

    @property
    def manages_jobs(self) -> bool:
        """Whether it may change every job that it sees."""
        return self.has(Role.USER if self.predates_owners else Role.LEAD)

    def may_change(self, job: JobRecord) -> bool:
        is_owner = self.has(Role.USER) and job.owner == self.user
        return self.may_see(job.tenant) and (is_owner or self.manages_jobs)

    def require_owner(self, job: JobRecord, doing: str) -> None:
        """For a job that it may see."""
        if not self.may_change(job):
            raise PermissionDenied(
                f"{job.id} belongs to {job.owner}, and this token to {self.user}. Only its owner, "
                f"a lead or an admin may {doing}.",
                "NOT_OWNER",
            )

    def require_folder(self, job: JobRecord) -> None:
        """Colleagues share results, but a program may have written its keys among them."""
        if job.has_had_secrets:
            self.require_owner(job, "read its folder, which may hold their secrets")
