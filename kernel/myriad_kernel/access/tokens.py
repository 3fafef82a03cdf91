"""The stored tokens. They are few, so all are held in memory too."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from sqlalchemy import Engine

from myriad.access import Token, TokenState
from myriad.errors import Conflict, InvalidInput, NotFound, suggest
from myriad.resources import Role
from myriad.specs.cluster import ClusterSpec
from myriad_kernel.access.caller import Caller
from myriad_kernel.access.gate import TOKEN_PREFIX, Gate, new_token, token_hash
from myriad_kernel.store.access import TokenRecord, read_tokens, save_tokens


class Tokens:
    """A change is stored first, and then the gate is told."""

    def __init__(self, engine: Engine, gate: Gate) -> None:
        self._engine, self._gate = engine, gate
        self.records: dict[str, TokenRecord] = {}
        self.tenants: set[str] = set()
        # By tenant. Leads' callers hold these very sets.
        self._below: dict[str, set[str]] = defaultdict(set)
        self.after_revoking: Callable[[], None] = lambda: None
        for record in read_tokens(engine):
            self._hold(record)

    def create(
        self,
        name: str,
        tenant: str,
        role: Role,
        by: str,
        expires_unix_s: float | None = None,
        user: str = "",
    ) -> tuple[str, TokenRecord]:
        """The secret, which is kept nowhere, and the record."""
        secret, now_s = new_token(), time.time()
        record = TokenRecord(
            number=len(self.records) + 1,
            hash=token_hash(secret),
            name=name,
            tenant=tenant,
            role=role,
            created_by=by,
            created_unix_s=now_s,
            expires_unix_s=expires_unix_s,
            user=user or name,
        )
        save_tokens(self._engine, [record])
        self._hold(record)
        return secret, record

    def find(self, given: str, caller: Caller) -> TokenRecord:
        """By id, by secret, or by a name that only one token has that has not ended."""
        records, hashed = self.managed_by(caller), token_hash(given)
        for record in records:
            if given == record.id or hashed == record.hash:
                return record
        named = [it for it in records if it.name == given and not state_of(it).ended]
        if len(named) > 1:
            ids = ", ".join(record.id for record in named[:20])
            raise Conflict(f"Several tokens have that name. Choose from: {ids}.", "AMBIGUOUS_NAME")
        if not named:
            shown = "that secret" if TOKEN_PREFIX in given else f"the id or name {given[:80]!r}"
            raise NotFound(
                f"No active token has {shown}. `myriad token list` shows them.", "TOKEN_NOT_FOUND"
            )
        return named[0]

    def managed_by(self, caller: Caller) -> list[TokenRecord]:
        """An admin's token is no lead's business, whatever its tenant."""
        records = self.records.values()
        return [it for it in records if caller.may_see(it.tenant) and caller.has(Role(it.role))]

    def active(self) -> list[TokenRecord]:
        return [each for each in self.records.values() if state_of(each) is TokenState.ACTIVE]

    def unended(self) -> list[TokenRecord]:
        """The suspended ones too."""
        return [each for each in self.records.values() if not state_of(each).ended]

    def confirm(self, records: Iterable[TokenRecord]) -> None:
        for record in self._save([replace(each, is_suspended=False) for each in records]):
            self._gate.suspend(record.hash, False)

    def rename_tenant(self, old: str, new: str) -> None:
        """For tokens that have ended, so that the audit log puts their attempts under `new`."""
        renamed = [replace(r, tenant=new) for r in self.records.values() if r.tenant == old]
        for record in self._save(renamed):
            self._hold(record)

    def revoke(self, records: Iterable[TokenRecord]) -> None:
        now_s = time.time()
        revoked = [replace(each, revoked_unix_s=now_s) for each in records if not each.is_revoked]
        for record in self._save(revoked):
            self._gate.revoke(record.hash)
        if revoked:
            self.after_revoking()  # First, since it may give the admin a new token.
            self._gate.recall_lent({record.user or record.name for record in revoked})

    def require_tenant(self, tenant: str) -> None:
        if tenant not in self.tenants:
            hint = suggest(tenant, self.tenants)
            raise InvalidInput(f"tenant: unknown tenant {tenant[:80]!r}. {hint}", "UNKNOWN_TENANT")

    def orphaned_by(self, spec: ClusterSpec) -> list[TokenRecord]:
        tenants = {tenant.name for tenant in spec.all_tenants}
        return [record for record in self.unended() if record.tenant not in tenants]

    def follow(self, spec: ClusterSpec) -> None:
        """Revoke removed tenants' tokens, which a new tenant of that name must not inherit."""
        self.tenants = {tenant.name for tenant in spec.all_tenants}
        for below in self._below.values():
            below.clear()
        for name, (_, *ancestors) in spec.lineages().items():
            for ancestor in ancestors:
                self._below[ancestor.name].add(name)
        self._gate.keep_to(self.tenants)
        self.revoke(self.orphaned_by(spec))

    def _save(self, changed: list[TokenRecord]) -> list[TokenRecord]:
        if changed:
            save_tokens(self._engine, changed)
        self.records |= {record.hash: record for record in changed}
        return changed

    def _hold(self, record: TokenRecord) -> None:
        self.records[record.hash] = record
        caller = Caller(
            record.name,
            record.tenant,
            Role(record.role),
            token_id=record.id,
            user=record.user or "",
            predates_owners=record.user is None,
            below=self._below[record.tenant] if record.role == Role.LEAD else (),
        )
        self._gate.know(record.hash, caller, record.expires_unix_s)
        self._gate.suspend(record.hash, record.is_suspended)
        if record.is_revoked:
            self._gate.revoke(record.hash)


def state_of(record: TokenRecord) -> TokenState:
    if record.is_revoked:
        return TokenState.REVOKED
    if record.expires_unix_s is not None and time.time() >= record.expires_unix_s:
        return TokenState.EXPIRED
    return TokenState.SUSPENDED if record.is_suspended else TokenState.ACTIVE


def token_view(record: TokenRecord) -> Token:
    fields = vars(record) | {"user": record.user or record.name}
    return Token(id=record.id, state=state_of(record), **fields)
