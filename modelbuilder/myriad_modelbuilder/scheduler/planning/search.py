"""Finds the fastest layouts of a training run exactly, by best-first branch and bound.

Every node of the tree waits in one heap under a time that nothing below it can beat, and is
opened only when it reaches the top. So a timed layout that reaches the top is the fastest left.
Each level's bound is tighter than the last and costs more, and layouts share their layers' times.
"""

import heapq
import itertools
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from myriad_hwsim.training import (
    Layout,
    Ranks,
    layout_problem,
    machine_for,
    memory_per_chip,
    micro_batches,
)
from myriad_hwsim.training.bounds import StepBounds, layer_key
from myriad_hwsim.training.estimate import step_time
from myriad_hwsim.training.stage import LayerTime
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace, split_of

_SMALLER_GROUP_SIZES = 3


class TimedLayout(NamedTuple):
    layout: Layout
    step_s: float


class _Node(NamedTuple):
    bound_s: float
    order: int  # equal times keep the order of the space, in which simpler settings come first
    layout: Layout  # or, until it is timed, any of the same split
    open: Callable[[], None] | None  # None once `bound_s` is the layout's true time


class LayoutSearch:
    """Yields the layouts of a space that fit in memory, fastest first.

    With `per_sequence`, a layout whose replicas have room for more than the batch is credited
    with that room. It ranks layouts for a batch that is not settled yet. Searches on the same
    chips that differ only in their batch or pins may share their `layer_times`.
    """

    def __init__(
        self,
        space: LayoutSpace,
        chips: IdealChips,
        per_sequence: bool = False,
        layer_times: dict[Hashable, LayerTime] | None = None,
    ) -> None:
        self._layer_times = {} if layer_times is None else layer_times
        self._space, self._run, self._chips = space, space.run, chips
        self._system, self._per_sequence = chips.pool.system, per_sequence
        self._machine = machine_for(self._run, self._system)
        self._recomputes = space.recomputes()
        self._bounds = StepBounds(self._run, self._system, space.chips)
        self._sequence_times: dict[Hashable, tuple[LayerTime, float]] = {}
        self._splits_fitting: dict[tuple[int, ...], bool] = {}
        self._heap: list[_Node] = []
        self._order = itertools.count()
        self.layouts_timed = 0
        for split in space.splits():
            self._push_split(split)

    def next_fastest(self, wanted: Callable[[Layout], bool] = lambda _: True) -> TimedLayout | None:
        """The fastest layout left whose split is `wanted`. Unwanted splits are dropped for good."""
        while self._heap:
            node = heapq.heappop(self._heap)
            if not wanted(node.layout):
                continue
            if node.open is None:
                return TimedLayout(node.layout, node.bound_s)
            node.open()
        return None

    def fastest(self, count: int) -> list[TimedLayout]:
        return list(itertools.islice(iter(self.next_fastest, None), count))

    def varied(self, splits: int) -> list[TimedLayout]:
        """The best layout of each of the best `splits` splits, then the best with smaller groups.

        A busy cluster may have only scattered trays to offer, so the last of those suits them.
        """
        found: dict[tuple[int, ...], TimedLayout] = {}
        while len(found) < splits and (
            best := self.next_fastest(lambda x: split_of(x) not in found)
        ):
            found[split_of(best.layout)] = best
        timed, tray = list(found.values()), self._system.chips_per_tray
        for tries_left in reversed(range(_SMALLER_GROUP_SIZES)):
            smallest = min((self._group_size(layout) for layout, _ in timed), default=tray)
            if smallest <= tray:
                break
            if (best := self._fastest_within(smallest - 1 if tries_left else tray)) is None:
                break
            timed.append(best)
        return timed

    def _fastest_within(self, group_size: int) -> TimedLayout | None:
        return self.next_fastest(lambda layout: self._group_size(layout) <= group_size)

    def _push_split(self, split: Layout) -> None:
        """Under its arithmetic at the most efficient micro-batch, with the least recomputation."""
        if not (sizes := self._space.micro_batches(split.dp)):
            return
        bounds, key = self._bounds, layer_key(self._run, split)
        if key not in self._sequence_times:
            least = split.with_settings(recompute=self._recomputes[0])
            self._sequence_times[key] = bounds.sequence_time(least)
        sequence, sequences = self._sequence_times[key], self._run.global_batch / split.dp
        vp = self._space.interleavings(split.pp)[-1]
        opener = partial(self._open_split, split, sizes, vp, sequence)
        if self._space.pins.micro_batch or self._per_sequence:
            opener()
        else:
            self._push(bounds.step_s(sequence[0], split.pp, vp, sequences), split, opener)

    def _open_split(
        self, split: Layout, sizes: list[int], vp: int, sequence: tuple[LayerTime, float]
    ) -> None:
        """Each micro-batch waits under the same arithmetic, or the time to launch its kernels."""
        for size in sizes:
            layer = self._bounds.least_layer_time(sequence, size)
            opener = partial(self._push_family, split, size, 0)
            self._push(self._bound_s(layer, split, size, vp), split, opener)

    def _push_family(self, split: Layout, size: int, recompute: int) -> None:
        """Under its layers' true time. `recompute` is a place in the list of those allowed."""
        key = (layer_key(self._run, split), size, self._recomputes[recompute])
        if (layer := self._layer_times.get(key)) is None:
            if not self._can_fit(split):
                return
            family = split.with_settings(micro_batch=size, recompute=self._recomputes[recompute])
            layer = self._layer_times[key] = self._bounds.layer_time(family, self._ranks(family))
        vp = self._space.interleavings(split.pp)[-1]
        opener = partial(self._open_family, split, size, recompute, layer)
        self._push(self._bound_s(layer, split, size, vp), split, opener)

    def _open_family(self, split: Layout, size: int, recompute: int, layer: LayerTime) -> None:
        if not self._can_fit(split):
            return
        interleavings, how = self._space.interleavings(split.pp), self._recomputes[recompute]
        leanest = split.with_settings(micro_batch=size, recompute=how, vp=interleavings[0])
        for vp in interleavings if self._fits(leanest) else ():
            opener = partial(self._open_shardings, leanest, vp)
            self._push(self._bound_s(layer, split, size, vp), split, opener)
        # More recomputation is never faster, so it has waited under this family's bound.
        if recompute + 1 < len(self._recomputes):
            self._push_family(split, size, recompute + 1)

    def _open_shardings(self, family: Layout, vp: int) -> None:
        leanest = family.with_settings(vp=vp)
        if layout_problem(self._run, leanest):
            return
        for sharding in self._space.shardings(leanest):
            layout = leanest.with_settings(sharding=sharding)
            if self._fits(layout):
                self.layouts_timed += 1
                time = step_time(self._run, layout, self._ranks(layout), self._machine)
                room = micro_batches(self._run, layout) * layout.dp * layout.micro_batch
                self._push(self._credited_s(time.step_s, room), layout, None)

    def _bound_s(self, layer: LayerTime, split: Layout, size: int, vp: int) -> float:
        at_once = split.dp * size
        count = -(-self._run.global_batch // at_once)
        return self._credited_s(self._bounds.step_s(layer, split.pp, vp, count), count * at_once)

    def _credited_s(self, time_s: float, room: int) -> float:
        return time_s * (self._run.global_batch / room) if self._per_sequence else time_s

    def _ranks(self, layout: Layout) -> Ranks:
        return self._chips.training_ranks(self._run.shape, layout)

    def _group_size(self, layout: Layout) -> int:
        return self._chips.training_group_size(self._run.shape, layout)

    def _can_fit(self, split: Layout) -> bool:
        if (key := split_of(split)) not in self._splits_fitting:
            self._splits_fitting[key] = self._fits(split)
        return self._splits_fitting[key]

    def _fits(self, layout: Layout) -> bool:
        return memory_per_chip(self._run, layout, self._system).fits

    def _push(self, time_s: float, layout: Layout, open: Callable[[], None] | None) -> None:
        heapq.heappush(self._heap, _Node(time_s, next(self._order), layout, open))
