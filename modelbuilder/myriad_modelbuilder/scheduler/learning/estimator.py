"""The corrections that each tenant's plans get in each real pool."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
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

_KINDS = ("train", "finetune")
_FEWEST_RUNS = 2
# No one of three can pull their median outside the range of the other two.
_FEWEST_TENANTS = 3

# (tenant, pool)
Owner = tuple[str, str]


@dataclass(frozen=True)
class Estimator:
    """A workload carries its corrections, so no cache can answer with another version's.

    Fine-tunes run Myriad's own program, on rows whose tokens are only estimated. So they and
    `train` jobs each correct only their own kind.
    """

    # By owner and kind of job.
    fits: Mapping[tuple[Owner, str], PoolCorrections] = field(default_factory=dict)
    # For tenants with too few runs of their own, by pool and kind.
    shared: Mapping[tuple[str, str], PoolCorrections] = field(default_factory=dict)

    def corrections_for(self, tenant: str, spec: JobSpec) -> tuple[PoolCorrections, ...]:
        """None for a job with no planned program, whose plans then outlast every refit."""
        is_corrected = self.fits and tasks_of(spec).total_steps
        return self.corrections_of(tenant, spec.kind) if is_corrected else ()

    def corrections_of(self, tenant: str, kind: str = "train") -> tuple[PoolCorrections, ...]:
        own = {(pool, of): its for ((owner, pool), of), its in self.fits.items() if owner == tenant}
        return tuple(its for (_, of), its in sorted({**self.shared, **own}.items()) if of == kind)

    def differs_for(self, tenant: str, other: "Estimator") -> bool:
        return any(
            self.corrections_of(tenant, kind) != other.corrections_of(tenant, kind)
            for kind in _KINDS
        )

    def refitted(
        self, changed: Mapping[Owner, tuple[Observation, ...]], pools: Mapping[str, Pool]
    ) -> "Estimator":
        """Each tenant is fitted alone, so that its scripts can skew nobody's plans but its own."""
        fits = {key: its for key, its in self.fits.items() if key[0] not in changed}
        for ((tenant, name), observations), kind in product(changed.items(), _KINDS):
            of_kind = (each for each in observations if each.spec.kind == kind)
            runs = list(_runs(of_kind, pools[name])) if name in pools else []
            if len(runs) >= _FEWEST_RUNS:
                factors = fit(runs)._asdict()
                fits[(tenant, name), kind] = PoolCorrections(pool=name, runs=len(runs), **factors)
        alike: dict[tuple[str, str], list[PoolCorrections]] = {}
        for (_, kind), its in fits.items():
            alike.setdefault((its.pool, kind), []).append(its)
        shared = {key: _median_of(it) for key, it in alike.items() if len(it) >= _FEWEST_TENANTS}
        return Estimator(fits, shared)


def _median_of(fits: list[PoolCorrections]) -> PoolCorrections:
    factors = {name: median(getattr(its, name) for its in fits) for name in Observed._fields}
    return PoolCorrections(pool=fits[0].pool, is_shared=True, **factors)


def _runs(observations: Iterable[Observation], pool: Pool) -> Iterator[Run]:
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
            if each.spec.kind == "finetune":
                run = replace(run, packed=False, scored_share=each.answer_share)
            layout = training_layout(run, **each.spec.layout.model_dump(exclude_none=True))
            parts_s = step_parts_s(run, layout, Ranks(pool, np.array(chips)))
        except InvalidInput:
            continue
        yield Run(each.script, parts_s, each.measured_s)
