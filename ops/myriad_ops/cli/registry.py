"""Commands about models and data sets."""

import getpass
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.output import JsonFlag, console, print_json
from myriad_ops.cli.registry_view import print_dataset, print_datasets, print_model, print_models
from myriad_ops.cli.transfers import transfer_bars

commands = typer.Typer()
model = typer.Typer(help="Register, list and pull models.", no_args_is_help=True)
dataset = typer.Typer(help="Register, list and pull data sets.", no_args_is_help=True)
commands.add_typer(model, name="model")
commands.add_typer(dataset, name="dataset")

Reference = Annotated[
    str, typer.Argument(help="NAME for its latest version, NAME@3 or NAME@ALIAS.")
]
Doomed = Annotated[str, typer.Argument(help="NAME@3 or NAME@ALIAS, or NAME with --all.")]
Alias = Annotated[str, typer.Argument(help="Such as production.")]
NewName = Annotated[str | None, typer.Option(help="By default, the last part of the source.")]
OnlyName = Annotated[str | None, typer.Argument(help="Only this name's versions.")]
Tenant = Annotated[str | None, typer.Option(help="For admins: act in this tenant.")]
Task = Annotated[str | None, typer.Option(help="chat, embedding or vision.")]
Out = Annotated[Path | None, typer.Option(help="By default, NAME-VERSION in this folder.")]
RemoveFlag = Annotated[bool, typer.Option("--remove", help="Take the alias away.")]
AllFlag = Annotated[bool, typer.Option("--all", help="Every version of the name.")]


