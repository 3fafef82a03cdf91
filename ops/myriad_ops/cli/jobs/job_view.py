"""Jobs as people read them."""

import re
import shlex
import time
from itertools import groupby
from typing import TYPE_CHECKING

from myriad.dates import format_date
from myriad.errors import MyriadError
from myriad.units import counted, format_bytes, format_duration, name_ranges
from myriad_ops.cli.jobs.size_view import chips_asked, print_sizes
from myriad_ops.cli.jobs.step_view import date_fields, span, step_fields, took
from myriad_ops.cli.output import console, print_fields, print_table
from myriad_ops.cli.planning.plan_view import describe_layout, print_comparison

if TYPE_CHECKING:
    from myriad import Client, Explanation, Job
    from myriad.resources import StepMetrics, TrayShare

_POLL_S = 0.25
_COLUMNS = (
    "id",
    "name",
    "tenant",
    "owner",
    "kind",
    "state",
    "submitted",
    ">chips",
    ">done",
    ">restarts",
    "pool",
    "layout or cause",
)
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Control characters in another's text must not drive the reader's terminal."""
    return _CONTROL.sub("", text)


def print_job(job: "Job", show_plan: bool = True) -> None:
    history = [counted(job.preemptions, "preemption"), counted(job.restarts, "restart")]
    if job.state == "failed":
        console().print(f"{job.id} failed. {printable(job.reason)}\n", style="bold red")
    print_fields(
        [
            ("job", f"{job.id} ({job.name})" if job.name != job.id and job.id else job.name),
            ("kind", f"{job.kind}, {'real' if _is_real(job) else 'simulated'}"),
            ("tenant", job.tenant),
            ("owner", job.owner),
            ("submitted by", job.submitted_by),
            ("command", _command(job)),
            *_workflow_fields(job),
            ("state", job.state),
            ("reason", "" if job.state == "failed" else printable(job.reason)),
            ("progress", _progress(job)),
            *step_fields(job),
            ("ready", counted(job.ready_replicas, "replica") if _is_serving(job) else None),
            ("output", job.output),
            ("folder", format_bytes(job.folder_bytes) if job.folder_bytes else None),
            ("measured", _figures(job.metrics)),
            *date_fields(job),
            ("waited", span(job, job.waited_s) if job.attempts or job.waited_s else None),
            ("took", took(job)),
            ("stopped", ", ".join(history) if job.preemptions or job.restarts else None),
            ("lost time", _lost_time(job)),
            *_placement_fields(job),
            ("split", job.split),
            ("size", job.sizing.summary if job.sizing and job.state != "pending" else None),
            ("resized", counted(job.resizes, "time") if job.resizes else None),
            ("slowed", _slowed(job)),
        ]
    )
    if job.plan and show_plan and (job.state != "pending" or not job.id):
        console().print()
        print_comparison(job.plan, job.runner_up)


def print_jobs(jobs: "list[Job]") -> None:
    if not jobs:
        console().print("No jobs.")
        return
    print_table(
        _COLUMNS,
        (
            [
                job.id,
                job.name,
                job.tenant,
                job.owner,
                job.kind,
                job.state,
                job.submit_unix_s and format_date(job.submit_unix_s, offset=False),
                f"{job.chips:,}",
                f"{job.progress:.0%}" if _has_end(job) else None,
                job.restarts,
                "+".join(dict.fromkeys(share.tray.partition("/")[0] for share in job.placement)),
                _layout_or_cause(job),
            ]
            for job in jobs
        ),
    )


def _layout_or_cause(job: "Job") -> str:
    if job.refusal:
        return job.refusal.cause
    shares = job.plan.shares if job.plan else ()
    layouts = [share.layout for share in shares] if len(shares) > 1 else [job.layout]
    return " + ".join(map(describe_layout, layouts))


def print_explanation(why: "Explanation") -> None:
    _print_wait(why)
    if why.sizing:
        print_fields([("size", why.sizing.summary)])
        print_sizes(why.sizing, why.clock_speed)


def _print_wait(why: "Explanation") -> None:
    start = why.no_estimate_reason and f"cannot be foreseen. {why.no_estimate_reason}"
    if why.estimated_start_s is not None:
        wait = format_duration((why.estimated_start_s - why.time_s) / (why.clock_speed or 1))
        start = f"in about {wait}" if why.clock_speed else f"in about {wait} of cluster time"
    forecast = [("start", start), ("assuming", "\n".join(why.assumptions))]
    if why.refusal is None or why.state.ended:
        console().print(why.summary)
        if why.assumptions:
            print_fields(forecast)
        return
    # Another scheduler does not say how many are ahead, and a job that is held back has no place.
    is_in_own_queue = why.refusal.cause not in ("queue", "dependency", "budget")
    print_fields(
        [
            ("job", f"{why.job_id} is {why.state}"),
            ("requeued", why.sent_back),
            ("cause", f"{why.refusal.cause}: {why.refusal.message}"),
            ("in the way", why.in_the_way),
            ("jobs ahead", why.jobs_ahead if is_in_own_queue else None),
            ("advice", why.refusal.suggestion),
            *forecast,
        ]
    )


def follow(client: "Client", job: "Job", show_events: bool = True) -> "Job":
    """Wait for the job to end or to serve, with a progress bar and its events on stderr."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task(job.id, total=1.0)
        if job.refusal:
            progress.console.print(f"{job.id}: waiting. {job.refusal}")
        if job.kind == "serve" and _is_real(job):
            progress.update(bar, total=None, description=f"{job.id} starting")
            return _until_ready(client, job)
        for event in client.watch(job.id):
            shown = {name: event.metrics[name] for name in {"loss"} & event.metrics.keys()}
            description = f"{job.id} {event.state} {_figures(shown)}"
            progress.update(bar, completed=event.progress, description=description)
            if show_events and event.type != "progress":
                progress.console.print(f"{job.id}: {event.message}")
    return client.job(job.id)


