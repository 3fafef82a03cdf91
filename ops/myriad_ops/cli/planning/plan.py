"""`myriad plan`: which layout, on which hardware, how long, at what cost, and how sure?"""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from myriad.errors import InvalidInput
from myriad_ops.cli.inputs import Encoding, SystemFiles
from myriad_ops.cli.output import JsonFlag, note, print_json
from myriad_ops.cli.planning.plan_search import (
    Hardware,
    best_layouts,
    blaming,
    cannot_run,
    launch_of,
    rank_for_rate,
    read_hardware,
    sized_plans,
)
from myriad_ops.cli.planning.plan_terms import Quotes, read_limits
from myriad_ops.cli.planning.planned_job import read_planned_job
from myriad_ops.cli.planning.report_files import CsvOption, HtmlOption, ReportFiles

if TYPE_CHECKING:
    from myriad.specs.jobs import ModelJobSpec
    from myriad_ops.cli.planning.plan_advice import Advice

_MOST_PLANS = 100


class Target(StrEnum):
    MEGATRON = "megatron"
    TORCHTITAN = "torchtitan"
    VLLM = "vllm"
    SBATCH = "sbatch"
    JOB = "job"


def _option(name: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, **more)


def plan(
    job_file: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job to plan.")],
    cluster: Annotated[
        Path | None,
        _option("--cluster", "FILE", "A cluster file. By default, the running server's cluster."),
    ] = None,
    systems: Annotated[
        list[str] | None,
        _option("--system", "NAME", "Plan on this system, with no cluster. May be repeated."),
    ] = None,
    chips: Annotated[
        list[str] | None,
        _option("--chips", "N", "Plan with this many chips instead. May be repeated."),
    ] = None,
    deadline: Annotated[
        str | None,
        _option("--deadline", "TIME", "Find the chips that finish in time: 30d or March 31."),
    ] = None,
    budget: Annotated[
        str | None,
        _option("--budget", "DOLLARS", "Find the fastest plan that costs no more, such as 5M."),
    ] = None,
    rents: Annotated[
        list[str] | None,
        _option("--price", "NAME=DOLLARS", "The rent of one chip for an hour. May be repeated."),
    ] = None,
    purchases: Annotated[
        list[str] | None,
        _option(
            "--purchase-price",
            "NAME=DOLLARS",
            "A server's price with its network, divided by its chips. May be repeated.",
        ),
    ] = None,
    life: Annotated[
        str | None, _option("--life", "YEARS", "How long owned chips last. By default 4.")
    ] = None,
    electricity: Annotated[
        str | None,
        _option("--electricity", "DOLLARS", "A kWh, for owned chips. By default 0.10."),
    ] = None,
    top: Annotated[
        int | None,
        _option(
            "--top", "N", "Show this many plans, whatever their pools.", min=1, max=_MOST_PLANS
        ),
    ] = None,
    emit: Annotated[
        Target | None,
        typer.Option(case_sensitive=False, help="Print only the file that starts a plan."),
    ] = None,
    number: Annotated[
        int | None, _option("--plan", "N", "The plan for --emit. By default the first.", min=1)
    ] = None,
    system_files: SystemFiles = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
    csv: CsvOption = None,
    html: HtmlOption = None,
) -> None:
    """Rank the ways to run a job, with their time, memory, energy and cost.

    With a deadline or a budget, find the chips that each system needs. For a serving job with a
    request_rate, find the cheapest fleets that hold its target.
    """
    from myriad.specs.jobs import SimulatedServeSpec
    from myriad_ops.cli.planning.plan_advice import advise

    if number and not emit:
        raise InvalidInput("--plan goes with --emit.")
    files, limits = ReportFiles(csv, html), read_limits(deadline, budget)
    files.check([job_file, cluster, *(system_files or ())])
    systems = [name.strip() for given in systems or () for name in given.split(",")]
    job = read_planned_job(job_file, needs_chips=not (limits or chips))
    spec = job.spec.model_copy(update={"pool": None, "pools": ()}) if systems else job.spec
    specs = [_with_chips(spec, count) for count in dict.fromkeys(chips or ())] or _sizes_of(spec)
    hardware = read_hardware(cluster, systems, system_files, specs, any_size=bool(limits))
    quotes = Quotes(rents or (), purchases or (), life, electricity)
    hardware = hardware._replace(pools=quotes.applied_to(hardware.pools, hardware.is_on_offer))
    if limits:
        with blaming(job_file, "Finding chip counts"):
            counts = [it.chips for it in specs] if chips else []
            plans, refusals = sized_plans(spec, hardware, limits, counts)
    elif rated := [it for it in specs if isinstance(it, SimulatedServeSpec) and it.request_rate]:
        choices, refusals = rank_for_rate(job_file, rated, hardware, not (job.has_chips or chips))
        plans = [choice.plan for choice in choices]
    else:
        with blaming(job_file, "Searching layouts"):
            comparing = len(specs) * (len(hardware.pools) if systems else 1) > 1
            plans, refusals = best_layouts(specs, hardware, top, comparing)
    advice = advise(spec, plans[:top], refusals, hardware, limits, job.assumes_tpot)
    if emit and plans:
        _emit(emit, number or 1, advice, hardware, as_json)
    else:
        _show(advice, hardware, as_json)
    if not plans:
        raise cannot_run(job_file, refusals, job.assumes_tpot and advice.is_fleet, bool(limits))
    _write(files, spec.name or job_file.name, advice, hardware)


