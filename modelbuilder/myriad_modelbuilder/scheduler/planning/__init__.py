"""Planning: the ways to run a model on given pools, and how fast each is on given chips.

Everything here is a deterministic function of values that can be pickled.
"""

from myriad_modelbuilder.scheduler.planning.candidate import Candidate, Evaluation
from myriad_modelbuilder.scheduler.planning.launch.megatron import megatron_launch
from myriad_modelbuilder.scheduler.planning.planner import evaluate, shortlist
from myriad_modelbuilder.scheduler.planning.totals import with_totals
from myriad_modelbuilder.scheduler.planning.workload import Workload, resolve_model

__all__ = [
    "Candidate",
    "Evaluation",
    "Workload",
    "evaluate",
    "megatron_launch",
    "resolve_model",
    "shortlist",
    "with_totals",
]