def print_metrics(steps: "list[StepMetrics]") -> None:
    if not steps:
        console().print("It has measured nothing.")
        return
    names = sorted({name for step in steps for name in step.values})
    print_table(
        [">step", *(f">{name}" for name in names)],
        (
            [step.step, *(f"{step.values[n]:.4g}" if n in step.values else "" for n in names)]
            for step in steps
        ),
    )


def _until_ready(client: "Client", job: "Job") -> "Job":
    while not job.state.ended and job.ready_replicas < job.spec.gangs:
        if job.ready_replicas and job.refusal and job.refusal.cause == "software":
            raise MyriadError(f"{job.id} serves, but not with all its replicas. {job.reason}")
        time.sleep(_POLL_S)
        job = client.job(job.id)
    return job


def _command(job: "Job") -> str | None:
    """As it was written: text for a shell, or a list."""
    if not (words := getattr(job.spec, "command", None)):
        return None
    if "myriad.sbatch.launcher" in words:
        arguments = shlex.join(words[words.index("myriad.sbatch.launcher") + 1 :])
        return printable(f"a Slurm batch script{', with ' * bool(arguments)}{arguments}")
    is_text = len(words) == 3 and words[:2] == ("/bin/sh", "-c")
    return printable(words[2].strip() if is_text else shlex.join(words))


def _workflow_fields(job: "Job") -> list[tuple[str, object]]:
    values = " ".join(f"{name}={value}" for name, value in sorted(job.variables.items()))
    return [
        ("sweep", job.sweep and printable(f"{job.sweep}, with {values}")),
        ("after", ", ".join(job.spec.after)),
        ("retried", (job.retried and counted(job.retried, "time")) or None),
        ("webhook", job.webhook_result),
    ]


def _is_real(job: "Job") -> bool:
    from myriad.specs.real_jobs import RealJobSpec

    return isinstance(job.spec, RealJobSpec)


def _is_serving(job: "Job") -> bool:
    return job.kind == "serve" and job.state == "running"


def _has_end(job: "Job") -> bool:
    """Whether its progress means anything."""
    return job.kind not in ("serve", "command") or bool(job.progress)


def _progress(job: "Job") -> str | None:
    share = f"{job.progress:.1%}" if job.attempts and _has_end(job) else None
    step = None if job.measured_step is None else f"step {job.measured_step:,}"
    return ", at ".join(filter(None, (share, step)))


def _figures(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in sorted(metrics.items()))


def _placement_fields(job: "Job") -> list[tuple[str, str]]:
    if job.state == "pending":
        return [("asks for", chips_asked(job))]
    gangs = [list(shares) for _, shares in groupby(job.placement, lambda share: share.gang)]
    if len(gangs) == 1:
        return [("placement", _where(gangs[0]))]
    return [(f"replica {index}", _where(shares)) for index, shares in enumerate(gangs[:16])]


def _where(shares: "list[TrayShare]") -> str:
    chips = counted(sum(share.chips for share in shares), "chip")
    trays = name_ranges([share.tray for share in shares])
    return f"{chips} on {trays}, in {name_ranges([share.domain for share in shares])}"


def _lost_time(job: "Job") -> str | None:
    if not (job.restarts or job.preemptions or job.resizes) and job.effective_time > 0.998:
        return None
    causes = sorted(job.lost_s.items(), key=lambda cause: -cause[1])
    listed = ", ".join(f"{name.replace('_', ' ')} {span(job, s)}" for name, s in causes)
    return f"{listed or 'none'}; {job.effective_time:.2%} of its time was useful"


def _slowed(job: "Job") -> str | None:
    if not job.plan or not job.step_s or job.step_s < 1.001 * job.plan.step_s:
        return None
    return f"to {format_duration(job.step_s)} a step, by shared uplinks or faulty hardware"
