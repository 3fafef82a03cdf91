"""The hardware to plan on and a job's plans there, for `plan`, `replay` and the console."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from myriad.errors import InvalidInput, MyriadError, Unavailable
from myriad_ops.cli.inputs import read_cluster, system_paths
from myriad_ops.cli.output import console
from myriad_ops.cli.planning.plan_view import describe_refusal
from myriad_ops.cli.planning.planned_job import ASSUMED_TPOT_S

if TYPE_CHECKING:
    from myriad.resources import Plan, PoolCorrections, Refusal
    from myriad.specs.cluster import ClusterSpec
    from myriad.specs.jobs import ModelJobSpec, SimulatedServeSpec
    from myriad_hwsim.topology import Pool
    from myriad_modelbuilder.scheduler.planning.launch.settings import Launch
    from myriad_modelbuilder.scheduler.planning.ranking import PlanRanking
    from myriad_modelbuilder.whatif.sizing.chip_counts import Limits
    from myriad_modelbuilder.whatif.sizing.fleets import PlannedFleet

_USUAL_TOP = 5
# What a layout with memory to spare may lose against the fastest, and still be preferred.
_PRICE_OF_ROOM = 1.05

Refusals = list[tuple[str, "Refusal"]]


class Hardware(NamedTuple):
    pools: Mapping[str, "Pool"]
    between_pools_bytes_per_s: float
    failure_rate: float
    # Systems that are yet to be rented or bought, as against a cluster that exists.
    is_on_offer: bool = False


def rank_layouts(
    job_file: Path,
    specs: Sequence["ModelJobSpec"],
    hardware: Hardware,
) -> tuple[list["Plan"], Refusals]:
    with blaming(job_file, "Searching layouts"):
        return best_layouts(specs, hardware)


def best_layouts(
    specs: Sequence["ModelJobSpec"],
    hardware: Hardware,
    top: int | None = None,
    comparing: bool = False,
) -> tuple[list["Plan"], Refusals]:
    """Fastest first."""
    from myriad.specs.jobs import SimulatedServeSpec
    from myriad_modelbuilder.whatif.sizing.concurrency import rank_within

    each = top or (1 if comparing else _USUAL_TOP)
    rank = partial(_ranked, hardware, each)
    rankings = [
        rank_within(spec.target.tpot, spec, hardware.pools, rank)
        if isinstance(spec, SimulatedServeSpec) and spec.target.tpot and not spec.concurrency
        else rank(spec, hardware.pools)
        for spec in specs
    ]
    plans = [plan for ranking in rankings for plan in ranking.plans]
    refusals = [item for ranking in rankings for item in ranking.refusals.items()]
    return _shown(plans, top, 0 if comparing else _USUAL_TOP), refusals


def sized_plans(
    spec: "ModelJobSpec", hardware: Hardware, limits: "Limits", counts: Sequence[int] = ()
) -> tuple[list["Plan"], Refusals]:
    from myriad.specs.jobs import TrainingSpec
    from myriad_modelbuilder.whatif.sizing.chip_counts import size_job

    if not isinstance(spec, TrainingSpec):
        raise InvalidInput(
            "--deadline and --budget size a training job. To size serving, leave them out, and "
            "give a request_rate."
        )
    rank = partial(_ranked_to_fit, hardware)
    plans, refusals = size_job(spec, hardware.pools, rank, limits, counts, hardware.is_on_offer)
    return plans, list(refusals.items())


def _ranked_to_fit(
    hardware: Hardware, spec: "ModelJobSpec", pools: Mapping[str, "Pool"]
) -> "PlanRanking":
    """An order should not rest on a layout that may not fit, if one that will is nearly as fast."""
    ranking = _ranked(hardware, 1, spec, pools)
    roomier = roomier_plan(spec, ranking.plans, hardware)
    if roomier is None or roomier.step_s > _PRICE_OF_ROOM * ranking.plans[0].step_s:
        return ranking
    return _ranked(hardware, 1, spec.model_copy(update={"layout": roomier.layout}), pools)


def roomier_plan(
    spec: "ModelJobSpec", plans: Sequence["Plan"], hardware: Hardware
) -> "Plan | None":
    """If the best plan has little memory to spare, the fastest on its chips that has more."""
    from myriad.specs.jobs import TrainingSpec
    from myriad_modelbuilder.scheduler.planning.ranking import with_less_memory

    if not (isinstance(spec, TrainingSpec) and plans and plans[0].warnings) or plans[0].shares[1:]:
        return None
    (share,) = plans[0].shares
    same_chips = spec.model_copy(update={"chips": share.chips})
    pools = with_less_memory({share.pool: hardware.pools[share.pool]})
    return next(iter(_ranked(hardware, 1, same_chips, pools).plans), None)


def _ranked(
    hardware: Hardware, each: int, spec: "ModelJobSpec", pools: Mapping[str, "Pool"]
) -> "PlanRanking":
    from myriad_modelbuilder.scheduler.planning.ranking import rank_plans

    return rank_plans(spec, pools, hardware.between_pools_bytes_per_s, each, hardware.failure_rate)


def rank_for_rate(
    job_file: Path, specs: Sequence["SimulatedServeSpec"], hardware: Hardware, any_size: bool
) -> tuple[list["PlannedFleet"], Refusals]:
    """Cheapest first."""
    from myriad_modelbuilder.whatif.sizing.fleet_plans import running_cost
    from myriad_modelbuilder.whatif.sizing.fleets import rank_fleets

    pools, link_bytes_per_s = hardware.pools, hardware.between_pools_bytes_per_s
    with blaming(job_file, "Sizing fleets"):
        rankings = [rank_fleets(it, pools, link_bytes_per_s, any_size=any_size) for it in specs]
    choices = [choice for ranking in rankings for choice in ranking.choices]
    refusals = [item for ranking in rankings for item in ranking.refusals.items()]
    return sorted(choices, key=lambda choice: running_cost(choice.fleet.stages)), refusals


def launch_of(spec: "ModelJobSpec", best: "Plan", pools: Mapping[str, "Pool"]) -> "Launch | None":
    """Megatron-LM trains on one kind of chip, so other plans have no flags."""
    from myriad.specs.jobs import TrainingSpec
    from myriad_modelbuilder.scheduler.planning import megatron_launch

    if not isinstance(spec, TrainingSpec):
        return None
    return megatron_launch(spec, best, pools[best.pools[0]].system)


def cannot_run(
    job_file: Path, refusals: Refusals, assumes_tpot: bool = False, has_limits: bool = False
) -> MyriadError:
    reasons = "".join(f"\n  {pool}: {describe_refusal(it, has_limits)}" for pool, it in refusals)
    if assumes_tpot:
        reasons += f"\nThe job has no target.tpot, so {ASSUMED_TPOT_S * 1e3:g}ms was assumed."
    terms = " on those terms" * has_limits
    return MyriadError(f"{job_file} cannot run{terms}.{reasons}", "JOB_CANNOT_RUN")


@contextmanager
def blaming(job_file: Path, doing: str) -> Iterator[None]:
    """Shows what is being done, and names the file in any complaint."""
    try:
        with console(stderr=True).status(doing):
            yield
    except InvalidInput as error:
        raise InvalidInput(f"{job_file}: {error}", error.reason) from None


def read_hardware(
    cluster: Path | None,
    systems: Sequence[str] = (),
    system_files: Sequence[Path] | None = None,
    specs: Sequence["ModelJobSpec"] = (),
    any_size: bool = False,
) -> Hardware:
    if cluster and systems:
        raise InvalidInput("Give either --cluster or --system, not both.")
    if systems:
        return roomy_hardware(systems, system_paths(system_files), specs, any_size)
    if system_files:
        raise InvalidInput("--system-file goes with --system. A cluster lists its own `systems`.")
    hardware = cluster_hardware(read_cluster(cluster)) if cluster else _running_hardware()
    real = {name: pool for name, pool in hardware.pools.items() if pool.nodes}
    # As the scheduler does, a program goes to machines unless it names another pool.
    goes_to_real = specs and hasattr(specs[0], "command") and not specs[0].named_pools
    return hardware._replace(pools=real) if real and goes_to_real else hardware


def cluster_hardware(
    spec: "ClusterSpec", corrections: Sequence["PoolCorrections"] = ()
) -> Hardware:
    from myriad_kernel.core.inventory import build_pools
    from myriad_modelbuilder.scheduler.planning.corrections import corrected
    from myriad_modelbuilder.scheduler.planning.pools import without_spares

    usable = without_spares(spec, build_pools(spec))
    pools = {name: corrected(pool, corrections) for name, pool in usable.items()}
    link_bytes_per_s = spec.between_pools_gbytes_per_s_per_chip * 1e9
    return Hardware(pools, link_bytes_per_s, spec.policy.expected_failure_rate)


def roomy_hardware(
    systems: Sequence[str],
    overrides: Sequence[Path | Mapping[str, Any]],
    specs: Sequence["ModelJobSpec"],
    any_size: bool = False,
) -> Hardware:
    """A pool of each system, large enough for any of the jobs."""
    from myriad.specs.cluster import ClusterSpec
    from myriad_hwsim.catalog import load_catalog
    from myriad_hwsim.topology import MAX_CHIPS
    from myriad_modelbuilder.scheduler.planning.ranking import roomy_pool
    from myriad_modelbuilder.scheduler.planning.totals import USUAL_FAILURE_RATE

    catalog = load_catalog(overrides)
    most = max(spec.gangs * spec.chips for spec in specs)
    if any_size or getattr(specs[0], "request_rate", None):
        most = MAX_CHIPS
    pools = [roomy_pool(catalog[name], most) for name in systems]
    usual = ClusterSpec.model_fields["between_pools_gbytes_per_s_per_chip"].default
    return Hardware({pool.name: pool for pool in pools}, usual * 1e9, USUAL_FAILURE_RATE, True)


def _running_hardware() -> Hardware:
    import myriad

    try:
        with myriad.Client() as client:
            return cluster_hardware(client.cluster().spec, client.observations().corrections)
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
