"""Step times that were measured on real chips, from which predictions are corrected."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass

from myriad.specs.jobs import SimulatedFinetuneSpec, TrainSpec
from myriad_kernel.core.steps import TimedPlacement

_MOST_OF_TENANT_IN_POOL = 48


@dataclass(frozen=True, slots=True)
class Observation:
    """One lease of one job. This is the stored format."""

    epoch: int
    job: int
    pool: str
    system: str
    # The workload, with its whole layout.
    spec: TrainSpec | SimulatedFinetuneSpec
    # Digests of its script's name, and of all that it ran: equal ones should be equally fast.
    script: str
    work: str
    # For each tray in rank order, its name and the places of its chips.
    trays: tuple[str, ...]
    places: tuple[tuple[int, ...], ...]
    predicted_s: float
    measured_s: float
    # Of a fine-tune's tokens.
    answer_share: float = 1.0

    @property
    def timed(self) -> TimedPlacement:
        return TimedPlacement(self.trays, self.measured_s)


class Observations:
    """The latest few of each tenant in each pool. Any change makes `by_owner` a new object."""

    def __init__(self, owned: Iterable[tuple[str, Observation]] = ()) -> None:
        # By (tenant, pool), oldest first.
        self.by_owner: dict[tuple[str, str], tuple[Observation, ...]] = {}
        for tenant, observation in owned:
            self.add(tenant, observation)

    def of_tenants(self, tenants: Container[str]) -> "Observations":
        kept = Observations()
        kept.by_owner = {key: its for key, its in self.by_owner.items() if key[0] in tenants}
        return kept

    def add(self, tenant: str, new: Observation) -> Observation | None:
        """Returns the one that had to make room: the oldest of those that are most alike."""
        key, dropped = (tenant, new.pool), None
        own = [*(each for each in self.by_owner.get(key, ()) if each.epoch != new.epoch), new]
        if len(own) > _MOST_OF_TENANT_IN_POOL:
            shapes = Counter((each.script, shape_of(each)) for each in own)
            scripts = Counter(each.script for each in own)
            dropped = max(own, key=lambda it: (shapes[it.script, shape_of(it)], scripts[it.script]))
            own.remove(dropped)
        self.by_owner = self.by_owner | {key: tuple(own)}
        return dropped


def shape_of(observation: Observation) -> tuple[object, ...]:
    spec = observation.spec
    return str(spec.model.config), spec.global_batch, spec.seq_len, spec.layout
