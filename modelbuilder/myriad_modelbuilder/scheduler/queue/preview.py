"""The plan that a job would get on an idle cluster, for a dry run."""

from collections.abc import Mapping

from myriad.resources import Plan
from myriad.specs.any_job import JobSpec
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning import with_totals
from myriad_modelbuilder.scheduler.planning.ranking import ideal_plan
from myriad_modelbuilder.scheduler.queue.demand import Demand


def best_plan(
    spec: JobSpec, demand: Demand, pools: Mapping[str, Pool], failure_rate: float
) -> Plan:
    assert demand.workload is not None
    plans = (
        ideal_plan(demand.workload, option.candidates[0], [pools[name] for name in option.pools])
        for option in demand.options
    )
    return with_totals(max(plans, key=lambda plan: plan.tokens_per_s), spec, pools, failure_rate)
