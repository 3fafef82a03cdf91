"""The corrections that each tenant's plans get in each real pool."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median

import numpy as np

from myriad.errors import InvalidInput
from myriad.resources import PoolCorrections
from myriad.specs.any_job import JobSpec
from myriad_hwsim.catalog.system import Observed
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Ranks, TrainingRun
from myriad_hwsim.training.estimate import step_parts_s
from myriad_kernel.core.observations import Observation
from myriad_kernel.core.tasks import tasks_of
from myriad_modelbuilder.scheduler.learning.fitting import Run, fit
from myriad_modelbuilder.scheduler.planning.space import training_layout
from myriad_modelbuilder.scheduler.planning.workload import task_of

_FEWEST_RUNS = 2
# No one of three can pull their median outside the range of the other two.
_FEWEST_TENANTS = 3

# (tenant, pool)
Owner = tuple[str, str]


@dataclass(frozen=True)
class Estimator:
    """A workload carries its corrections, so no cache can answer with another version's."""

    fits: Mapping[Owner, PoolCorrections] = field(default_factory=dict)
    # For tenants with too few runs of their own, by pool.
    shared: Mapping[str, PoolCorrections] = field(default_factory=dict)

    def corrections_for(self, tenant: str, spec: JobSpec) -> tuple[PoolCorrections, ...]:
        """None for a job with no planned program, whose plans then outlast every refit."""
        return self.corrections_of(tenant) if self.fits and tasks_of(spec).total_steps else ()

    def corrections_of(self, tenant: str) -> tuple[PoolCorrections, ...]:
        own = {pool: its for (owner, pool), its in self.fits.items() if owner == tenant}
        return tuple(its for _, its in sorted({**self.shared, **own}.items()))

    def refitted(
        self, changed: Mapping[Owner, tuple[Observation, ...]], pools: Mapping[str, Pool]
    ) -> "Estimator":
        """Each tenant is fitted alone, so that its scripts can skew nobody's plans but its own."""
        fits = {owner: its for owner, its in self.fits.items() if owner not in changed}
        for (tenant, name), observations in changed.items():
            runs = list(_runs(observations, pools[name])) if name in pools else []
            if len(runs) >= _FEWEST_RUNS:
                factors = fit(runs)._asdict()
                fits[tenant, name] = PoolCorrections(pool=name, runs=len(runs), **factors)
        by_pool: dict[str, list[PoolCorrections]] = {}
        for its in fits.values():
            by_pool.setdefault(its.pool, []).append(its)
        enough = (each for each in by_pool.values() if len(each) >= _FEWEST_TENANTS)
        return Estimator(fits, {each[0].pool: _median_of(each) for each in enough})


def _median_of(fits: list[PoolCorrections]) -> PoolCorrections:
    factors = {name: median(getattr(its, name) for its in fits) for name in Observed._fields}
    return PoolCorrections(pool=fits[0].pool, is_shared=True, **factors)


def _runs(observations: tuple[Observation, ...], pool: Pool) -> Iterator[Run]:
    """Predicted afresh, since the simulator and the pool may both have changed."""
    tray_chips = pool.system.chips_per_tray
    for each in observations:
        fits_pool = len(each.places) <= pool.trays and max(map(max, each.places)) < tray_chips
        if each.system != pool.system.name or not fits_pool:
            continue
        # A real pool's machines are alike in how they are wired, so any stand for any others.
        chips = [tray * tray_chips + at for tray, places in enumerate(each.places) for at in places]
        try:
            run = task_of(each.spec)
            assert isinstance(run, TrainingRun)
            layout = training_layout(run, **each.spec.layout.model_dump(exclude_none=True))
            parts_s = step_parts_s(run, layout, Ranks(pool, np.array(chips)))
        except InvalidInput:
            continue
        yield Run(each.script, parts_s, each.measured_s)
