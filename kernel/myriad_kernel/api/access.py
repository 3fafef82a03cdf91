"""myriad.v1.AccessService."""

import asyncio
import time

from myriad.access import TokenState
from myriad.errors import InvalidInput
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
        fields = {"name": caller.name, "tenant": caller.tenant, "role": caller.role}
        return to_message(pb.Caller, fields | {"token_id": caller.token_id, "user": caller.user})

    @needs(Role.ADMIN)
    async def CreateToken(
        self, request: pb.CreateTokenRequest, caller: Caller
    ) -> pb.CreateTokenResponse:
        spec = from_message(_TokenSpec, request)
        self._tokens.require_tenant(spec.tenant)
        user = spec.user.strip()
        name = spec.name.strip() or user or f"{spec.tenant}-{spec.role}"
        made = self._tokens.create(name, spec.tenant, spec.role, caller.name, spec.expires_in, user)
        return to_message(
            pb.CreateTokenResponse, {"token": made[0], "details": token_view(made[1])}
        )

    @needs(Role.ADMIN, audited=False)
    async def ListTokens(
        self, request: pb.ListTokensRequest, caller: Caller
    ) -> pb.ListTokensResponse:
        filters = request.tenant, request.include_ended
        after = paging.position(request.page_token, *filters)
        size = paging.page_size(request.page_size)
        found = [
            record
            for record in self._tokens.records.values()
            if record.number > after
            and request.tenant in ("", record.tenant)
            and (request.include_ended or not state_of(record).ended)
        ]
        token = paging.token_after(found[size - 1].number, *filters) if found[size:] else ""
        page = {"tokens": map(token_view, found[:size]), "next_page_token": token}
        return to_message(pb.ListTokensResponse, page)

    @needs(Role.ADMIN)
    async def RevokeToken(self, request: pb.RevokeTokenRequest, caller: Caller) -> pb.Token:
        record = self._tokens.find(request.id.strip())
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
            records = [self._tokens.find(each) for each in given if each not in links]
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
        before, size = (
            paging.position(request.page_token, wanted),
            paging.page_size(request.page_size),
        )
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
