"""The fleet that a serving job's plan stands for, to replay requests on."""

from collections.abc import Mapping
from dataclasses import replace

from myriad.resources import Plan
from myriad.specs.jobs import SimulatedServeSpec
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.workload import Workload
from myriad_modelbuilder.whatif.serving.fleet import Fleet, FleetStage
from myriad_modelbuilder.whatif.serving.replays import most_replicas
from myriad_modelbuilder.whatif.sizing.replica_designs import designs_on, estimate


def given_fleet(spec: SimulatedServeSpec, plan: Plan, pools: Mapping[str, Pool]) -> Fleet:
    """The job's own replicas. They take as many requests as fit and as its target allows."""
    workload = replace(Workload.of(spec), pins=plan.layout)
    design = designs_on(pools[plan.pools[0]], workload, any_size=False)[0]
    if spec.target.tpot:
        design = design.limited_to(estimate(design, "both", spec.target.tpot).concurrency)
    return Fleet((FleetStage(design, spec.replicas),))


def autoscaled(fleet: Fleet, spec: SimulatedServeSpec, start_up_s: float) -> Fleet:
    """The fleet under the job's bounds, or as far as its pool allows."""
    if spec.autoscale is None:
        return fleet
    (stage,) = fleet.stages
    most = min(spec.autoscale.max_replicas, most_replicas(stage.design))
    least = min(spec.autoscale.min_replicas, most)
    bounds = spec.autoscale.model_copy(update={"min_replicas": least, "max_replicas": most})
    first = stage._replace(replicas=bounds.clamp(stage.replicas))
    return Fleet((first,), autoscale=bounds, start_up_s=start_up_s)
