"""The clients' small parts: tokens, secrets, the audit log, holds, tenants, nodes and hardware."""

from collections.abc import Mapping
from typing import Any

from myriad import access
from myriad.access import AuditEntry, Confirmation, NewToken, Secret, Token
from myriad.client.parts import Part, Via, one_call
from myriad.client.rpc import Call, Methods, many, one, seconds, word
from myriad.cluster import Hold, JoinedNode, JoinTicket, RemovedTenant, Reservation
from myriad.hardware import Finding, HardwareEvent, InjectedFault
from myriad.resources import Role
from myriad.specs.cluster import FaultSpec, HoldSpec, ReservationSpec
from myriad.v1 import access_pb2, cluster_pb2, hardware_pb2, nodes_pb2, reservations_pb2
from myriad.validation import validate
from myriad.wire.messages import to_fields

_methods = Methods(access_pb2, cluster_pb2, hardware_pb2, nodes_pb2, reservations_pb2)
_call, _pages = _methods.call, _methods.pages


class Tokens(Part[Via]):
    """Who may call the server. For admins, and for leads within their tenants."""

    @one_call
    def create(
        self,
        tenant: str,
        role: str,
        *,
        name: str | None = None,
        user: str | None = None,
        expires_in: float | str | None = None,
    ) -> Call[NewToken]:
        """Its secret, `.token`, cannot be had again. `expires_in` is seconds, or such as `90d`."""
        fields = {"tenant": tenant, "role": word("role", role, Role), "name": name, "user": user}
        lifetime_s = seconds("expires_in", expires_in)
        return _call("CreateToken", _new_token, False, expires_in=lifetime_s, **fields)

    @one_call
    def list(
        self, *, tenant: str | None = None, user: str | None = None, include_ended: bool = False
    ) -> Call[list[Token]]:
        """Oldest first. `include_ended` adds the expired and revoked ones."""
        return _pages(
            "ListTokens", Token, "tokens", tenant=tenant, user=user, include_ended=include_ended
        )

    @one_call
    def revoke(self, token: str) -> Call[Token]:
        """Give its id, a name that only one active token has, or the secret itself."""
        return _call("RevokeToken", one(Token), id=token)

    @one_call
    def confirm(
        self, *ids: str, all: bool = False, validate_only: bool = False
    ) -> Call[Confirmation]:
        """Let tokens, and links as `TENANT/APP`, work again that a restore has suspended."""
        fields = {"ids": ids, "all": all, "validate_only": validate_only}
        return _call("ConfirmTokens", one(Confirmation), **fields)


def _new_token(reply: access_pb2.CreateTokenResponse) -> NewToken:
    return validate(NewToken, to_fields(reply.details) | {"token": reply.token})


class Secrets(Part[Via]):
    """Keys for jobs and apps. No call gives a value back.

    A user's are their own. Those of a lead or an admin are `shared` by the tenant, by default.
    """

    @one_call
    def set(
        self, name: str, value: str, *, tenant: str | None = None, shared: bool | None = None
    ) -> Call[Secret]:
        """Store or replace it. A value of one line is used without its line end."""
        access.check_secret(name, value)
        return _call("SetSecret", one(Secret), name=name, value=value, tenant=tenant, shared=shared)

    @one_call
    def list(self, *, tenant: str | None = None, user: str | None = None) -> Call[list[Secret]]:
        """A tenant's shared ones and the caller's own, or for a lead those of `user`."""
        return _call("ListSecrets", many(Secret, "secrets"), tenant=tenant, user=user)

    @one_call
    def delete(
        self,
        name: str,
        *,
        tenant: str | None = None,
        shared: bool | None = None,
        user: str | None = None,
    ) -> Call[Secret]:
        """Jobs that are running keep the value."""
        access.check_secret_name(name)
        fields = {"name": name, "tenant": tenant, "shared": shared, "user": user}
        return _call("DeleteSecret", one(Secret), False, **fields)


class Audit(Part[Via]):
    """What callers have changed, or been refused. For admins."""

    @one_call
    def list(
        self,
        *,
        tenant: str | None = None,
        caller: str | None = None,
        last: float | str | None = None,
        failed_only: bool = False,
        limit: int = 100,
    ) -> Call[list[AuditEntry]]:
        """The latest entries, newest first. `caller` is a token's name or id."""
        fields = {"tenant": tenant, "caller": caller, "failed_only": failed_only}
        last_s = seconds("last", last)
        return _pages("ListAuditEntries", AuditEntry, "entries", limit, last=last_s, **fields)


