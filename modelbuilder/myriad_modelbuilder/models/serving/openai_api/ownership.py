"""What stored responses, files and batches have in common: an owner, and a share of the disk."""

import re
import secrets
import time
from collections.abc import Callable

from sqlalchemy import ColumnElement, Table, and_, false, true

from myriad.resources import Role
from myriad_kernel.access import Caller

# Raises unless the tenant's quota and the disk have room for so many more bytes.
RequireRoom = Callable[[str, int], None]

_ID = re.compile(r"[a-z]+[-_][0-9a-f]{1,64}")


def new_id(prefix: str) -> str:
    """Later ones sort later."""
    return f"{prefix}{time.time_ns():016x}{secrets.token_hex(8)}"


def is_an_id(text: str) -> bool:
    """Other text is kept from the database, which may refuse even to compare it."""
    return bool(_ID.fullmatch(text))


def named(table: Table, given_id: str) -> ColumnElement[bool]:
    return table.c.id == given_id if is_an_id(given_id) else false()


def managed_by(table: Table, caller: Caller) -> ColumnElement[bool]:
    if caller.role is Role.ADMIN:
        return true()
    if caller.has(Role.LEAD):
        return table.c.tenant.in_([caller.tenant, *caller.below])
    return and_(table.c.tenant == caller.tenant, table.c.owner == caller.user)
