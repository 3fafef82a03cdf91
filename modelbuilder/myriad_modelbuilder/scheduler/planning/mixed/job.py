"""A training job that spans pools, on their ideal chips."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from myriad.specs.jobs import Layout as Pins
from myriad_hwsim.training import Layout, Ranks, TrainingRun
from myriad_hwsim.training.mixed import BatchSplit, Bridge, LayerSplit, estimate_mixed
from myriad_hwsim.training.stage import LayerTime
from myriad_modelbuilder.scheduler.planning.candidate import Alone
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.search import LayoutSearch
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace


@dataclass(frozen=True)
class MixedJob:
    run: TrainingRun
    sides: tuple[IdealChips, ...]
    pins: Pins
    bridge_bytes_per_s: float

    @cached_property
    def bridge(self) -> Bridge:
        ranks = [Ranks(side.pool, side.chips(1)) for side in self.sides]
        return Bridge(ranks, self.bridge_bytes_per_s)

    def ranks(self, layouts: Sequence[Layout]) -> list[Ranks]:
        pairs = zip(self.sides, layouts, strict=True)
        return [side.training_ranks(self.run.shape, layout) for side, layout in pairs]

    def group_sizes(self, layouts: Sequence[Layout]) -> tuple[int, ...]:
        pairs = zip(self.sides, layouts, strict=True)
        return tuple(side.training_group_size(self.run.shape, layout) for side, layout in pairs)

    def suits_lone_trays(self, layouts: Sequence[Layout]) -> bool:
        pairs = zip(self.sides, layouts, strict=True)
        return all(side.suits_lone_trays(self.run.shape, layout) for side, layout in pairs)

    def step_s(self, split: BatchSplit | LayerSplit) -> float:
        ranks = self.ranks(split.layouts)
        return estimate_mixed(self.run, split, ranks, self.bridge_bytes_per_s).time.step_s

    def alone(self, side: IdealChips, batch: int) -> Alone | None:
        best = self.search(side, batch, Pins()).next_fastest()
        return None if best is None else Alone(batch, batch * self.run.seq_len / best.step_s)

    def search(
        self, side: IdealChips, batch: int, pins: Pins, per_sequence: bool = False
    ) -> LayoutSearch:
        """Of one pool's layouts, for a part of the batch."""
        run = replace(self.run, global_batch=batch)
        space = LayoutSpace(run, side.pool.system, side.count, pins)
        return LayoutSearch(space, side, per_sequence, self._layer_times[side.pool.name])

    @cached_property
    def _layer_times(self) -> dict[str, dict[Hashable, LayerTime]]:
        return {side.pool.name: {} for side in self.sides}
