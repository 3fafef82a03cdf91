"""Keeps the estimator up with the observations, without ever holding up the scheduler."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import structlog

from myriad_hwsim.topology import Pool
from myriad_kernel.core.decisions import NotReady
from myriad_kernel.core.observations import Observation
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.learning.estimator import Estimator, Owner
from myriad_modelbuilder.scheduler.solver import Solver

log = structlog.get_logger()


class _Inputs(NamedTuple):
    """The state never changes either in place, so they are compared by identity."""

    observations: Mapping[Owner, tuple[Observation, ...]]
    pools: Mapping[str, Pool]


class Learner:
    def __init__(self, solver: Solver) -> None:
        self.estimator = Estimator()
        # Counts the refits.
        self.version = 0
        self._solver = solver
        self._known = _Inputs({}, {})
        # What the solver is working on. That is collected first, however much has come since.
        self._asked: _Inputs | None = None

    def catch_up(self, state: ClusterState) -> None:
        """May raise `NotReady`, and `estimator` then stays as it was."""
        if not (state.observations.by_owner or self._known.observations or self._asked):
            return
        latest = _Inputs(state.observations.by_owner, state.inventory.pools)
        if self._asked:
            self._refit(self._asked)
        has_any = latest.observations or self._known.observations
        if has_any and any(new is not old for new, old in zip(latest, self._known, strict=True)):
            self._refit(latest)

    def _refit(self, inputs: _Inputs) -> None:
        (new, pools), (old, old_pools), self._asked = inputs, self._known, inputs
        changed = {
            owner: new.get(owner, ())
            for owner in new.keys() | old.keys()
            if new.get(owner) is not old.get(owner) or pools is not old_pools
        }
        question = partial(self.estimator.refitted, changed, pools)
        try:
            self.estimator = self._solver.answer((Learner, self.version), lambda: question)
        except NotReady:
            raise
        except Exception:
            # Jobs are better planned without the latest runs than not at all.
            log.exception("refit_failed")
        self._known, self._asked = inputs, None
        self.version += 1
