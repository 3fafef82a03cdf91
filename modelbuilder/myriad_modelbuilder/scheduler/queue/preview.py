"""The plan that a job would get on an idle cluster, for a dry run."""

from collections.abc import Mapping

from myriad.resources import Plan
from myriad.specs.any_job import JobSpec
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning import with_totals
from myriad_modelbuilder.scheduler.planning.ranking import ideal_plan
from myriad_modelbuilder.scheduler.queue.demand import Demand


def best_plans(
    spec: JobSpec, demand: Demand, pools: Mapping[str, Pool], failure_rate: float
) -> list[Plan]:
    """The fastest and, if there is another, its runner-up."""
    assert demand.workload is not None
    plans = [
        ideal_plan(demand.workload, candidate, [pools[name] for name in option.pools])
        for size in demand.sizes or (demand,)
        for option in size.options
        for candidate in option.candidates[:2]
    ]
    plans.sort(key=lambda plan: -plan.tokens_per_s)
    return [with_totals(plan, spec, pools, failure_rate) for plan in plans[:2]]
