"""Commands about a job's folder."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import myriad
from myriad.errors import Conflict, InvalidInput, MyriadError, NotFound
from myriad.units import counted, format_bytes
from myriad_ops.cli.jobs import many
from myriad_ops.cli.jobs.jobs import JobId
from myriad_ops.cli.models.transfers import transfer_bars
from myriad_ops.cli.output import JsonFlag, console, print_json


def pull(
    job_id: Annotated[
        str,
        typer.Argument(metavar="ID", help="A job, or a sweep or a range: each gets a subfolder."),
    ],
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
    problems: list[str] = []
    with myriad.Client() as client, transfer_bars() as progress:
        copy = partial(client.pull, path=path, overwrite=overwrite, progress=progress)
        if is_one := many.is_one_job([job_id]):
            pulled = [copy(job_id, out=out)]
        else:
            pulled = []
            for job in many.require_jobs(client, [job_id]):
                try:
                    pulled.append(copy(job.id, out=(out or Path()) / job.id))
                except (
                    Conflict,
                    NotFound,
                    InvalidInput,
                ) as error:  # Such as one that has yet to start.
                    problems.append(f"{job.id}: {error}")
    if as_json:
        print_json(pulled[0] if is_one else pulled)
    else:
        for each in pulled:
            what = f"{counted(each.files, 'file')} ({format_bytes(each.size_bytes)})"
            console().print(f"Pulled {what} of {each.job_id} into {each.folder}.")
    if problems:
        raise MyriadError(f"Could not pull {counted(len(problems), 'job')}. {problems[0]}")


def delete(job_id: JobId, as_json: JsonFlag = False) -> None:
    """Delete an ended job's folder and log, for good."""
    with myriad.Client() as client, transfer_bars() as progress:
        deleted = client.delete(job_id, progress=progress)
    if as_json:
        print_json(deleted)
        return
    freed = format_bytes(deleted.freed_bytes)
    console().print(f"Deleted the folder and log of {deleted.job_id}, which frees {freed}.")
