"""Commands about a job's folder."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

import myriad
from myriad.errors import Conflict, InvalidInput, MyriadError, NotFound
from myriad.units import counted, format_bytes
from myriad_ops.cli.jobs import many
from myriad_ops.cli.models.transfers import transfer_bars
from myriad_ops.cli.output import JsonFlag, console, print_json

T = TypeVar("T")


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
    is_one, problems = many.is_one_job([job_id]), list[str]()
    with myriad.Client() as client, transfer_bars() as progress:
        copy = partial(client.pull, path=path, overwrite=overwrite, progress=progress)
        if is_one:
            pulled = [copy(job_id, out=out)]
        else:
            pulled, problems = _for_each(
                client, job_id, lambda id: copy(id, out=(out or Path()) / id)
            )
    if as_json:
        print_json(pulled[0] if is_one else pulled)
    else:
        for each in pulled:
            what = f"{counted(each.files, 'file')} ({format_bytes(each.size_bytes)})"
            console().print(f"Pulled {what} of {each.job_id} into {each.folder}.")
    _require_none("pull", problems)


def delete(
    job_id: Annotated[str, typer.Argument(metavar="ID", help="A job or a sweep.")],
    as_json: JsonFlag = False,
) -> None:
    """Delete an ended job's folder and log, for good."""
    is_one, problems = many.is_one_job([job_id]), list[str]()
    if not (is_one or re.fullmatch(r"sweep-[0-9]+", job_id)):
        raise InvalidInput("Name one job or one sweep. A range may hold colleagues' results.")
    with myriad.Client() as client, transfer_bars() as progress:
        remove = partial(client.delete, progress=progress)
        if is_one:
            deleted = [remove(job_id)]
        else:
            deleted, problems = _for_each(client, job_id, remove)
    if as_json:
        print_json(deleted[0] if is_one else deleted)
    else:
        for each in deleted:
            freed = format_bytes(each.freed_bytes)
            console().print(f"Deleted the folder and log of {each.job_id}, which frees {freed}.")
    _require_none("delete", problems)


def _for_each(
    client: "myriad.Client", ids: str, act: Callable[[str], T]
) -> tuple[list[T], list[str]]:
    """The results and the problems. A job that is not ready for it holds up no other."""
    results, problems = [], []
    for job in many.require_jobs(client, [ids]):
        try:
            results.append(act(job.id))
        except (Conflict, NotFound, InvalidInput) as error:
            problems.append(f"{job.id}: {error}")
    return results, problems


def _require_none(verb: str, problems: list[str]) -> None:
    if problems:
        raise MyriadError(f"Could not {verb} {counted(len(problems), 'job')}. {problems[0]}")
