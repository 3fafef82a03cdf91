"""`myriad secret`."""

import getpass
import sys
from typing import Annotated

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.admin.access import local_time
from myriad_ops.cli.groups import group
from myriad_ops.cli.output import JsonFlag, print_json, print_table

secret_commands = group("Keep keys for jobs and apps. No command shows a value.")

_Name = Annotated[str, typer.Argument(help="Such as HF_TOKEN.")]
_Tenant = Annotated[str | None, typer.Option(help="For admins and leads. By default, the token's.")]
_User = Annotated[str | None, typer.Option(help="For admins and leads: this user's own.")]
_Shared = Annotated[
    bool | None,
    typer.Option("--shared/--own", help="The whole tenant's is the default for leads and admins."),
]


# Otherwise the usage error would repeat a value that was given as an argument.
@secret_commands.command(
    "set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True}
)
def set_secret(
    context: typer.Context,
    name: _Name,
    tenant: _Tenant = None,
    shared: _Shared = None,
    as_json: JsonFlag = False,
) -> None:
    """Store what stdin holds, or ask for it at a terminal."""
    from myriad.access import check_secret_name

    if context.args:
        raise InvalidInput(
            "Give only the name, and the value on stdin, so that no shell history holds it: "
            "myriad secret set NAME < FILE"
        )
    check_secret_name(name)
    value = getpass.getpass(f"Value of {name}: ") if sys.stdin.isatty() else _read_stdin()
    with myriad.Client() as client:
        secret = client.secrets.set(name, value, tenant=tenant, shared=shared)
    if as_json:
        print_json(secret)
    else:
        print(f"{secret.name} is set for {_users(secret)}.")


@secret_commands.command("list")
def list_secrets(tenant: _Tenant = None, user: _User = None, as_json: JsonFlag = False) -> None:
    """List your own secrets and your tenant's, by name."""
    with myriad.Client() as client:
        secrets = client.secrets.list(tenant=tenant, user=user)
    if as_json:
        print_json(secrets)
    else:
        rows = (
            [each.name, _users(each, user), local_time(each.updated_unix_s)] for each in secrets
        )
        print_table(["name", "for", "set"], rows)


@secret_commands.command("delete")
def delete_secret(
    name: _Name,
    tenant: _Tenant = None,
    shared: _Shared = None,
    user: _User = None,
    as_json: JsonFlag = False,
) -> None:
    """Delete a secret. Jobs that are running keep its value."""
    if user == "":  # An unset shell variable must not reach the shared one.
        raise InvalidInput("--user is empty. Give it a value, or leave it out.")
    with myriad.Client() as client:
        secret = client.secrets.delete(name, tenant=tenant, shared=shared, user=user)
    if as_json:
        print_json(secret)
    else:
        print(f"{secret.name} is deleted for {_users(secret, user)}.")


def _users(secret: "myriad.Secret", user: str | None = None) -> str:
    return secret.tenant if secret.shared else f"{user or 'you'} alone, in {secret.tenant}"


def _read_stdin() -> str:
    """Bytes that are not UTF-8 become halves of surrogate pairs, which the client refuses."""
    from myriad.access import LONGEST_SECRET_BYTES

    return sys.stdin.buffer.read(2 * LONGEST_SECRET_BYTES).decode("utf-8-sig", "surrogateescape")
