"""How the tool layer acts for a tenant's user: through the SDK, and with a user's rights."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from myriad import AsyncClient
from myriad.errors import NotFound, PermissionDenied, suggest
from myriad.specs.cluster import ClusterSpec
from myriad.specs.mounts import MountSpec
from myriad_kernel.access import Gate
from myriad_kernel.drivers.node.sandbox import Sandbox
from myriad_kernel.drivers.tasks.mounts import sandbox_for


@dataclass(frozen=True)
class Rights:
    """All that a knowledge base, an app or a tool may reach."""

    tenant: str
    client: AsyncClient
    # MYRIAD_ADDRESS and MYRIAD_TOKEN, for a child process that acts for the tenant.
    environment: dict[str, str] = field(repr=False)
    # Asked at every use, since an admin may withdraw them.
    may_run_code: Callable[[], bool]
    allowed_hosts: Callable[[], tuple[str, ...]]
    # Where its code runs, with these mounts.
    sandbox: Callable[[Sequence[MountSpec]], Sandbox]
    # Whose own secrets it may use.
    user: str = ""
    # For good, once that user has left or the tenant has been removed.
    is_revoked: Callable[[], bool] = lambda: False


class Tenancy:
    def __init__(
        self,
        gate: Gate,
        address: str,
        cluster: Callable[[], ClusterSpec],
        private: Sequence[Path] = (),
    ) -> None:
        self._gate, self._address, self._cluster = gate, address, cluster
        self._private = private
        self._tokens = ExitStack()
        self._rights: dict[tuple[str, str], Rights] = {}

    def rights(self, tenant: str, user: str = "") -> Rights:
        """Without a user they are those of an app from before jobs had owners."""
        names = [each.name for each in self._cluster().all_tenants]
        if tenant not in names:
            raise NotFound(f"Unknown tenant {tenant[:63]!r}. {suggest(tenant, names)}")
        held = self._rights.get((tenant, user))
        # A token stays revoked, since tools may still hold it.
        if held is None or held.is_revoked():
            if self._gate.has_left(tenant, user):
                raise PermissionDenied(
                    f"The app acts for {user}, whose tokens are all revoked. Deploy it again as "
                    f"another user, or give {user} a new token.",
                    "USER_REVOKED",
                )
            token = self._tokens.enter_context(self._gate.lend("apps", tenant, user, not user))
            self._rights[tenant, user] = Rights(
                tenant,
                AsyncClient(self._address, token),
                {"MYRIAD_ADDRESS": self._address, "MYRIAD_TOKEN": token},
                lambda: tenant in self._cluster().allow_commands,
                lambda: self._cluster().allow_hosts,
                lambda mounts: sandbox_for(self._cluster(), tenant, mounts, self._private),
                user,
                lambda: self._gate.is_revoked(token),
            )
        return self._rights[tenant, user]
