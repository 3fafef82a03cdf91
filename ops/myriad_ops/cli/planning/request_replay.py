"""`myriad replay` for a trace of requests, which runs on one of a serving job's plans."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from myriad.errors import InvalidInput
from myriad.units import counted, format_duration
from myriad_ops.cli.output import console, note, print_json, print_table
from myriad_ops.cli.planning.fleet_view import describe_model, describe_target
from myriad_ops.cli.planning.importing import parse_assignments
from myriad_ops.cli.planning.plan_search import Hardware, cannot_run, rank_for_rate, rank_layouts
from myriad_ops.cli.planning.planned_job import read_planned_job
from myriad_ops.cli.planning.report_files import ReportFiles

if TYPE_CHECKING:
    from myriad.specs.jobs import SimulatedServeSpec
    from myriad_modelbuilder.whatif.serving.fleet import Fleet
    from myriad_modelbuilder.whatif.serving.replays import RequestReplay
    from myriad_modelbuilder.whatif.serving.traffic import Requests


def load_requests(
    path: Path, column: Sequence[str] | None, unit: Sequence[str] | None
) -> "Requests":
    from myriad_modelbuilder.whatif.serving.request_traces import read_requests

    columns, units = parse_assignments("--column", column), parse_assignments("--unit", unit)
    trace = read_requests(path, columns, units)
    for line in trace.summary():
        note(line)
    return trace.traffic


def replay_on_job(
    traffic: "Requests", job_file: Path, hardware: Hardware, rank: int, start_up_s: float
) -> tuple["SimulatedServeSpec", "RequestReplay"]:
    from myriad.specs.jobs import SimulatedServeSpec
    from myriad_modelbuilder.whatif.serving.replays import replay_requests
    from myriad_modelbuilder.whatif.sizing.fleet_plans import autoscaled

    spec, has_chips, _ = read_planned_job(job_file)
    if not isinstance(spec, SimulatedServeSpec):
        raise InvalidInput(f"{job_file}: requests are replayed on a job of `kind: serve`.")
    if not (has_chips or spec.request_rate):
        spec = _for_the_mean(spec, traffic)
    fleets = _fleets(job_file, spec, hardware, has_chips)
    if rank > len(fleets):
        raise InvalidInput(f"--plan {rank}: {job_file} has only {counted(len(fleets), 'plan')}.")
    fleet = autoscaled(fleets[rank - 1], spec, start_up_s)
    with console(stderr=True).status("Replaying"):
        return spec, replay_requests(fleet, traffic, spec.target)


def show_replay(
    title: str,
    spec: "SimulatedServeSpec",
    replay: "RequestReplay",
    as_json: bool,
    files: ReportFiles,
) -> None:
    from myriad_modelbuilder.whatif.serving.replays import REQUEST_COLUMNS, request_rows, summary
    from myriad_modelbuilder.whatif.sizing.fleet_plans import stage_plan
    from myriad_ops.reports import requests as report

    fleet, outcome, fixed = replay
    start_up = f" Start-up takes {format_duration(fleet.start_up_s)}." if fleet.autoscale else ""
    subtitle = (
        f"{describe_model(spec)}: {counted(len(outcome.traffic), 'request')}. "
        f"The target is {describe_target(spec.target)}.{start_up}"
    )
    files.write(
        lambda: (REQUEST_COLUMNS, request_rows(outcome)),
        lambda: report.requests_page(title, subtitle, replay),
    )
    if as_json:
        print_json(
            {
                "summary": summary(outcome) | {"saving": replay.saving},
                "smallest_fixed": fixed and summary(fixed),
                "stages": [stage_plan(stage) for stage in fleet.stages],
                "target": spec.target,
                "autoscale": fleet.autoscale,
                "start_up_s": fleet.start_up_s if fleet.autoscale else None,
                "simulated": True,
            }
        )
        return
    console().print(subtitle)
    for table in (report.stages_table(replay), report.figures_table(replay)):
        console().print()
        print_table(*table.plain())
    console().print(f"\n{report.verdict(replay)}")


def _for_the_mean(spec: "SimulatedServeSpec", traffic: "Requests") -> "SimulatedServeSpec":
    means = {
        "request_rate": float(f"{len(traffic) / max(traffic.span_s, 1):.3g}"),
        "input_tokens": round(traffic.input_tokens.mean()),
        "output_tokens": round(traffic.output_tokens.mean()),
    }
    listed = ", ".join(f"{name} {mean:,}" for name, mean in means.items())
    note(f"The job has no chips or request_rate, so it is planned for the trace's means: {listed}.")
    return spec.model_copy(update=means)


def _fleets(
    job_file: Path, spec: "SimulatedServeSpec", hardware: Hardware, has_chips: bool
) -> list["Fleet"]:
    """In the order in which `myriad plan` lists them."""
    from myriad_modelbuilder.whatif.sizing.fleet_plans import given_fleet

    if spec.request_rate:
        choices, refusals = rank_for_rate(job_file, [spec], hardware, any_size=not has_chips)
        fleets = [choice.fleet for choice in choices]
    else:
        plans, refusals = rank_layouts(job_file, [spec], hardware)
        fleets = [
            given_fleet(spec, plan, hardware.pools, hardware.between_pools_bytes_per_s)
            for plan in plans
        ]
    if not fleets:
        raise cannot_run(job_file, refusals)
    return fleets
