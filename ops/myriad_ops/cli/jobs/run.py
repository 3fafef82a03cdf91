"""`myriad run`: a command with no job file, followed as if it ran here."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

import myriad
from myriad.errors import InvalidInput
from myriad_ops.cli.output import JsonFlag


def _repeated(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"{help} May be repeated.")


Words = list[str] | None
# Options after the program's name are the program's, also without `--`.
run_settings = {"allow_interspersed_args": False}


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND…")],
    chips: Annotated[
        str | None, typer.Option(metavar="N", help="Devices, or cores. 1 by default.")
    ] = None,
    pool: Annotated[str | None, typer.Option(help="By default, the best.")] = None,
    files: Annotated[
        Words,
        _repeated("--files", "--file", "-f", metavar="PATH", help="A file or folder to send."),
    ] = None,
    env: Annotated[
        Words, _repeated("--env", "-e", metavar="NAME[=VALUE]", help="By default, its value here.")
    ] = None,
    secret: Annotated[Words, _repeated(metavar="NAME", help="A secret, as a variable.")] = None,
    after: Annotated[Words, _repeated(metavar="ID", help="A job that must succeed first.")] = None,
    name: Annotated[str | None, typer.Option(help="By default, the program's.")] = None,
    time_limit: Annotated[str | None, typer.Option(help="Such as 2h.")] = None,
    cpus: Annotated[float | None, typer.Option()] = None,
    memory: Annotated[str | None, typer.Option(help="Such as 4GB.")] = None,
    gpus: Annotated[float | None, typer.Option()] = None,
    priority: Annotated[int | None, typer.Option()] = None,
    retries: Annotated[int | None, typer.Option()] = None,
    resume_from: Annotated[str | None, typer.Option(metavar="ID")] = None,
    tenant: Annotated[str | None, typer.Option()] = None,
    set_: Annotated[
        Words, _repeated("--set", metavar="FIELD=VALUE", help="Any other field, as in a job file.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Pull the job's folder there at the end.")
    ] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Submit it, and return.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it; store nothing.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a command on the cluster, print its output, and exit with its status."""
    import asyncio

    from myriad.specs.loading import load_job
    from myriad.specs.real_jobs import is_sweep
    from myriad_ops.cli.jobs.attached import run_attached
    from myriad_ops.cli.jobs.jobs import submit_and_show
    from myriad_ops.cli.jobs.unsent import warn_of_unsent_script

    # As with ssh, one word that holds spaces is a line for the shell.
    is_line = len(command) == 1 and any(each.isspace() for each in command[0].strip())
    options = {
        "kind": "command",
        "command": command[0] if is_line else command,
        "chips": chips,
        "pool": pool,
        "cpus": cpus,
        "memory": memory,
        "gpus": gpus,
        "files": files,
        "env": _variables(env) if env else None,
        "secrets": secret,
        "name": name,
        "tenant": tenant,
        "priority": priority,
        "time_limit": time_limit,
        "after": after,
        "retries": retries,
        "resume_from": resume_from,
    }
    fields = {"name": _program_name(command), **_further_fields(set_ or [])}
    fields |= {field: value for field, value in options.items() if value is not None}
    spec = load_job(fields)
    if detach and out:
        raise InvalidInput("--out needs the job's end, and --detach does not wait. Keep one.")
    warn_of_unsent_script(spec, Path())
    if detach or dry_run:
        with myriad.Client() as client:
            submit_and_show(client, spec, None, False, dry_run, as_json)
    elif is_sweep(spec):
        raise InvalidInput("A sweep has no one log to follow. Add --detach.")
    else:
        raise typer.Exit(asyncio.run(run_attached(spec, out, as_json)))


def _program_name(command: list[str]) -> str:
    name = Path((command[0].split() or [""])[0]).name[:60]
    return name if name.isprintable() and "=" not in name else ""


def _variables(entries: list[str]) -> dict[str, str]:
    variables = {}
    for name, equals, value in (entry.partition("=") for entry in entries):
        if not equals and name not in os.environ:
            raise InvalidInput(f"--env: {name[:60]} is not set here. Write it like NAME=VALUE.")
        variables[name] = value if equals else os.environ[name]
    return variables


def _further_fields(entries: list[str]) -> dict[str, Any]:
    from myriad.files.documents import parse_document
    from myriad.specs.programs import TEXT_FIELDS
    from myriad.validation import field_name

    fields = {}
    for name, equals, value in (entry.partition("=") for entry in entries):
        if not equals or field_name(name) in ("kind", "command"):
            raise InvalidInput("--set: write it like grace=2m, for a field of a command.")
        as_text = ["value"] if field_name(name) in TEXT_FIELDS else []
        document = parse_document(Path("--set"), f"value: {value}", as_text=as_text)
        fields[field_name(name)] = document.data["value"]
    return fields
