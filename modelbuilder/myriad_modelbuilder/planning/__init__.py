"""Planning: the ways to run a model on given pools, and how fast each is on given chips.

Everything here is a deterministic function of values that can be pickled.
"""

from myriad_modelbuilder.planning.candidate import Candidate, Evaluation
from myriad_modelbuilder.planning.planner import evaluate, shortlist
from myriad_modelbuilder.planning.totals import with_totals
from myriad_modelbuilder.planning.workload import Workload, resolve_model

__all__ = [
    "Candidate",
    "Evaluation",
    "Workload",
    "evaluate",
    "resolve_model",
    "shortlist",
    "with_totals",
]
