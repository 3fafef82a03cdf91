"""myriad.v1.AccessService."""

import asyncio
import time

from myriad.access import TokenState
from myriad.dates import format_date
from myriad.errors import Conflict, InvalidInput, PermissionDenied
from myriad.resources import Role
from myriad.v1 import access_pb2 as pb
from myriad.validation import Duration, Label, Name, Spec
from myriad.wire.messages import from_message, to_fields, to_message
from myriad_kernel.access import Caller
from myriad_kernel.access.audit import AuditLog
from myriad_kernel.access.links import SuspendedLinks
from myriad_kernel.access.tokens import Tokens, state_of, token_view
from myriad_kernel.api import paging
from myriad_kernel.api.rpc import needs
from myriad_kernel.store.access import AuditFilter, read_audit_entries

# Each is held in memory for good, and has a rate limit of its own.
_MOST_TOKENS_OF_LEAD = 10_000


class _TokenSpec(Spec):
    tenant: Name
    role: Role
    name: Label
    user: Label
    expires_in: Duration | None = None


class AccessService:
    descriptor = pb.DESCRIPTOR.services_by_name["AccessService"]

    def __init__(self, tokens: Tokens, links: SuspendedLinks, audit: AuditLog) -> None:
        self._tokens, self._links, self._audit = tokens, links, audit

    @needs(Role.VIEWER)
    async def GetCaller(self, request: pb.GetCallerRequest, caller: Caller) -> pb.Caller:
        shown = "name", "tenant", "role", "token_id", "user", "manages_jobs"
        return to_message(pb.Caller, {name: getattr(caller, name) for name in shown})

    @needs(Role.LEAD)
    async def CreateToken(
        self, request: pb.CreateTokenRequest, caller: Caller
    ) -> pb.CreateTokenResponse:
        spec = from_message(_TokenSpec, request)
        caller.require(spec.role)
        self._tokens.require_tenant(caller.acting_for(spec.tenant))
        expires_unix_s = spec.expires_in and time.time() + spec.expires_in
        if caller.role is not Role.ADMIN:
            expires_unix_s = self._within_rights(caller, expires_unix_s)
        user = spec.user.strip()
        name = spec.name.strip() or user or f"{spec.tenant}-{spec.role}"
        made = self._tokens.create(name, spec.tenant, spec.role, caller.name, expires_unix_s, user)
        return to_message(
            pb.CreateTokenResponse, {"token": made[0], "details": token_view(made[1])}
        )

    @needs(Role.LEAD, audited=False)
    async def ListTokens(
        self, request: pb.ListTokensRequest, caller: Caller
    ) -> pb.ListTokensResponse:
        caller.acting_for(request.tenant)
        filters = request.tenant, request.user, request.include_ended
        after, size = paging.requested(request, *filters)
        found = [
            record
            for record in self._tokens.managed_by(caller)
            if record.number > after
            and request.tenant in ("", record.tenant)
            and request.user in ("", record.user or record.name)
            and (request.include_ended or not state_of(record).ended)
        ]
        token = paging.token_after(found[size - 1].number, *filters) if found[size:] else ""
        page = {"tokens": map(token_view, found[:size]), "next_page_token": token}
        return to_message(pb.ListTokensResponse, page)

    @needs(Role.LEAD)
    async def RevokeToken(self, request: pb.RevokeTokenRequest, caller: Caller) -> pb.Token:
        record = self._tokens.find(request.id.strip(), caller)
        self._tokens.revoke([record])
        return to_message(pb.Token, token_view(self._tokens.records[record.hash]))

    @needs(Role.ADMIN)
    async def ConfirmTokens(
        self, request: pb.ConfirmTokensRequest, caller: Caller
    ) -> pb.Confirmation:
        if request.all == bool(request.ids):
            raise InvalidInput("Name the tokens and links to confirm, or else give --all.")
        links, records = self._links.names(), self._tokens.unended()
        if request.ids:
            given = dict.fromkeys(each.strip() for each in request.ids)
            links = [name for name in links if name in given]
            records = [self._tokens.find(each, caller) for each in given if each not in links]
        suspended = {r.hash: r for r in records if state_of(r) is TokenState.SUSPENDED}
        if not request.validate_only:
            self._tokens.confirm(suspended.values())
            self._links.confirm(set(links))
        tokens = [token_view(self._tokens.records[hashed]) for hashed in suspended]
        return to_message(pb.Confirmation, {"tokens": tokens, "links": links})

    @needs(Role.ADMIN, audited=False)
    async def ListAuditEntries(
        self, request: pb.ListAuditEntriesRequest, caller: Caller
    ) -> pb.ListAuditEntriesResponse:
        wanted = AuditFilter(request.tenant, request.caller, request.failed_only)
        before, size = paging.requested(request, wanted)
        since_unix_s = time.time() - to_fields(request).get("last", time.time())
        self._audit.sum_up()
        await asyncio.to_thread(self._audit.store)
        entries, before_next = read_audit_entries(
            self._audit.engine, wanted, since_unix_s, before, size
        )
        token = paging.token_after(before_next, wanted) if before_next else ""
        return to_message(
            pb.ListAuditEntriesResponse, {"entries": entries, "next_page_token": token}
        )

    def _within_rights(self, lead: Caller, expires_unix_s: float | None) -> float | None:
        """When a token that the lead makes expires, which is no later than its own does."""
        records = self._tokens.managed_by(lead)
        if len(records) >= _MOST_TOKENS_OF_LEAD:
            raise Conflict(
                f"These tenants have had {len(records):,} tokens. Only an admin can make more.",
                "TOO_MANY_TOKENS",
            )
        last_unix_s = next((it.expires_unix_s for it in records if it.id == lead.token_id), None)
        if last_unix_s and expires_unix_s and expires_unix_s > last_unix_s:
            raise PermissionDenied(
                f"The token {lead.name!r} expires at {format_date(last_unix_s)}, and cannot make "
                "one that lasts longer. Leave out the expiry, and the two end together.",
                "OUTLASTS_MAKER",
            )
        return expires_unix_s or last_unix_s