class Holds(Part[Via]):
    """Hardware that is cordoned, drained or booked for maintenance."""

    @one_call
    def create(self, hold: HoldSpec | Mapping[str, Any]) -> Call[Hold]:
        return _call("CreateHold", one(Hold), False, spec=validate(HoldSpec, hold))

    @one_call
    def list(self) -> Call[list[Hold]]:
        return _pages("ListHolds", Hold, "holds")

    @one_call
    def delete(self, hold_id: str) -> Call[None]:
        return _call("DeleteHold", lambda _: None, False, id=hold_id)


class Reservations(Part[Via]):
    """Chips that are kept for a tenant over a period. Admins make and delete them."""

    @one_call
    def create(self, reservation: ReservationSpec | Mapping[str, Any]) -> Call[Reservation]:
        """The server chooses the chips, or says why too few can be promised."""
        spec = validate(ReservationSpec, reservation)
        return _call("CreateReservation", one(Reservation), False, spec=spec)

    @one_call
    def list(self) -> Call[list[Reservation]]:
        """Those that have not ended, oldest first."""
        return _pages("ListReservations", Reservation, "reservations")

    @one_call
    def delete(self, reservation_id: str) -> Call[Reservation]:
        """Jobs on its chips go on."""
        return _call("DeleteReservation", one(Reservation), False, id=reservation_id)


class Tenants(Part[Via]):
    """What removed tenants have left, each under an id such as `vision~1`. For admins."""

    @one_call
    def removed(self) -> Call[list[RemovedTenant]]:
        """Oldest first."""
        return _call("ListRemovedTenants", many(RemovedTenant, "tenants"))

    @one_call
    def recover(self, removed_id: str, *, into: str | None = None) -> Call[RemovedTenant]:
        """Give it all to a tenant of the cluster, by default the one of its former name."""
        return _call("RecoverTenant", one(RemovedTenant), False, id=removed_id, into=into)

    @one_call
    def delete(self, removed_id: str) -> Call[RemovedTenant]:
        """Delete it for good. Its usage and audit entries stay."""
        return _call("DeleteRemovedTenant", one(RemovedTenant), False, id=removed_id)


class Nodes(Part[Via]):
    """The steps of `myriad join`. The machine starts its Ray after the first. For admins."""

    @one_call
    def join(
        self, pool: str, name: str, *, versions: str, identity: str, network_id: str
    ) -> Call[JoinTicket]:
        fields = {"versions": versions, "identity": identity, "network_id": network_id}
        return _call("JoinNode", one(JoinTicket), pool=pool, name=name, **fields)

    @one_call
    def confirm(self, ray_id: str) -> Call[JoinedNode]:
        """Returns once the server has reached the machine."""
        return _call("ConfirmNode", one(JoinedNode), ray_id=ray_id)

    @one_call
    def leave(self, ray_id: str) -> Call[list[str]]:
        """Preempt the machine's jobs. Returns the ids of those still stopping after 10 s."""
        return _call("LeaveNode", lambda reply: list(reply.job_ids), ray_id=ray_id)


class Hardware(Part[Via]):
    """The simulated racks: their sensors, their logs and their faults."""

    @one_call
    def inspect(self, target: str) -> Call[dict[str, Any]]:
        """A tray's or a cabinet's sensors and assets, named as in Redfish."""
        return _call("InspectHardware", lambda reply: to_fields(reply)["report"], target=target)

    @one_call
    def events(
        self, target: str | None = None, *, since_s: float = 0.0
    ) -> Call[list[HardwareEvent]]:
        return _pages("ListHardwareEvents", HardwareEvent, "events", target=target, since_s=since_s)

    @one_call
    def diagnose(self, subject: str) -> Call[list[Finding]]:
        """The likely faults behind a job or some hardware, likeliest first."""
        return _call("Diagnose", many(Finding, "findings"), subject=subject)

    @one_call
    def inject_fault(self, fault: FaultSpec | Mapping[str, Any]) -> Call[InjectedFault]:
        return _call("InjectFault", one(InjectedFault), False, spec=validate(FaultSpec, fault))

    @one_call
    def repair(self, target: str) -> Call[list[InjectedFault]]:
        """Returns the faults that it repaired."""
        return _call("Repair", many(InjectedFault, "repaired"), False, target=target)

    @one_call
    def remove_node(self, name: str) -> Call[None]:
        """Take a machine that has left for good out of its pool."""
        return _call("RemoveNode", lambda _: None, False, name=name)
