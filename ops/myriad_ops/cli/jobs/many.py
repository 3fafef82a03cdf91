"""Commands about several jobs at once."""

import re
from collections import Counter
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.errors import InvalidInput, MyriadError, suggest
from myriad.units import counted, name_ranges
from myriad_ops.cli.jobs.job_view import print_job, print_jobs, printable
from myriad_ops.cli.output import JsonFlag, console, note, print_json, print_table

if TYPE_CHECKING:
    from myriad import Cancellation, Client, Job

_IDS_HELP = "Jobs, ranges and sweeps, such as job-7, 12..20 and sweep-30."
SomeIds = Annotated[list[str], typer.Argument(metavar="ID…", help=_IDS_HELP)]
AnyIds = Annotated[list[str] | None, typer.Argument(metavar="[ID]…", help=_IDS_HELP)]
_SEVERAL = re.compile(r"sweep-|\.\.|\d-", re.IGNORECASE)


def is_one_job(ids: list[str]) -> bool:
    return len(ids) == 1 and not _SEVERAL.search(ids[0])


def cancel(
    ids: AnyIds = None,
    state: Annotated[str | None, typer.Option(help="Such as pending.")] = None,
    name: Annotated[str | None, typer.Option(help="A whole name. It may hold * and ?.")] = None,
    all_: Annotated[bool, typer.Option("--all", help="All your jobs.")] = False,
    tenant: Annotated[str | None, typer.Option(help="By default, the token's.")] = None,
    user: Annotated[str | None, typer.Option(help="This user's. For leads and admins.")] = None,
    everyone: Annotated[
        bool, typer.Option("--everyone", help="Colleagues' too. For leads and admins.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them; end none.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """End jobs. A range or a filter reaches only your own."""
    ids = ids or []
    if not (ids or state or name or user or all_):
        raise InvalidInput("Say which jobs to cancel: give ids, --state, --name, --user or --all.")
    # An unset shell variable must not widen the choice.
    if "" in (state, name, tenant, user):
        raise InvalidInput("A filter is empty. Give it a value, or leave it out.")
    with myriad.Client() as client:
        if is_one_job(ids) and not (state or name or user or dry_run):
            _cancel_one(client, ids[0], as_json)
            return
        cancellation = client.cancel_many(
            *ids,
            state=state,
            name=name,
            tenant=tenant,
            user=user,
            all=all_,
            everyone=everyone,
            validate_only=dry_run,
        )
    (print_json if as_json else _print_cancellation)(cancellation)
    if spared := cancellation.others_jobs:
        note(
            f"Spared {counted(spared, 'job')} of other users or tenants. To reach those, a lead "
            "names their tenant with --tenant, and gives --user or --everyone."
        )


def wait(ids: SomeIds, as_json: JsonFlag = False) -> None:
    """Wait for jobs to end. Exits with 1 unless all succeed."""
    with myriad.Client() as client:
        jobs = wait_for(client, ids)
    show_several(jobs, as_json)
    require_success(jobs)


def require_jobs(client: "Client", ids: list[str]) -> "list[Job]":
    if not (jobs := client.jobs(*ids)):
        raise InvalidInput(f"You may see no job in {', '.join(ids)}.")
    return jobs


def wait_for(client: "Client", ids: list[str]) -> "list[Job]":
    """With a progress bar on stderr."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    jobs = require_jobs(client, ids)
    columns = TextColumn("ended"), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, console=console(stderr=True), redirect_stdout=False) as progress:
        return [job if job.state.ended else client.wait(job.id) for job in progress.track(jobs)]


def require_success(jobs: "list[Job]") -> None:
    """Of those that have ended."""
    if bad := [job for job in jobs if job.state.ended and job.state != "succeeded"]:
        counts = ", ".join(f"{n:,} {state}" for state, n in Counter(j.state for j in bad).items())
        first = f"{bad[0].id or 'The first'}: {printable(bad[0].reason)}"
        raise MyriadError(f"Of {counted(len(jobs), 'job')}: {counts}. {first}")


def show_several(jobs: "list[Job]", as_json: bool) -> None:
    if as_json:
        print_json(jobs)
    elif jobs and all(job.variables for job in jobs):
        print_side_by_side(jobs)
    else:
        print_jobs(jobs)


def ranked(jobs: "list[Job]", by: str) -> "list[Job]":
    """By a metric, lowest first, or highest with a leading minus. Jobs without it come last."""
    name, sign = by.removeprefix("-"), -1 if by.startswith("-") else 1
    if (known := {each for job in jobs for each in job.metrics}) and name not in known:
        raise InvalidInput(f"--sort: no job has measured {name!r}. {suggest(name, known)}")
    return sorted(jobs, key=lambda job: (name not in job.metrics, sign * job.metrics.get(name, 0)))


def print_side_by_side(jobs: "list[Job]") -> None:
    """Each job's variables, beside the last figures that it measured."""
    # The variable that changes slowest comes first, as in the file.
    variables = sorted({name for job in jobs for name in job.variables})
    in_order = sorted(jobs, key=lambda job: (len(job.id), job.id))
    variables.sort(key=lambda name: _changes([job.variables.get(name) for job in in_order]))
    metrics = sorted({name for job in jobs for name in job.metrics})
    print_table(
        ["id", "state", *variables, *(f">{printable(name)}" for name in metrics)],
        (
            [
                job.id or None,
                job.state,
                *(printable(job.variables.get(name, "–")) for name in variables),
                *(f"{job.metrics[name]:.4g}" if name in job.metrics else None for name in metrics),
            ]
            for job in jobs
        ),
    )


def _changes(values: list[str | None]) -> int:
    return sum(one != other for one, other in pairwise(values))


def _cancel_one(client: "Client", job_id: str, as_json: bool) -> None:
    foreseen = client.cancel_many(job_id, validate_only=True)
    job = client.cancel(job_id)
    (print_json if as_json else print_job)(job)
    if foreseen.already_ended or job.state != "cancelled":
        note(f"{job.id} had already ended ({job.state}), so nothing was cancelled.")
    elif dependents := name_ranges(each.id for each in foreseen.dependents):
        note(f"Also cancelled, as jobs that were to start after it: {dependents}.")


def _print_cancellation(cancellation: "Cancellation") -> None:
    say, jobs = console().print, cancellation.jobs
    if jobs and not cancellation.applied:
        rows = ([job.id, job.name, job.tenant, job.state] for job in jobs)
        print_table(["id", "name", "tenant", "state"], rows)
    verb = "Cancelled" if cancellation.applied else "Would cancel"
    listed = f": {name_ranges(job.id for job in jobs)}" if jobs else ""
    say(f"{verb} {counted(len(jobs), 'job')}{listed}.")
    if dependents := name_ranges(job.id for job in cancellation.dependents):
        say(f"And with them, as jobs that were to start after them: {dependents}.")
    if ended := name_ranges(job.id for job in cancellation.already_ended):
        say(f"Already ended: {ended}.")
