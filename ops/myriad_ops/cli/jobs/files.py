"""Commands about a job's folder."""

from pathlib import Path
from typing import Annotated

import typer

import myriad
from myriad.units import counted, format_bytes
from myriad_ops.cli.jobs.jobs import JobId
from myriad_ops.cli.models.transfers import transfer_bars
from myriad_ops.cli.output import JsonFlag, console, print_json


def pull(
    job_id: JobId,
    path: Annotated[str, typer.Argument(help="Only this file or folder.")] = "",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, a folder named for the job.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files in DIR that differ.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Copy what a job has written to this machine."""
    with myriad.Client() as client, transfer_bars() as progress:
        pulled = client.pull(job_id, path, out=out, overwrite=overwrite, progress=progress)
    if as_json:
        print_json(pulled)
        return
    what = f"{counted(pulled.files, 'file')} ({format_bytes(pulled.size_bytes)})"
    console().print(f"Pulled {what} of {pulled.job_id} into {pulled.folder}.")


def delete(job_id: JobId, as_json: JsonFlag = False) -> None:
    """Delete an ended job's folder and log, for good."""
    with myriad.Client() as client, transfer_bars() as progress:
        deleted = client.delete(job_id, progress=progress)
    if as_json:
        print_json(deleted)
        return
    freed = format_bytes(deleted.freed_bytes)
    console().print(f"Deleted the folder and log of {deleted.job_id}, which frees {freed}.")
