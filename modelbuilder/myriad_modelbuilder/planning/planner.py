"""The two questions that scheduling asks: how could this run, and how fast on these chips?"""

from myriad.resources import Refusal
from myriad_hwsim.collectives import Conditions
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Ranks, TrainingRun
from myriad_modelbuilder.planning.candidate import Candidate, Evaluation, Placement
from myriad_modelbuilder.planning.ideal import IdealChips
from myriad_modelbuilder.planning.refusals import fit_refusal, pool_refusal
from myriad_modelbuilder.planning.space import LayoutSpace
from myriad_modelbuilder.planning.training import evaluate_training, shortlist_training
from myriad_modelbuilder.planning.workload import Workload


def shortlist(
    workload: Workload,
    pools: tuple[Pool, ...],
    between_pools_bytes_per_s: float,
    rivals: int = 3,
) -> tuple[Candidate, ...] | Refusal:
    """Ways to run the workload across exactly these pools, best first on ideal chips.

    They are the `rivals` best that really differ, then the best for each of a few smaller grains.
    """
    (pool,) = pools
    if refusal := pool_refusal(workload, pool, workload.chips):
        return refusal
    chips = IdealChips(pool, workload.chips, workload.segment)
    assert isinstance(workload.task, TrainingRun)
    space = LayoutSpace(workload.task, workload.chips, workload.pins)
    return tuple(shortlist_training(space, chips, rivals)) or fit_refusal(workload, pool)


def evaluate(
    workload: Workload, candidate: Candidate, ranks: Placement, uplink_share: float = 1.0
) -> Evaluation:
    """The candidate on these chips, with this share of their pods' uplinks."""
    ((pool, chips),) = ranks
    assert isinstance(workload.task, TrainingRun)
    placed = Ranks(pool, chips, Conditions(uplink_share))
    return evaluate_training(workload.task, candidate.layout, placed)