@model.command("add")
def add_model(
    source: Annotated[str, typer.Argument(help="A folder, or a Hugging Face hub id.")],
    name: NewName = None,
    task: Task = None,
    base: Annotated[str | None, typer.Option(help="The model under a LoRA adapter.")] = None,
    revision: Annotated[str | None, typer.Option(help="A hub branch, tag or commit.")] = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Upload a model or a LoRA adapter. Unchanged content makes no new version."""
    with myriad.Client() as client, transfer_bars() as progress:
        version = client.models.add(
            source, name, task=task, base=base, revision=revision, tenant=tenant, progress=progress
        )
    _print(version, print_model, as_json)


@model.command("add-remote")
def add_remote(
    remote_model: Annotated[
        str, typer.Argument(metavar="MODEL", help="The provider's name for it.")
    ],
    name: Annotated[str, typer.Option(help="Its name here.")],
    provider: Annotated[str | None, typer.Option(help="A preset: qianfan, for ERNIE.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Such as https://example.com/v1.")] = None,
    key_env: Annotated[str | None, typer.Option(help="The variable that has the API key.")] = None,
    key_stdin: Annotated[bool, typer.Option("--key-stdin", help="Read the key there.")] = False,
    task: Task = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Register a model at an OpenAI-compatible provider, or replace its key. For admins."""
    where = {"provider": provider, "base_url": base_url, "api_key": _key(key_env, key_stdin)}
    with myriad.Client() as client:
        version = client.models.add_remote(
            name, remote_model, task=task or "chat", tenant=tenant, **where
        )
    _print(version, print_model, as_json)


@model.command("list")
def list_models(name: OnlyName = None, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """List versions, oldest first."""
    with myriad.Client() as client:
        _print(client.models.list(name, tenant=tenant), print_models, as_json)


@model.command("show")
def show_model(reference: Reference, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Show a version, and where it came from."""
    with myriad.Client() as client:
        _print(client.models.get(reference, tenant=tenant), print_model, as_json)


@model.command("alias")
def alias_model(
    reference: Reference,
    alias: Alias,
    remove: RemoveFlag = False,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Make NAME@ALIAS mean this version."""
    with myriad.Client() as client:
        version = client.models.alias(reference, alias, remove=remove, tenant=tenant)
    _print(version, print_model, as_json)


@model.command("pull")
def pull_model(
    reference: Reference,
    out: Out = None,
    with_base: Annotated[bool, typer.Option("--with-base", help="An adapter's base too.")] = False,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Download a version as a folder that plain transformers or peft loads."""
    with myriad.Client() as client, transfer_bars() as progress:
        path = client.models.pull(
            reference, out, with_base=with_base, tenant=tenant, progress=progress
        )
    _print({"path": path}, lambda _: console().print(f"Wrote {path}."), as_json)


@model.command("remove")
def remove_model(
    reference: Doomed, every: AllFlag = False, tenant: Tenant = None, as_json: JsonFlag = False
) -> None:
    """Delete a version, and the files that nothing else needs."""
    with myriad.Client() as client:
        _print_removed(client.models.remove(_meant(reference, every), tenant=tenant), as_json)


@dataset.command("add")
def add_dataset(
    file: Annotated[Path, typer.Argument(help="JSONL or CSV.")],
    name: NewName = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Check and upload rows of `messages`, `prompt` and `completion`, or `text` and `label`."""
    with myriad.Client() as client, transfer_bars() as progress:
        version = client.datasets.add(file, name, tenant=tenant, progress=progress)
    _print(version, print_dataset, as_json)


@dataset.command("list")
def list_datasets(name: OnlyName = None, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """List versions, oldest first."""
    with myriad.Client() as client:
        _print(client.datasets.list(name, tenant=tenant), print_datasets, as_json)


@dataset.command("show")
def show_dataset(reference: Reference, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Show a version."""
    with myriad.Client() as client:
        _print(client.datasets.get(reference, tenant=tenant), print_dataset, as_json)


@dataset.command("alias")
def alias_dataset(
    reference: Reference,
    alias: Alias,
    remove: RemoveFlag = False,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Make NAME@ALIAS mean this version."""
    with myriad.Client() as client:
        version = client.datasets.alias(reference, alias, remove=remove, tenant=tenant)
    _print(version, print_dataset, as_json)


@dataset.command("pull")
def pull_dataset(
    reference: Reference,
    out: Out = None,
    messages: Annotated[bool, typer.Option("--messages", help="As tuning sees it.")] = False,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Download the file that was uploaded."""
    with myriad.Client() as client, transfer_bars() as progress:
        path = client.datasets.pull(
            reference, out, as_messages=messages, tenant=tenant, progress=progress
        )
    _print({"path": path}, lambda _: console().print(f"Wrote {path}."), as_json)


@dataset.command("remove")
def remove_dataset(
    reference: Doomed, every: AllFlag = False, tenant: Tenant = None, as_json: JsonFlag = False
) -> None:
    """Delete a version."""
    with myriad.Client() as client:
        _print_removed(client.datasets.remove(_meant(reference, every), tenant=tenant), as_json)


def _key(variable: str | None, from_stdin: bool) -> str | None:
    """No option takes the key itself, which would show in `ps` and in the shell's history."""
    if variable and from_stdin:
        raise InvalidInput("Give either --key-env or --key-stdin, not both.")
    if from_stdin:
        key = getpass.getpass("API key: ") if sys.stdin.isatty() else sys.stdin.readline(10_000)
        if not key.strip():
            raise InvalidInput("--key-stdin: there was no key to read.")
        return key
    if variable is not None and not os.environ.get(variable):
        # The value is not repeated, in case it is the key.
        raise InvalidInput("--key-env: no such variable is set. Give its name, without a `$`.")
    return variable and os.environ[variable]


def _meant(reference: str, every: bool) -> str:
    """Everywhere else a bare name is one version, so deleting them all has to be asked for."""
    name, pinned, _ = reference.partition("@")
    if bool(pinned) == every:
        raise InvalidInput(f"Give one version, such as {name}@1, or `{name} --all` for them all.")
    return reference


def _print_removed(references: Sequence[str], as_json: bool) -> None:
    message = f"Removed {', '.join(references)}."
    _print({"removed": references}, lambda _: console().print(message), as_json)


def _print(result: Any, view: Callable[[Any], None], as_json: bool) -> None:
    (print_json if as_json else view)(result)
