"""Reading and writing tokens and the audit log."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Engine, func, or_, select

from myriad.access import AuditEntry
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import audit, suspended_links, tokens
from myriad_kernel.store.sql import replacing

# Looking for rare entries goes through this many at a time, so that other calls get their turn.
_MOST_ENTRIES_SEARCHED = 20_000


@dataclass(frozen=True)
class TokenRecord:
    number: int
    hash: str
    name: str
    tenant: str
    role: str
    created_by: str
    created_unix_s: float
    expires_unix_s: float | None = None
    revoked_unix_s: float | None = None
    is_suspended: bool = False
    # None for a token from before jobs had owners, which keeps its rights over its tenant's jobs.
    user: str | None = None

    @property
    def id(self) -> str:
        return f"token-{self.number}"

    @property
    def is_revoked(self) -> bool:
        return self.revoked_unix_s is not None


@dataclass(frozen=True)
class AuditFilter:
    tenant: str = ""
    # A token's name or id.
    caller: str = ""
    failed_only: bool = False


def read_tokens(engine: Engine) -> list[TokenRecord]:
    with transaction(engine) as connection:
        rows = connection.execute(select(tokens).order_by(tokens.c.number))
        return [TokenRecord(**row._asdict()) for row in rows]


def save_tokens(engine: Engine, records: Sequence[TokenRecord]) -> None:
    with transaction(engine) as connection:
        connection.execute(replacing(engine, tokens), list(map(asdict, records)))


def suspend_if_restored(engine: Engine, admin_hash: str, link_hashes: Collection[str]) -> bool:
    """A backup cannot know which of its tokens and links have been withdrawn since."""
    with transaction(engine) as connection:
        if not connection.exec_driver_sql("PRAGMA user_version").scalar():
            return False
        connection.execute(tokens.update().values(is_suspended=tokens.c.hash != admin_hash))
        connection.execute(suspended_links.delete())
        for hashed in link_hashes:
            connection.execute(suspended_links.insert(), {"hash": hashed})
        connection.exec_driver_sql("PRAGMA user_version = 0")
    return True


def read_suspended_links(engine: Engine) -> set[str]:
    with transaction(engine) as connection:
        return set(connection.scalars(select(suspended_links.c.hash)))


def confirm_links(engine: Engine, hashes: Collection[str]) -> None:
    with transaction(engine) as connection:
        for hashed in hashes:
            connection.execute(suspended_links.delete().filter_by(hash=hashed))


def save_audit_entries(engine: Engine, entries: Sequence[Mapping[str, Any]]) -> None:
    with transaction(engine) as connection:
        connection.execute(audit.insert(), entries)


def read_audit_entries(
    engine: Engine, wanted: AuditFilter, since_unix_s: float, before: int | None, most: int
) -> tuple[list[AuditEntry], int | None]:
    """Newest first, with the `before` from which to go on, unless there can be no more."""
    sequence = audit.c.sequence
    recent = select(sequence).where(audit.c.unix_s >= since_unix_s).order_by(audit.c.unix_s)
    query = select(audit).order_by(sequence.desc()).limit(most)
    if wanted.tenant:
        query = query.where(audit.c.tenant == wanted.tenant)
    if wanted.caller:
        query = query.where(or_(audit.c.caller == wanted.caller, audit.c.token_id == wanted.caller))
    if wanted.failed_only:
        query = query.where(audit.c.outcome != "OK")
    with transaction(engine) as connection:
        if (first := connection.scalar(recent.limit(1))) is None:
            return [], None
        before = before or connection.scalars(select(func.max(sequence))).one() + 1
        start = max(first, before - _MOST_ENTRIES_SEARCHED)
        rows = connection.execute(query.where(sequence >= start, sequence < before)).all()
    reached = rows[-1].sequence if len(rows) == most else start
    return [AuditEntry(**row._asdict()) for row in rows], reached if reached > first else None


def forget_audit_entries(engine: Engine, before_unix_s: float, most: int) -> int:
    """Delete up to `most` entries from before that time, oldest first, and say how many."""
    old = select(audit.c.sequence).where(audit.c.unix_s < before_unix_s).order_by(audit.c.unix_s)
    with transaction(engine) as connection:
        deleted = connection.execute(audit.delete().where(audit.c.sequence.in_(old.limit(most))))
        return deleted.rowcount
