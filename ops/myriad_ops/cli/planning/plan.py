"""`myriad plan`: which layout, on which hardware, how long, at what cost, and how sure?"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from myriad.errors import InvalidInput
from myriad_ops.cli.inputs import Encoding, SystemFiles
from myriad_ops.cli.output import JsonFlag, console, note, print_json
from myriad_ops.cli.planning.fleet_view import print_fleets
from myriad_ops.cli.planning.plan_search import (
    Refusals,
    cannot_run,
    launch_of,
    rank_for_rate,
    rank_layouts,
    read_hardware,
)
from myriad_ops.cli.planning.plan_view import explain_choice, print_ranking, ranking_legend
from myriad_ops.cli.planning.planned_job import read_planned_job
from myriad_ops.cli.planning.report_files import CsvOption, HtmlOption, ReportFiles

if TYPE_CHECKING:
    from myriad.resources import Plan
    from myriad.specs.jobs import ModelJobSpec, SimulatedServeSpec
    from myriad_modelbuilder.scheduler.planning.launch.settings import Launch
    from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan

_MOST_PLANS = 100


def plan(
    job_file: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job to plan.")],
    cluster: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A cluster file. By default, the running server's cluster."
        ),
    ] = None,
    systems: Annotated[
        list[str] | None,
        typer.Option(
            "--system",
            metavar="NAME",
            help="Plan on this system, with no cluster. May be repeated.",
        ),
    ] = None,
    chips: Annotated[
        list[str] | None,
        typer.Option(metavar="N", help="Plan with this many chips instead. May be repeated."),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=_MOST_PLANS, help="Show this many plans, whatever their pools."
        ),
    ] = None,
    system_files: SystemFiles = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
    csv: CsvOption = None,
    html: HtmlOption = None,
) -> None:
    """Rank the ways to run a job, with their time, memory, energy and cost.

    For a serving job with a request_rate, find the cheapest fleets that hold its target.
    """
    from myriad.specs.jobs import SimulatedServeSpec

    files = ReportFiles(csv, html)
    files.check([job_file, cluster, *(system_files or ())])
    spec, has_chips = read_planned_job(job_file)
    if systems:
        spec = spec.model_copy(update={"pool": None, "pools": ()})
    specs = [_with_chips(spec, count) for count in dict.fromkeys(chips or ())] or [spec]
    hardware = read_hardware(cluster, systems or [], system_files, specs)
    if rated := [it for it in specs if isinstance(it, SimulatedServeSpec) and it.request_rate]:
        choices, refusals = rank_for_rate(job_file, rated, hardware, not (has_chips or chips))
        _show_fleets(
            job_file, rated[0], [it.plan for it in choices[:top]], refusals, as_json, files
        )
    else:
        comparing = len(specs) * len(systems or [cluster]) > 1
        plans, refusals = rank_layouts(job_file, specs, hardware, top, comparing)
        launch = launch_of(spec, plans[0], hardware.pools) if plans else None
        _show_layouts(job_file, spec, plans, refusals, launch, as_json, files)


def _print_document(plans: Sequence["Plan"], refusals: Refusals, launch: "Launch | None") -> None:
    refused = [{"pool": pool, **refusal.model_dump(mode="json")} for pool, refusal in refusals]
    megatron = launch.document() if launch else None
    print_json({"plans": plans, "refusals": refused, "megatron": megatron, "simulated": True})


def _show_layouts(
    job_file: Path,
    spec: "ModelJobSpec",
    plans: Sequence["Plan"],
    refusals: Refusals,
    launch: "Launch | None",
    as_json: bool,
    files: ReportFiles,
) -> None:
    from myriad_ops.reports.plans import plans_page, plans_sheet

    if as_json:
        _print_document(plans, refusals, launch)
    elif plans:
        _print(spec, plans, launch)
        for pool, refusal in refusals:
            note(f"No plan on {pool}: {refusal}")
    if not plans:
        raise cannot_run(job_file, refusals)
    title, work = spec.name or job_file.name, f"{spec.model.name}, {_describe_work(spec)}."
    files.write(
        lambda: plans_sheet(plans), lambda: plans_page(title, work, plans, refusals, launch)
    )


def _show_fleets(
    job_file: Path,
    spec: "SimulatedServeSpec",
    plans: Sequence["FleetPlan"],
    refusals: Refusals,
    as_json: bool,
    files: ReportFiles,
) -> None:
    from myriad_ops.reports.fleets import fleets_page, fleets_sheet

    if as_json:
        _print_document(plans, refusals, None)
    elif plans:
        print_fleets(spec, plans)
        for pool, refusal in refusals:
            note(f"No prefill+decode plan on {pool}: {refusal}")
    if not plans:
        raise cannot_run(job_file, refusals)
    title = spec.name or job_file.name
    files.write(lambda: fleets_sheet(plans), lambda: fleets_page(title, spec, plans, refusals))


def _with_chips(spec: "ModelJobSpec", chips: str) -> "ModelJobSpec":
    from myriad.validation import validate

    try:
        return validate(type(spec), spec.model_dump() | {"chips": chips})
    except InvalidInput as error:
        raise InvalidInput(f"--chips {chips[:40]}: {error}") from None


def _print(spec: "ModelJobSpec", plans: Sequence["Plan"], launch: "Launch | None") -> None:
    out = console()
    out.print(f"{spec.model.name}, {_describe_work(spec)}. All figures are simulated.\n")
    print_ranking(plans)
    if len({sum(share.chips for share in it.shares) for it in plans}) == 1 < len(plans):
        out.print(f"\n{explain_choice(plans[0], plans[1])}")
    out.print(f"\n{ranking_legend(plans)}", style="dim")
    if launch:
        out.print("\nMegatron-LM flags for plan 1:", style="bold")
        print(" \\\n".join(f"  {flag}" for flag in launch.flags))
        for text in launch.notes:
            out.print(text)


def _describe_work(spec: "ModelJobSpec") -> str:
    from myriad.specs.jobs import SimulatedServeSpec, TrainingSpec
    from myriad.units import counted

    if isinstance(spec, SimulatedServeSpec):
        replicas = counted(spec.replicas, "replica")
        tokens = f"{spec.input_tokens:,} tokens in and {spec.output_tokens:,} out"
        return f"{spec.precision}, {replicas}, {tokens}"
    assert isinstance(spec, TrainingSpec)
    steps = counted(spec.total_steps, "step")
    batch = counted(spec.global_batch, "sequence")
    return f"{spec.precision}, {steps}, each of {batch} of {spec.seq_len:,} tokens"
