"""`myriad plan`: which layout, on which hardware, how long, at what cost, and how sure?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from myriad.errors import InvalidInput, MyriadError, Unavailable
from myriad_ops.cli.inputs import SystemFiles, read_cluster, system_overrides
from myriad_ops.cli.output import JsonFlag, console, note, print_json
from myriad_ops.cli.plan_view import explain_choice, print_ranking
from myriad_ops.cli.report_files import CsvOption, HtmlOption, ReportFiles

if TYPE_CHECKING:
    from myriad.resources import Plan, Refusal
    from myriad.specs.cluster import ClusterSpec
    from myriad.specs.jobs import ModelJobSpec
    from myriad_hwsim.topology import Pool
    from myriad_modelbuilder.planning.megatron import Launch

_USUAL_TOP = 5
_MOST_PLANS = 100


class _Hardware(NamedTuple):
    pools: Mapping[str, "Pool"]
    between_pools_bytes_per_s: float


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
    as_json: JsonFlag = False,
    csv: CsvOption = None,
    html: HtmlOption = None,
) -> None:
    """Rank the ways to run a job, with their time, memory, energy and cost."""
    from myriad_modelbuilder.planning.ranking import rank_plans
    from myriad_ops.reports.plans import plans_page, plans_sheet

    files = ReportFiles(csv, html)
    files.check([job_file, cluster, *(system_files or ())])
    spec = _read_job(job_file)
    if systems:
        spec = spec.model_copy(update={"pool": None, "pools": ()})
    specs = [_with_chips(spec, count) for count in dict.fromkeys(chips or ())] or [spec]
    hardware = _hardware(cluster, systems or [], system_files, specs)
    comparing = len(specs) * len(systems or [cluster]) > 1
    each = top or (1 if comparing else _USUAL_TOP)

    plans: list[Plan] = []
    refusals: list[tuple[str, Refusal]] = []
    for sized in specs:
        try:
            ranking = rank_plans(sized, *hardware, each)
        except InvalidInput as error:
            raise InvalidInput(f"{job_file}: {error}", error.reason) from None
        plans += ranking.plans
        refusals += ranking.refusals.items()
    plans = _shown(plans, top, 0 if comparing else _USUAL_TOP)
    launch = _launch(spec, plans[0], hardware.pools) if plans else None

    if as_json:
        refused = [{"pool": pool, **refusal.model_dump(mode="json")} for pool, refusal in refusals]
        megatron = launch._asdict() if launch else None
        print_json({"plans": plans, "refusals": refused, "megatron": megatron, "simulated": True})
    elif plans:
        _print(spec, plans, launch)
        for pool, refusal in refusals:
            note(f"Not on {pool}: {refusal}")
    if not plans:
        reasons = "".join(f"\n  {pool}: {refusal}" for pool, refusal in refusals)
        raise MyriadError(f"{job_file} cannot run.{reasons}", "JOB_CANNOT_RUN")
    title, work = spec.name or job_file.name, f"{spec.model.name}, {_describe_work(spec)}."
    files.write(
        lambda: plans_sheet(plans), lambda: plans_page(title, work, plans, refusals, launch)
    )


def _read_job(path: Path) -> "ModelJobSpec":
    from myriad.specs.jobs import GangSpec
    from myriad.specs.loading import load_job
    from myriad_modelbuilder.planning import resolve_model

    spec = load_job(path)
    if isinstance(spec, GangSpec):
        raise InvalidInput(
            f"{path}: a gang runs no model, so there is nothing to plan. "
            "Give a train, finetune or serve job."
        )
    try:
        return resolve_model(spec)
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}", error.reason) from None


def _with_chips(spec: "ModelJobSpec", chips: str) -> "ModelJobSpec":
    from myriad.validation import validate

    try:
        return validate(type(spec), spec.model_dump() | {"chips": chips})
    except InvalidInput as error:
        raise InvalidInput(f"--chips {chips[:40]}: {error}") from None


def _hardware(
    cluster: Path | None,
    systems: Sequence[str],
    system_files: Sequence[Path] | None,
    specs: Sequence["ModelJobSpec"],
) -> _Hardware:
    from myriad_hwsim.catalog import load_catalog
    from myriad_kernel.inventory import build_pools
    from myriad_modelbuilder.planning.ranking import roomy_pool

    if cluster and systems:
        raise InvalidInput("Give either --cluster or --system, not both.")
    if systems:
        catalog = load_catalog(system_overrides(system_files))
        most = max(spec.gangs * spec.chips for spec in specs)
        pools = [roomy_pool(catalog[name], most) for name in systems]
        return _Hardware({pool.name: pool for pool in pools}, between_pools_bytes_per_s=0)
    if system_files:
        raise InvalidInput("--system-file goes with --system. A cluster lists its own `systems`.")
    spec = read_cluster(cluster) if cluster else _running_cluster()
    return _Hardware(build_pools(spec), spec.between_pools_gbytes_per_s_per_chip * 1e9)


def _running_cluster() -> "ClusterSpec":
    import myriad

    try:
        with myriad.Client() as client:
            return client.cluster().spec
    except Unavailable as error:
        hint = "To plan without a server, give --cluster FILE or --system NAME."
        raise Unavailable(f"{error} {hint}", error.reason) from None


def _shown(plans: Sequence["Plan"], top: int | None, usual: int) -> list["Plan"]:
    """The best `top`; or else the best `usual`, and the best of every pool and chip count."""
    ranked = sorted(plans, key=lambda plan: -plan.tokens_per_s)
    if top:
        return ranked[:top]
    homes = [[(share.pool, share.chips) for share in plan.shares] for plan in ranked]
    return [plan for at, plan in enumerate(ranked) if at < usual or homes[at] not in homes[:at]]


def _launch(spec: "ModelJobSpec", best: "Plan", pools: Mapping[str, "Pool"]) -> "Launch | None":
    """Megatron-LM trains on one kind of chip, so other plans have no flags."""
    from myriad_hwsim.training import TrainingRun
    from myriad_modelbuilder.planning import Workload
    from myriad_modelbuilder.planning.megatron import megatron_launch
    from myriad_modelbuilder.planning.space import training_layout

    run = Workload.of(spec).task
    if len(best.pools) > 1 or not isinstance(run, TrainingRun):
        return None
    layout = training_layout(run, **best.layout.model_dump())
    return megatron_launch(run, layout, pools[best.pools[0]].system)


def _print(spec: "ModelJobSpec", plans: Sequence["Plan"], launch: "Launch | None") -> None:
    out = console()
    out.print(f"{spec.model.name}, {_describe_work(spec)}. All figures are simulated.\n")
    print_ranking(plans)
    if len({sum(share.chips for share in it.shares) for it in plans}) == 1 < len(plans):
        out.print(f"\n{explain_choice(plans[0], plans[1])}")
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
    return f"{spec.precision}, {steps} of {spec.global_batch:,} × {spec.seq_len:,} tokens"
