"""Plans for a job on an empty cluster, as `myriad plan` shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from myriad.resources import Plan, Refusal
from myriad.specs.jobs import ModelJobSpec
from myriad_hwsim.catalog import System
from myriad_hwsim.topology import MAX_CHIPS, Pool
from myriad_hwsim.training import Ranks
from myriad_hwsim.training.memory import MOST_RESERVED_SHARE
from myriad_modelbuilder.scheduler.planning.candidate import Candidate
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.plan_fields import THIN_MARGIN
from myriad_modelbuilder.scheduler.planning.planner import evaluate, shortlist
from myriad_modelbuilder.scheduler.planning.pools import group_refusal, pool_groups
from myriad_modelbuilder.scheduler.planning.totals import USUAL_FAILURE_RATE, with_totals
from myriad_modelbuilder.scheduler.planning.workload import Workload


class PlanRanking(NamedTuple):
    plans: list[Plan]  # best first
    refusals: dict[str, Refusal]  # by pool


def rank_plans(
    spec: ModelJobSpec,
    pools: Mapping[str, Pool],
    between_pools_bytes_per_s: float = 5e9,
    each: int = 3,
    failure_rate: float = USUAL_FAILURE_RATE,
) -> PlanRanking:
    """The best `each` plans on the pools that the job names or, if none, on every single pool.

    Across pools, those have the fastest shares of the chips, and other shares have one plan each.
    """
    workload, plans, refusals = Workload.of(spec), [], {}
    for group in pool_groups(spec, pools):
        found = group_refusal(spec, group) or shortlist(
            workload, group, between_pools_bytes_per_s, each
        )
        if isinstance(found, Refusal):
            refusals["+".join(pool.name for pool in group)] = found
            continue
        # A serving layout may be listed again with a smaller group size.
        designs = [candidate.design for candidate in found]
        shares = [candidate.shares for candidate in found]
        for index, candidate in enumerate(found):
            is_shown = candidate.shares == shares[0] or candidate.shares not in shares[:index]
            if is_shown and candidate.design not in designs[:index]:
                plan = ideal_plan(workload, candidate, group)
                plans.append(with_totals(plan, spec, pools, failure_rate))
    plans.sort(key=lambda plan: -plan.tokens_per_s)
    return PlanRanking(plans, refusals)


def with_less_memory(pools: Mapping[str, Pool]) -> dict[str, Pool]:
    """What fits on these has no thin margin on the real ones."""

    def smaller(system: System) -> System:
        # The runtime's reserve shrinks with the chip, and the real one would not get that back.
        memory_bytes = (1 - THIN_MARGIN / (1 - MOST_RESERVED_SHARE)) * system.chip.memory_bytes
        return replace(system, chip=replace(system.chip, memory_bytes=memory_bytes))

    return {name: replace(pool, system=smaller(pool.system)) for name, pool in pools.items()}


def roomy_pool(system: System, chips: int) -> Pool:
    """A pool of the system with so much room that it never constrains a job of `chips` chips."""
    domain = system.chips_per_domain
    domains = min(-(-2 * chips // domain), MAX_CHIPS // domain)
    return Pool(system.name, system, domains * domain)


def ideal_plan(workload: Workload, candidate: Candidate, pools: Sequence[Pool]) -> Plan:
    placement = [
        Ranks(pool, IdealChips(pool, count, workload.segment).chips(group_size))
        for pool, (_, count), group_size in zip(
            pools, candidate.shares, candidate.group_sizes, strict=True
        )
    ]
    return evaluate(workload, candidate, placement).plan
