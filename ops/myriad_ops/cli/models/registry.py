"""Commands about models and data sets."""

import getpass
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import Encoding, Tenant
from myriad_ops.cli.models.evaluation import evaluate, label
from myriad_ops.cli.models.registry_view import (
    print_dataset,
    print_datasets,
    print_model,
    print_models,
)
from myriad_ops.cli.models.transfers import transfer_bars
from myriad_ops.cli.output import JsonFlag, console, print_json

model_commands = group("Register, list, evaluate, merge and pull models.")
dataset_commands = group("Register, list, label and pull data sets.")

View = Callable[[Any], None]
Reference = Annotated[
    str, typer.Argument(help="NAME for its latest version, NAME@3 or NAME@ALIAS.")
]
NewName = Annotated[str | None, typer.Option(help="By default, the last part of the source.")]
OnlyName = Annotated[str | None, typer.Argument(help="Only this name's versions.")]
Task = Annotated[str | None, typer.Option(help="chat, embedding or vision.")]
Out = Annotated[Path | None, typer.Option(help="By default, NAME-VERSION in this folder.")]


@model_commands.command("add")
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


@model_commands.command("add-remote")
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


@model_commands.command("merge")
def merge_model(
    adapter: Reference,
    name: Annotated[str, typer.Option(help="The name of the new version.")],
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Fold a LoRA adapter into its base, as a version with whole weights."""
    with myriad.Client() as client:
        version = client.models.merge(adapter, name, tenant=tenant)
    _print(version, print_model, as_json)


@model_commands.command("pull")
def pull_model(
    reference: Reference,
    out: Out = None,
    with_base: Annotated[bool, typer.Option("--with-base", help="An adapter's base too.")] = False,
    form: Annotated[
        Literal["safetensors", "gguf"] | None,
        typer.Option("--format", case_sensitive=False, help="gguf is one file, for llama.cpp."),
    ] = None,
    quantize: Annotated[str | None, typer.Option(help="For GGUF, such as q8_0 or q4_k_m.")] = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Download a version as a folder that plain transformers or peft loads, or as GGUF."""
    if quantize and form == "safetensors":
        raise InvalidInput("--quantize is for GGUF. Leave it out, or give --format gguf.")
    with myriad.Client() as client, transfer_bars() as progress:
        if form == "gguf" or quantize:
            path = client.models.pull_gguf(
                reference, out, quantize=quantize, tenant=tenant, progress=progress
            )
        else:
            path = client.models.pull(
                reference, out, with_base=with_base, tenant=tenant, progress=progress
            )
    _print_written(path, as_json)


@dataset_commands.command("add")
def add_dataset(
    file: Annotated[Path, typer.Argument(help="JSON Lines, a JSON array or CSV.")],
    name: NewName = None,
    encoding: Encoding = None,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Check and upload conversations, completions, labelled texts or preference pairs."""
    with myriad.Client() as client, transfer_bars() as progress:
        version = client.datasets.add(
            file, name, encoding=encoding, tenant=tenant, progress=progress
        )
    _print(version, print_dataset, as_json)


@dataset_commands.command("pull")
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
    _print_written(path, as_json)


def _add_version_commands(
    commands: typer.Typer, attribute: str, print_one: View, print_all: View
) -> None:
    """The commands that are the same for models and data sets, given the client's attribute."""

    def run(method: str, view: View, as_json: bool, *arguments: object, **options: object) -> None:
        with myriad.Client() as client:
            result = getattr(getattr(client, attribute), method)(*arguments, **options)
        _print(result, view, as_json)

    @commands.command("list")
    def list_all(name: OnlyName = None, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
        """List versions, oldest first."""
        run("list", print_all, as_json, name, tenant=tenant)

    @commands.command()
    def show(reference: Reference, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
        """Show a version, and where it came from."""
        run("get", print_one, as_json, reference, tenant=tenant)

    @commands.command()
    def alias(
        reference: Reference,
        alias: Annotated[str, typer.Argument(help="Such as production.")],
        remove: Annotated[bool, typer.Option("--remove", help="Take the alias away.")] = False,
        tenant: Tenant = None,
        as_json: JsonFlag = False,
    ) -> None:
        """Make NAME@ALIAS mean this version."""
        run("alias", print_one, as_json, reference, alias, remove=remove, tenant=tenant)

    @commands.command()
    def delete(
        reference: Annotated[str, typer.Argument(help="NAME@3, NAME@ALIAS, or NAME with --all.")],
        every: Annotated[bool, typer.Option("--all", help="Every version of the name.")] = False,
        tenant: Tenant = None,
        as_json: JsonFlag = False,
    ) -> None:
        """Delete a version, and the files that nothing else needs."""
        run("delete", _print_deleted, as_json, reference, all_versions=every, tenant=tenant)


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


def _print_deleted(references: Sequence[str]) -> None:
    console().print(f"Deleted {', '.join(references)}.")


def _print_written(path: Path, as_json: bool) -> None:
    _print({"path": path}, lambda _: console().print(f"Wrote {path}."), as_json)


def _print(result: Any, view: View, as_json: bool) -> None:
    (print_json if as_json else view)(result)


model_commands.command()(evaluate)
dataset_commands.command()(label)
_add_version_commands(model_commands, "models", print_model, print_models)
_add_version_commands(dataset_commands, "datasets", print_dataset, print_datasets)
