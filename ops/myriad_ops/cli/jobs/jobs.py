"""Commands about jobs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.errors import InvalidInput, MyriadError
from myriad_ops.cli.inputs import Encoding
from myriad_ops.cli.jobs.job_view import (
    follow,
    print_explanation,
    print_job,
    print_jobs,
    print_metrics,
    printable,
)
from myriad_ops.cli.output import JsonFlag, note, print_json

if TYPE_CHECKING:
    from myriad import Job

JobId = Annotated[str, typer.Argument(metavar="ID", help="Such as job-12, or just 12.")]


def submit(
    file: Annotated[Path, typer.Argument(metavar="JOB.yaml")],
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow the job until it ends, or serves.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it; store nothing.")] = False,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Submit a job. Exits with 1 if it is rejected or, with --wait, does not succeed."""
    from myriad.specs.loading import load_job
    from myriad_ops.cli.models.transfers import transfer_bars

    spec = load_job(file)
    with myriad.Client() as client:
        try:
            with transfer_bars() as progress:
                job = client.submit(spec, validate_only=dry_run, progress=progress)
        except InvalidInput as error:
            raise InvalidInput(f"{_place(file, error)}: {error}", error.reason) from None
        if wait and not dry_run and not job.state.ended:
            try:
                job = follow(client, job)
            except KeyboardInterrupt:
                note(f"{job.id} goes on. To end it: myriad cancel {job.id}")
                raise
    _show(job, as_json)
    if job.state.ended and job.state != "succeeded":
        raise MyriadError(f"{job.id or file} is {job.state}. {job.reason}")
    if dry_run:
        note("The job is valid, and can run on this cluster. Nothing was stored.")


def jobs(
    state: Annotated[str | None, typer.Option(help="Such as pending or running.")] = None,
    tenant: Annotated[str | None, typer.Option()] = None,
    as_json: JsonFlag = False,
) -> None:
    """List jobs, oldest first."""
    with myriad.Client() as client:
        found = client.jobs(state=state, tenant=tenant)
    (print_json if as_json else print_jobs)(found)


def job(job_id: JobId, as_json: JsonFlag = False) -> None:
    """Show a job: where it runs, how fast, and the plan that came second."""
    with myriad.Client() as client:
        _show(client.job(job_id), as_json)


def cancel(job_id: JobId, as_json: JsonFlag = False) -> None:
    """End a job."""
    with myriad.Client() as client:
        had_ended = client.job(job_id).state.ended
        job = client.cancel(job_id)
    _show(job, as_json)
    if had_ended or job.state != "cancelled":
        note(f"{job.id} had already ended ({job.state}), so nothing was cancelled.")


def logs(
    job_id: JobId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print what a real job has written."""
    with myriad.Client() as client:
        pieces = client.logs(job_id, follow=follow)
        if as_json:
            print_json({"text": "".join(pieces)})
            return
        for piece in pieces:
            print(printable(piece) if sys.stdout.isatty() else piece, end="", flush=True)


def metrics(job_id: JobId, as_json: JsonFlag = False) -> None:
    """Show what a real job has measured at each step, such as its loss."""
    with myriad.Client() as client:
        steps = client.metrics(job_id)
    (print_json if as_json else print_metrics)(steps)


def why(job_id: JobId, as_json: JsonFlag = False) -> None:
    """Say why a job waits, what is in its way, and what would start it."""
    with myriad.Client() as client:
        explanation = client.why(job_id)
    (print_json if as_json else print_explanation)(explanation)


def update(
    job_id: JobId,
    priority: Annotated[int | None, typer.Option()] = None,
    preemptible: Annotated[bool | None, typer.Option("--preemptible/--no-preemptible")] = None,
    time_limit: Annotated[str | None, typer.Option(help="Such as 2h.")] = None,
    pool: Annotated[str | None, typer.Option()] = None,
    chips: Annotated[int | None, typer.Option()] = None,
    segment: Annotated[int | None, typer.Option()] = None,
    as_json: JsonFlag = False,
) -> None:
    """Change a waiting job. It keeps its age."""
    with myriad.Client() as client:
        changed = client.update(
            job_id,
            priority=priority,
            preemptible=preemptible,
            time_limit=time_limit,
            pool=pool,
            chips=chips,
            segment=segment,
        )
    _show(changed, as_json)


def _show(job: "Job", as_json: bool) -> None:
    (print_json if as_json else print_job)(job)


def _place(file: Path, error: InvalidInput) -> str:
    """The server knows no files, but its errors start with the field's name."""
    from myriad.files.documents import read_document

    return read_document(file).place((str(error).partition(":")[0],))
