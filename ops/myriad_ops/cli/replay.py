"""`myriad replay`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from myriad.errors import InvalidInput
from myriad.units import format_duration
from myriad_ops.cli.importing import ColumnOptions, UnitOptions, load_trace
from myriad_ops.cli.inputs import duration_option, read_cluster, with_home_systems
from myriad_ops.cli.output import JsonFlag, console, print_fields, print_json, print_table

if TYPE_CHECKING:
    from myriad_modelbuilder.replay.engine import Observer
    from myriad_modelbuilder.replay.scenario import Scenario

_MOST_JOBS_SHOWN = 40


def replay(
    file: Annotated[Path, typer.Argument(metavar="SCENARIO.yaml|TRACE")],
    cluster: Annotated[Path | None, typer.Option(help="The cluster to replay on.")] = None,
    seed: Annotated[int, typer.Option(help="For faults drawn at random.")] = 0,
    until: Annotated[str | None, typer.Option(help="Stop at this time, such as 24h.")] = None,
    column: ColumnOptions = None,
    unit: UnitOptions = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a scenario or a trace through the real scheduler, in virtual time."""
    from myriad_modelbuilder.replay.results import run_replay

    scenario = read_scenario(file, cluster, column, unit)
    if until:
        scenario = replace(scenario, until_s=duration_option("--until", until))
    with _progress_bar(len(scenario.arrivals)) as show_progress:
        result = run_replay(scenario, seed, show_progress)
    if as_json:
        print_json({"summary": result.summary(), "jobs": result.jobs()})
        return
    _print_summary(result.summary())
    if len(scenario.arrivals) <= _MOST_JOBS_SHOWN:
        _print_jobs(result.jobs())
    else:
        console().print("Add --json for each job.")


def read_scenario(
    file: Path,
    cluster: Path | None,
    column: Sequence[str] | None = None,
    unit: Sequence[str] | None = None,
) -> "Scenario":
    """A YAML or JSON file is a scenario, and any other is a trace."""
    from myriad_modelbuilder.replay.from_trace import trace_scenario
    from myriad_modelbuilder.replay.scenario import load_scenario

    spec = read_cluster(cluster) if cluster else None
    if file.suffix.lower() in (".yaml", ".yml", ".json"):
        scenario = load_scenario(file, spec)
        return scenario if spec else replace(scenario, cluster=with_home_systems(scenario.cluster))
    if spec is None:
        raise InvalidInput(f"{file} is read as a trace, which needs --cluster FILE to run on.")
    return trace_scenario(load_trace(file, column, unit).jobs, spec)


@contextmanager
def _progress_bar(jobs: int) -> "Iterator[Observer]":
    from rich.progress import Progress

    out = console(stderr=True)
    if not out.is_terminal:
        yield lambda replay, writes: None
        return
    with Progress(console=out, transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task("Replaying", total=jobs)
        yield lambda replay, _: progress.update(
            bar, completed=len(replay.jobs) - len(replay.state.jobs)
        )


def _print_summary(summary: dict[str, Any]) -> None:
    states = ", ".join(f"{count:,} {state}" for state, count in summary["states"].items())
    busy = summary["utilization_while_jobs_wait"]
    print_fields(
        [
            ("simulated", f"{format_duration(summary['elapsed_s'])} on {summary['chips']:,} chips"),
            ("jobs", f"{summary['jobs']:,}: {states}" if states else "none"),
            ("utilisation", f"{summary['utilization']:.1%}"),
            ("  while jobs wait", None if busy is None else f"{busy:.1%}"),
            ("mean wait", format_duration(summary["mean_wait_s"])),
            ("effective time", f"{summary['effective_training_time']:.2%}"),
            ("preemptions", summary["preemptions"] or None),
            ("restarts", summary["restarts"] or None),
        ]
    )


def _print_jobs(jobs: list[dict[str, Any]]) -> None:
    def at(time_s: float | None) -> str | None:
        return None if time_s is None else format_duration(time_s)

    console().print()
    print_table(
        ["job", "tenant", ">chips", "state", ">submitted", ">started", ">ended", ">stops"],
        (
            [
                *(job["name"], job["tenant"], job["chips"], job["state"]),
                *(at(job["submit_s"]), at(job["start_s"]), at(job["end_s"])),
                job["preemptions"] + job["restarts"],
            ]
            for job in jobs
        ),
    )
    for job in jobs:
        if job["reason"]:
            console().print(f"{job['name']}: {job['reason']}")
