"""The scheduler's two child processes, which fork its workers."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from myriad_modelbuilder.scheduler.queue import demand
from myriad_modelbuilder.scheduler.solver import ProcessSolver

# By name, since the server itself has no need of OR-Tools.
PLACEMENT = "myriad_modelbuilder.scheduler.placement.domain_selection"


class Solvers(NamedTuple):
    searcher: ProcessSolver
    placer: ProcessSolver


@contextmanager
def forked_solvers() -> Iterator[Solvers]:
    """Forks need not import the planner again.

    They get all that is open, so enter this before the home's lock, the ports and gRPC.
    """
    with (
        closing(ProcessSolver(demand.__name__, "fork")) as searcher,
        closing(ProcessSolver(PLACEMENT, "fork")) as placer,
    ):
        yield Solvers(searcher, placer)
