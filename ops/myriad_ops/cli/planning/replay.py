"""`myriad replay`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from myriad.errors import InvalidInput
from myriad.units import format_duration
from myriad_ops.cli.inputs import Encoding, duration_option, read_cluster, with_home_systems
from myriad_ops.cli.output import JsonFlag, console, note, print_fields, print_json, print_table
from myriad_ops.cli.planning.importing import (
    ColumnOptions,
    UnitOptions,
    load_trace,
    parse_assignments,
)
from myriad_ops.cli.planning.plan_search import read_hardware
from myriad_ops.cli.planning.report_files import CsvOption, HtmlOption, ReportFiles
from myriad_ops.cli.planning.request_replay import load_requests, replay_on_job, show_replay

if TYPE_CHECKING:
    from myriad_modelbuilder.whatif.replay.engine import Observer
    from myriad_modelbuilder.whatif.replay.match import Match
    from myriad_modelbuilder.whatif.replay.metrics import Metrics
    from myriad_modelbuilder.whatif.replay.results import ReplayResult
    from myriad_modelbuilder.whatif.replay.scenario import QueueRules, Scenario

_MOST_JOBS_SHOWN = 40
_START_UP = "60s"
_LONGEST_START_UP_S = 86400


def replay(
    file: Annotated[Path, typer.Argument(metavar="SCENARIO.yaml|TRACE")],
    cluster: Annotated[Path | None, typer.Option(help="The cluster to replay on.")] = None,
    seed: Annotated[int, typer.Option(help="For faults and errors drawn at random.")] = 0,
    until: Annotated[str | None, typer.Option(help="Stop at this time, such as 24h.")] = None,
    failure_rate: Annotated[
        float | None,
        typer.Option(metavar="X", help="Faults for each 1,000 days of an eight-chip node."),
    ] = None,
    prediction_errors: Annotated[
        bool | None,
        typer.Option(help="Run training at a true speed that differs from the predicted one."),
    ] = None,
    queue: Annotated[
        str | None,
        typer.Option(
            metavar="slurm|myriad",
            help="Whose queue rules. By default Slurm's for its own history, and else Myriad's.",
        ),
    ] = None,
    run_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=POOL", help="The pool for a partition or a type of GPU. May be repeated."
        ),
    ] = None,
    job: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The serving job to replay requests on.")
    ] = None,
    plan: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Which of its plans, as `myriad plan` numbers them."),
    ] = None,
    start_up: Annotated[
        str | None,
        typer.Option(help=f"How long its replicas take to start: {_START_UP} by default."),
    ] = None,
    column: ColumnOptions = None,
    unit: UnitOptions = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
    csv: CsvOption = None,
    html: HtmlOption = None,
) -> None:
    """Run a scenario or a trace of jobs through the real scheduler, in virtual time.

    With --job, run a trace of requests on that serving job. Its columns have the roles submit,
    input and output.
    """
    from myriad_modelbuilder.whatif.replay.match import match_of
    from myriad_modelbuilder.whatif.replay.metrics import measured_replay
    from myriad_modelbuilder.whatif.replay.scenario import MOST_FAILURE_RATE
    from myriad_ops.reports.replay import replay_page, replay_sheet

    files = ReportFiles(csv, html)
    files.check([file, cluster, job])
    if job:
        _refuse({"--until": until, "--failure-rate": failure_rate}, "is not for requests")
        _refuse({"--queue": queue, "--run-on": run_on or None}, "is not for requests")
        _refuse({"--prediction-errors": prediction_errors}, "is not for requests")
        start_up_s = duration_option("--start-up", start_up or _START_UP)
        if start_up_s > _LONGEST_START_UP_S:
            raise InvalidInput("--start-up: give a time of up to a day.")
        if cluster is None:
            raise InvalidInput("A trace of requests needs --cluster FILE to run on.")
        hardware = read_hardware(cluster)
        traffic = load_requests(file, column, unit)
        spec, replayed = replay_on_job(traffic, job, hardware, plan or 1, start_up_s)
        show_replay(file.name, spec, replayed, as_json, files)
        return
    _refuse({"--plan": plan, "--start-up": start_up}, "goes with --job and a trace of requests")
    rules = _queue_rules(queue)
    scenario = replace(read_scenario(file, cluster, column, unit, run_on), queue=rules)
    if until:
        scenario = replace(scenario, until_s=duration_option("--until", until))
    if failure_rate is not None:
        if not 0 <= failure_rate <= MOST_FAILURE_RATE:
            raise InvalidInput(f"--failure-rate: give a rate from 0 to {MOST_FAILURE_RATE:,}.")
        scenario = replace(scenario, failure_rate=failure_rate)
    if prediction_errors is not None:
        scenario = replace(scenario, prediction_errors=prediction_errors)
    with _progress_bar(len(scenario.arrivals)) as show_progress:
        result, metrics = measured_replay(scenario, seed, show_progress)
    match = match_of(result.replay)
    files.write(
        lambda: replay_sheet(result), lambda: replay_page(file.name, seed, result, metrics, match)
    )
    if as_json or not match:  # Otherwise they follow the verdict.
        for caveat in scenario.all_caveats:
            note(caveat)
    if as_json:
        summary, jobs = result.summary(), result.jobs()
        print_json({"match": match, "summary": summary, "metrics": metrics, "jobs": jobs})
    else:
        print_match(match)
        _print(result, metrics)


def print_match(match: "Match | None") -> None:
    if match:
        console().print(match.summary, style="bold")
        console().print("".join(f"{line}\n" for line in match.notes))


def _queue_rules(written: str | None) -> "QueueRules | None":
    match written and written.lower():
        case None:
            return None
        case "slurm":
            return "slurm"
        case "myriad":
            return "myriad"
    raise InvalidInput(f"--queue {written}: choose slurm or myriad.")


def read_scenario(
    file: Path,
    cluster: Path | None,
    column: Sequence[str] | None = None,
    unit: Sequence[str] | None = None,
    run_on: Sequence[str] | None = None,
) -> "Scenario":
    """A YAML file or one JSON object is a scenario, and any other file is a trace."""
    from myriad_modelbuilder.whatif.replay.scenario import load_scenario
    from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario
    from myriad_modelbuilder.whatif.serving.request_traces import holds_requests

    spec = read_cluster(cluster) if cluster else None
    if _is_scenario(file):
        given = {"--column": column, "--unit": unit, "--run-on": run_on}
        _refuse({option: value or None for option, value in given.items()}, "is for a trace")
        scenario = load_scenario(file, spec)
        return scenario if spec else replace(scenario, cluster=with_home_systems(scenario.cluster))
    try:
        if spec is None:
            raise InvalidInput(f"{file} is read as a trace, which needs --cluster FILE to run on.")
        pools, trace = parse_assignments("--run-on", run_on), load_trace(file, column, unit)
        return trace_scenario(trace.jobs, spec, trace.slurm_origin_s, pools)
    except InvalidInput:
        if not holds_requests(file):
            raise
    raise InvalidInput(
        f"{file} holds requests, not jobs. Replay it on a serving job: "
        f"myriad replay {file} --job serve.yaml --cluster FILE."
    )


def _is_scenario(file: Path) -> bool:
    from myriad.files.json_rows import holds_several_rows
    from myriad.files.text import open_text
    from myriad_modelbuilder.whatif.importers.traces import MOST_BYTES

    if file.suffix.lower() == ".json" and file.is_file():
        return not holds_several_rows(open_text(file, MOST_BYTES))
    return file.suffix.lower() in (".yaml", ".yml", ".json")


def _refuse(options: dict[str, object], why: str) -> None:
    for option, value in options.items():
        if value is not None:
            raise InvalidInput(f"{option} {why}.")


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


def _print(result: "ReplayResult", metrics: "Metrics") -> None:
    from myriad_ops.reports import replay as report

    summary = result.summary()
    few_jobs = summary["jobs"] <= _MOST_JOBS_SHOWN
    tables = [report.lost_time_table(summary["lost_chip_s"])]
    if not few_jobs:
        tables.append(report.waits_table("chips", metrics.waits_by_size))
        tables.append(report.waits_table("tenant", report.busiest_tenants(metrics)))
    if metrics.against_record:
        tables.append(report.record_table(metrics.against_record))
    _print_summary(summary, metrics.fragmentation)
    for table in tables:
        if table.rows:
            console().print()
            print_table(*table.plain())
    if few_jobs:
        _print_jobs(result.jobs())
    else:
        console().print("\nAdd --json or --csv FILE for each job, or --html FILE for a report.")


def _print_summary(summary: dict[str, Any], fragmentation: float) -> None:
    states = ", ".join(f"{count:,} {state}" for state, count in summary["states"].items())
    busy = summary["utilization_while_jobs_wait"]
    print_fields(
        [
            ("simulated", f"{format_duration(summary['elapsed_s'])} on {summary['chips']:,} chips"),
            ("queue rules", "Slurm's" if summary["queue"] == "slurm" else None),
            ("jobs", f"{summary['jobs']:,}: {states}" if states else "none"),
            ("utilisation", f"{summary['utilization']:.1%}"),
            ("  while jobs wait", None if busy is None else f"{busy:.1%}"),
            (
                "fragmentation",
                f"{fragmentation:.2%} of chip-time was free but too scattered to use",
            ),
            ("mean wait", format_duration(summary["mean_wait_s"])),
            (
                "effective time",
                f"{summary['effective_training_time']:.2%} of jobs' time was useful",
            ),
            ("preemptions", summary["preemptions"] or None),
            ("restarts", summary["restarts"] or None),
        ]
    )


def _print_jobs(jobs: list[dict[str, Any]]) -> None:
    def at(time_s: float | None) -> str | None:
        return None if time_s is None else format_duration(time_s)

    console().print()
    print_table(
        ["job", "tenant", ">chips", "state", ">submitted", ">started", ">ended", ">interrupted"],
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
