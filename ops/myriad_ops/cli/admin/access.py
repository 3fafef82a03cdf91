"""Commands for tokens and the audit log."""

import os
import shlex
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.errors import InvalidInput, NotFound
from myriad.home import Home
from myriad.units import counted, name_ranges
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import duration_option
from myriad_ops.cli.output import JsonFlag, note, print_fields, print_json, print_table

if TYPE_CHECKING:
    from myriad.access import Token

token_commands = group("Manage access.")

_TenantFilter = Annotated[str | None, typer.Option(help="Only this tenant's.")]


@token_commands.command("create")
def create_token(
    tenant: Annotated[str, typer.Option()],
    role: Annotated[str, typer.Option(help="admin, lead, user or viewer.")] = "user",
    name: Annotated[
        str | None, typer.Option(help="Shown on its jobs, and in the audit log.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(help="The person who owns its jobs. By default, its name.")
    ] = None,
    expires_in: Annotated[
        str | None, typer.Option(help="Such as 90d. By default it lasts until it is revoked.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a token. It is shown once, and clients take it from MYRIAD_TOKEN."""
    lifetime_s = None if expires_in is None else duration_option("--expires-in", expires_in)
    with myriad.Client() as client:
        made = client.tokens.create(tenant, role, name=name, user=user, expires_in=lifetime_s)
    if as_json:
        print_json(made)
    else:
        print(made.token)
        note(
            f"That is {made.id}, {made.name}: {made.role} of {made.tenant}. It is shown only once."
        )


@token_commands.command("list")
def list_tokens(
    tenant: _TenantFilter = None,
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    include_ended: Annotated[
        bool, typer.Option("--all", help="Expired and revoked ones too.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the tokens, without their secrets."""
    with myriad.Client() as client:
        tokens = client.tokens.list(tenant=tenant, user=user, include_ended=include_ended)
    if as_json:
        print_json(tokens)
    else:
        _print_tokens(tokens)
        if any(token.state == "suspended" for token in tokens):
            note("A restore suspended some. Revoke those that should go, and confirm the rest.")


@token_commands.command("confirm")
def confirm_tokens(
    ids: Annotated[
        list[str] | None, typer.Argument(help="Tokens by id or name, and links as TENANT/APP.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="All that are suspended.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let tokens and apps' links work again after a restore."""
    with myriad.Client() as client:
        found = client.tokens.confirm(*ids or (), all=every, validate_only=dry_run)
    if as_json:
        print_json(found)
        return
    if found.tokens:
        _print_tokens(found.tokens)
    print_fields(("link", name) for name in found.links)
    what = f"{counted(len(found.tokens), 'token')} and {counted(len(found.links), 'link')}"
    note(f"This would confirm {what}." if dry_run else f"Confirmed {what}.")


@token_commands.command("revoke")
def revoke_token(
    token: Annotated[
        str | None, typer.Argument(help="Its id, its name or the secret itself.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="Instead, all of this user's.")] = None,
    tenant: Annotated[str | None, typer.Option(help="With --user, if it is in several.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Revoke a token, and end its open calls. Its jobs go on."""
    if bool(token) == bool(user) or (token and tenant):
        raise InvalidInput("Name one token, or give --user for all of a user's.")
    with myriad.Client() as client:
        if not token:
            # Expired ones too, or the user's apps would go on.
            tokens = client.tokens.list(tenant=tenant, user=user, include_ended=True)
            _revoke_all(client, [each for each in tokens if each.state != "revoked"], as_json)
            return
        if _is_own(client, token.strip()):
            _warn_of_own_token()
        revoked = client.tokens.revoke(token)
    if as_json:
        print_json(revoked)
    else:
        print(f"{revoked.id}, {revoked.name}, is revoked.")


def _revoke_all(client: "myriad.Client", tokens: "list[Token]", as_json: bool) -> None:
    if not tokens:
        raise NotFound("That user has no token to revoke. `myriad token list --all` shows them.")
    user, (tenant, *others) = tokens[0].user, sorted({token.tenant for token in tokens})
    if others:
        raise InvalidInput(
            f"{user} is a user in {', '.join([tenant, *others])}. Choose one with --tenant."
        )
    left = list(_left_by(client, user, tenant, {token.role for token in tokens}))
    own_id = client.whoami().token_id
    if any(token.id == own_id for token in tokens):
        _warn_of_own_token()
    own_last = sorted(tokens, key=lambda token: token.id == own_id)
    revoked = [client.tokens.revoke(token.id) for token in own_last]
    if as_json:
        print_json(revoked)
    else:
        print("\n".join(f"{each.id}, {each.name}, is revoked." for each in revoked))
    for line in left:
        note(line)


def _left_by(client: "myriad.Client", user: str, tenant: str, roles: set[str]) -> Iterator[str]:
    """What outlasts a person's tokens, and how to end it."""
    for each in _reached(client, tenant, roles):
        yield from _left_in(client, user, each)
    names = {it.name for it in client.tokens.list(tenant=tenant, user=user, include_ended=True)}
    if made := [it.id for it in client.tokens.list() if it.created_by in names and it.user != user]:
        yield f"Left: the tokens that {user} made for others, {name_ranges(made)}."


def _reached(client: "myriad.Client", tenant: str, roles: set[str]) -> list[str]:
    """The tenants in which tokens of that tenant, with those roles, could act."""
    tenants = client.cluster().tenants
    reached = [it.name for it in tenants if it.name == tenant or "admin" in roles]
    if "lead" in roles and "admin" not in roles:
        for parent in reached:  # It grows meanwhile.
            reached += [it.name for it in tenants if it.parent == parent]
    return reached


def _left_in(client: "myriad.Client", user: str, tenant: str) -> Iterator[str]:
    options = f"--tenant {tenant} --user {shlex.quote(user)}"
    if jobs := client.cancel_many(tenant=tenant, user=user, validate_only=True).jobs:
        yield f"Left: {counted(len(jobs), 'unfinished job')}. See: myriad jobs {options}"
    if secrets := client.secrets.list(tenant=tenant, user=user):
        yield f"Left: {counted(len(secrets), 'secret')}. See: myriad secret list {options}"
    if apps := client.apps.list(tenant=tenant):
        yield (
            f"Left: {counted(len(apps), 'app link')} that {user} may have copied. Replace each: "
            f"myriad app reset-link NAME --tenant {tenant}"
        )
    if own := ", ".join(app.name for app in apps if app.user == user):
        yield f"In {tenant}, these apps stop until a colleague deploys them again: {own}."


def whoami(as_json: JsonFlag = False) -> None:
    """Show the name, user, tenant and role of the token in use."""
    with myriad.Client() as client:
        caller = client.whoami()
    if as_json:
        print_json(caller)
    else:
        print_fields(caller)


def audit(
    tenant: _TenantFilter = None,
    caller: Annotated[str | None, typer.Option(help="Only this token's, by name or id.")] = None,
    last: Annotated[str | None, typer.Option(help="How far back to look, such as 7d.")] = None,
    failed_only: Annotated[
        bool, typer.Option("--failed", help="Only refused and failed calls.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, help="The most entries to show.")] = 50,
    as_json: JsonFlag = False,
) -> None:
    """Show who changed what, and who was refused, newest first."""
    last_s = None if last is None else duration_option("--last", last)
    with myriad.Client() as client:
        entries = client.audit.list(
            tenant=tenant, caller=caller, last=last_s, failed_only=failed_only, limit=limit
        )
    if as_json:
        print_json(entries)
        return
    print_table(
        ["time", "caller", "tenant", "action", "subject", "outcome", "from"],
        (
            [
                *(local_time(e.unix_s), e.caller or None, e.tenant or None, e.action, e.subject),
                e.outcome if e.calls == 1 else f"{e.outcome}, {e.calls:,} calls",
                e.peer,
            ]
            for e in entries
        ),
    )


def _is_own(client: "myriad.Client", given: str) -> bool:
    caller = client.whoami()
    if given == caller.name:
        return [each.name for each in client.tokens.list()].count(given) == 1
    return given in (caller.token_id, _token_in_use())


def _token_in_use() -> str:
    return (os.environ.get("MYRIAD_TOKEN") or _token_of_home()).strip()


def _token_of_home() -> str:
    file = Home.from_environment().token_file
    return file.read_text(errors="replace").strip() if os.access(file, os.R_OK) else ""


def _warn_of_own_token() -> None:
    """A script is only warned, since rotating the home's token this way is documented."""
    if _token_in_use() == _token_of_home():
        outcome = "The server writes a new one to its home, and other copies stop working."
    else:
        outcome = "Your later commands will be refused until you set another MYRIAD_TOKEN."
    note(f"warning: This is the token that you are using. {outcome}")
    if sys.stdin.isatty():
        typer.confirm("Revoke it?", abort=True, err=True)


def _print_tokens(tokens: Iterable["Token"]) -> None:
    headers = ["id", "name", "user", "tenant", "role", "state", "created", "by", "ends"]
    print_table(headers, map(_token_row, tokens))


def _token_row(token: "Token") -> list[object]:
    ends_unix_s = token.revoked_unix_s or token.expires_unix_s
    return [
        *(token.id, token.name, token.user, token.tenant, token.role, token.state),
        *(local_time(token.created_unix_s), token.created_by or "the server"),
        ends_unix_s and local_time(ends_unix_s),
    ]


def local_time(unix_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_s))
