"""Commands about jobs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.errors import InvalidInput, MyriadError
from myriad.units import counted, name_ranges
from myriad_ops.cli.inputs import Encoding
from myriad_ops.cli.jobs import many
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
    from myriad import Client, Job, JobSpec

JobId = Annotated[str, typer.Argument(metavar="ID", help="Such as job-12, or just 12.")]


def submit(
    file: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="Or a Slurm batch script.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARGUMENT", help="For a batch script, after --.")
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="A job or a sweep that must succeed first. May be repeated."
        ),
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow the job until it ends, or serves.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check it; store nothing.")] = False,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Submit a job or a sweep. Exits with 1 if it is rejected or, with --wait, fails."""
    from myriad.specs.loading import JOB_SPEC, is_batch_script, load_job
    from myriad.validation import validate
    from myriad_ops.cli.jobs.unsent import warn_of_unsent_script

    with myriad.Client() as client:
        spec = load_job(file, client, arguments or ())
        if after:
            spec = validate(JOB_SPEC, spec.model_dump() | {"after": [*spec.after, *after]})
        if not is_batch_script(file):
            warn_of_unsent_script(spec, file.parent)
        submit_and_show(client, spec, file, wait, dry_run, as_json)


def submit_and_show(
    client: "Client", spec: "JobSpec", file: Path | None, wait: bool, dry_run: bool, as_json: bool
) -> None:
    from myriad_ops.cli.models.transfers import transfer_bars

    try:
        with transfer_bars() as progress:
            job = client.submit(spec, validate_only=dry_run, progress=progress)
    except InvalidInput as error:
        raise InvalidInput(f"{_place(file, error)}{error}", error.reason) from None
    if warning := (job[0] if isinstance(job, list) else job).budget_warning:
        note(f"warning: {warning}")
    if isinstance(job, list):
        _show_sweep(client, job, wait and not dry_run, as_json)
        return
    if wait and not dry_run and not job.state.ended:
        try:
            job = follow(client, job)
        except KeyboardInterrupt:
            note(f"{job.id} goes on. To end it: myriad cancel {job.id}")
            raise
    _show(job, as_json)
    if job.state.ended and job.state != "succeeded":
        fate = "has failed" if job.state == "failed" else f"is {job.state}"
        raise MyriadError(f"{job.id or file or 'The job'} {fate}. {job.reason}")
    if dry_run and job.batch_script and not as_json:
        print(f"\n{job.batch_script}", end="")
    if dry_run:
        note("The job is valid, and can run on this cluster. Nothing was stored.")


def jobs(
    ids: many.AnyIds = None,
    state: Annotated[str | None, typer.Option(help="Such as pending or running.")] = None,
    tenant: Annotated[str | None, typer.Option(help="With those below it.")] = None,
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    with_archived: Annotated[
        bool, typer.Option("--with-archived", help="Also those older than keep_history.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List jobs, oldest first."""
    with myriad.Client() as client:
        found = client.jobs(
            *ids or (), state=state, tenant=tenant, user=user, with_archived=with_archived
        )
    if ids:
        many.show_several(found, as_json)
    else:
        (print_json if as_json else print_jobs)(found)


def job(job_id: JobId, as_json: JsonFlag = False) -> None:
    """Show a job: where it runs, how fast, and the plan that came second."""
    with myriad.Client() as client:
        _show(client.job(job_id), as_json)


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


def metrics(
    ids: many.SomeIds,
    sort: Annotated[
        str | None, typer.Option(metavar="NAME", help="Lowest first, or highest as in --sort=-acc.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what a job has measured at each step, or compare several by their last figures."""
    with myriad.Client() as client:
        if many.is_one_job(ids) and not sort:
            (print_json if as_json else print_metrics)(client.metrics(ids[0]))
            return
        found = client.jobs(*ids)
    found = many.ranked(found, sort) if sort else found
    if as_json:
        shown = {"id", "name", "state", "variables", "metrics"}
        print_json([job.model_dump(include=shown) for job in found])
    else:
        many.print_side_by_side(found)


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
    chips: Annotated[int | None, typer.Option(help="Alone, it takes away a range.")] = None,
    max_chips: Annotated[int | None, typer.Option(help="The top of a range of sizes.")] = None,
    segment: Annotated[int | None, typer.Option()] = None,
    as_json: JsonFlag = False,
) -> None:
    """Change a waiting job, which keeps its age. Admins may extend a running job's time limit."""
    with myriad.Client() as client:
        changed = client.update(
            job_id,
            priority=priority,
            preemptible=preemptible,
            time_limit=time_limit,
            pool=pool,
            chips=chips,
            max_chips=max_chips,
            segment=segment,
        )
    _show(changed, as_json)


def requeue(job_id: JobId, as_json: JsonFlag = False) -> None:
    """Stop a running job, and queue it again to go on from its checkpoint. For admins."""
    with myriad.Client() as client:
        _show(client.requeue(job_id), as_json)


def _show(job: "Job", as_json: bool) -> None:
    (print_json if as_json else print_job)(job)


def _show_sweep(client: "Client", jobs: "list[Job]", wait: bool, as_json: bool) -> None:
    sweep, size = jobs[0].sweep, counted(len(jobs), "job")
    if sweep:
        note(f"{sweep} has {size}: {name_ranges(job.id for job in jobs)}.")
    if wait:
        try:
            jobs = many.wait_for(client, [sweep])
        except KeyboardInterrupt:
            note(f"{sweep} goes on. To end it: myriad cancel {sweep}")
            raise
    many.show_several(jobs, as_json)
    many.require_success(jobs)
    if not sweep:
        note(f"The sweep is valid, and its {size} can run on this cluster. Nothing was stored.")


def _place(file: Path | None, error: InvalidInput) -> str:
    """The server knows no files, but its errors start with the field's name."""
    from myriad.files.documents import read_document
    from myriad.specs.loading import is_batch_script

    if file is None or is_batch_script(file):
        return f"{file}: " if file else ""
    return f"{read_document(file).place((str(error).partition(':')[0],))}: "