def _show(advice: "Advice", hardware: Hardware, as_json: bool) -> None:
    from myriad_ops.cli.planning.plan_printing import print_advice

    launch = launch_of(advice.spec, advice.plans[0], hardware.pools) if advice.plans else None
    if as_json:
        print_json(advice.document() | {"megatron": launch and launch.document()})
    elif advice.plans:
        print_advice(advice, launch)


def _emit(target: Target, number: int, advice: "Advice", hardware: Hardware, as_json: bool) -> None:
    from myriad.units import counted
    from myriad_modelbuilder.scheduler.planning.launch.scripts import emit

    if number > len(advice.plans):
        raise InvalidInput(
            f"--plan {number}: the job has only {counted(len(advice.plans), 'plan')}. "
            "Give the options that listed it, such as --top."
        )
    chosen = advice.plans[number - 1]
    try:
        text = emit(target.value, advice.spec, chosen, hardware.pools)
    except InvalidInput as error:
        raise InvalidInput(f"--emit {target}, plan {number}: {error}") from None
    if as_json:
        print_json({"plan": chosen, "text": text, "simulated": True})
    else:
        sys.stdout.write(text)
    for warning in chosen.warnings:
        note(warning)


def _write(files: ReportFiles, title: str, advice: "Advice", hardware: Hardware) -> None:
    from myriad_ops.reports.fleets import fleets_sheet
    from myriad_ops.reports.plans import plans_sheet
    from myriad_ops.reports.purchase import purchase_page

    sheet: Any = fleets_sheet if advice.is_fleet else plans_sheet
    files.write(lambda: sheet(advice.plans), lambda: purchase_page(title, advice, hardware.pools))


def _with_chips(spec: "ModelJobSpec", chips: str) -> "ModelJobSpec":
    from myriad.validation import validate

    try:
        return validate(type(spec), spec.at_size(spec.chips).model_dump() | {"chips": chips})
    except InvalidInput as error:
        raise InvalidInput(f"--chips {chips[:40]}: {error}") from None


def _sizes_of(spec: "ModelJobSpec") -> "list[ModelJobSpec]":
    """Of a range: its first doublings, and its top."""
    most = max(spec.most_chips // (spec.segment or 1) * (spec.segment or 1), spec.chips)
    counts = {min(spec.chips << doublings, most) for doublings in range(7)} | {most}
    return [spec.at_size(count) for count in sorted(counts)]
