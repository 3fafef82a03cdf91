"""`myriad tenant`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.units import counted
from myriad_ops.cli.admin.access import local_time
from myriad_ops.cli.groups import group
from myriad_ops.cli.output import JsonFlag, print_json, print_table

if TYPE_CHECKING:
    from myriad.cluster import Holding, RemovedTenant

_Id = Annotated[str, typer.Argument(metavar="ID", help="Such as vision~1.")]


def removed(as_json: JsonFlag = False) -> None:
    """List the removed tenants, with what each has left."""
    with myriad.Client() as client:
        tenants = client.tenants.removed()
    if as_json:
        print_json(tenants)
    else:
        rows = (
            [t.id, t.removed_unix_s and local_time(t.removed_unix_s), _left(t)] for t in tenants
        )
        print_table(["id", "removed", "left"], rows)


def recover(
    removed_id: _Id,
    into: Annotated[str | None, typer.Option(help="By default, the tenant of that name.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Give what a removed tenant left to a tenant of the cluster."""
    with myriad.Client() as client:
        tenant = client.tenants.recover(removed_id, into=into)
    if as_json:
        print_json(tenant)
    else:
        print(f"Tenant {into or tenant.name} has gained {_left(tenant)}.")


def delete(
    removed_id: _Id,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Delete what a removed tenant left, for good. Its usage and audit entries stay."""
    with myriad.Client() as client:
        if sys.stdin.isatty() and not yes:
            for each in (each for each in client.tenants.removed() if each.id == removed_id):
                typer.confirm(f"Delete {_left(each)}, for good?", abort=True, err=True)
        tenant = client.tenants.delete(removed_id)
    if as_json:
        print_json(tenant)
    else:
        print(f"Deleted {_left(tenant)}.")


def _left(tenant: "RemovedTenant") -> str:
    return ", ".join(map(_described, tenant.holdings)) or "nothing"


def _described(held: "Holding") -> str:
    names = ", ".join(held.names) + ", …" * (held.count > len(held.names))
    return counted(held.count, held.kind) + (f" ({names})" if held.names else "")


tenant_commands = group(
    "List, recover or delete what removed tenants left.",
    removed=removed,
    recover=recover,
    delete=delete,
)
