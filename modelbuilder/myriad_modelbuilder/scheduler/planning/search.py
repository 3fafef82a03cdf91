"""Finds the fastest layouts of a training run exactly, by best-first branch and bound.

Every node of the tree waits in one heap under a time that nothing below it can beat, and is
opened only when it reaches the top. So a timed layout that reaches the top is the fastest left.
"""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from myriad_hwsim.training import (
    Layout,
    Ranks,
    StageTimer,
    layout_problem,
    machine_for,
    memory_per_chip,
    micro_batches,
    split_layers,
    step_lower_bound_s,
    straggler_factor,
)
from myriad_hwsim.training.estimate import step_time
from myriad_hwsim.training.layout import distinct_stages
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace, split_of

_SMALLER_GROUP_SIZES = 3


class TimedLayout(NamedTuple):
    layout: Layout
    step_s: float


class _Node(NamedTuple):
    bound_s: float
    order: int  # equal times keep the order of the space, in which simpler settings come first
    layout: Layout
    open: Callable[[Layout], None] | None  # None once `bound_s` is the layout's true time


class LayoutSearch:
    """Yields the layouts of a space that fit in memory, fastest first.

    With `per_sequence`, a layout whose replicas have room for more than the batch is credited
    with that room. It ranks layouts for a batch that is not settled yet.
    """

    def __init__(self, space: LayoutSpace, chips: IdealChips, per_sequence: bool = False) -> None:
        self._space, self._run, self._chips = space, space.run, chips
        self._system, self._per_sequence = chips.pool.system, per_sequence
        self._machine = machine_for(self._run, self._system)
        self._recomputes = space.recomputes()
        self._heap: list[_Node] = []
        self._order = itertools.count()
        self.layouts_timed = 0
        for split in space.splits():
            if self._fits(split):
                self._open_split(split)

    def next_fastest(self, wanted: Callable[[Layout], bool] = lambda _: True) -> TimedLayout | None:
        """The fastest layout left whose split is `wanted`. Unwanted splits are dropped for good."""
        while self._heap:
            node = heapq.heappop(self._heap)
            if not wanted(node.layout):
                continue
            if node.open is None:
                return TimedLayout(node.layout, node.bound_s)
            node.open(node.layout)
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

    def _open_split(self, split: Layout) -> None:
        """Bound each micro-batch by its arithmetic alone, with the least recomputation."""
        most = self._space.interleavings(split.pp)[-1]
        for size in self._space.micro_batches(split.dp):
            family = replace(split, micro_batch=size, recompute=self._recomputes[0], vp=most)
            self._push(
                step_lower_bound_s(self._run, family, self._system), family, self._open_family
            )

    def _open_family(self, family: Layout) -> None:
        """Tighten the bound, with the least recomputation from the family's on that can fit."""
        leanest = replace(family, vp=self._space.interleavings(family.pp)[0])
        for recompute in self._recomputes[self._recomputes.index(family.recompute) :]:
            if self._fits(fitting := replace(leanest, recompute=recompute)):
                bound_s = self._family_bound(fitting)
                opener = partial(self._open_interleavings, bound_s)
                self._push(bound_s(family.vp), replace(fitting, vp=family.vp), opener)
                return

    def _open_interleavings(self, bound_s: Callable[[int], float], family: Layout) -> None:
        for vp in self._space.interleavings(family.pp):
            layout = replace(family, vp=vp)
            if not layout_problem(self._run, layout):
                self._push(bound_s(vp), layout, self._open_shardings)
        # More recomputation is never faster, so it has waited under this family's bound.
        if more := self._recomputes[self._recomputes.index(family.recompute) + 1 :]:
            self._open_family(replace(family, recompute=more[0]))

    def _open_shardings(self, leanest: Layout) -> None:
        for sharding in self._space.shardings(leanest):
            layout = replace(leanest, sharding=sharding)
            if self._fits(layout):
                self.layouts_timed += 1
                time = step_time(self._run, layout, self._ranks(layout), self._machine)
                self._push(time.step_s, layout, None)

    def _family_bound(self, family: Layout) -> Callable[[int], float]:
        """For each vp, the step with the traffic inside layers but none between stages or replicas.

        That traffic is the same under every interleaving and sharding.
        """
        run, machine = self._run, self._machine
        layout = replace(family, vp=1, sharding="none")
        timer = StageTimer(run, layout, self._ranks(layout), machine)
        stages, repeats = zip(*distinct_stages(split_layers(run, layout.pp)), strict=True)
        times = [timer.time(stage) for stage in stages]
        busy_s = [t.compute_s + t.exposed.tp + t.exposed.cp + t.exposed.ep for t in times]
        slowdown = straggler_factor(layout.chips, machine.constants.jitter)
        waiting_s = (slowdown - 1) * min(time.compute_s for time in times)
        steady_s = micro_batches(run, layout) * (max(busy_s) + waiting_s)
        fill_s = sum(s * count for s, count in zip(busy_s, repeats, strict=True)) - max(busy_s)
        return lambda vp: steady_s + fill_s / vp

    def _ranks(self, layout: Layout) -> Ranks:
        return self._chips.training_ranks(self._run.shape, layout)

    def _group_size(self, layout: Layout) -> int:
        return self._chips.training_group_size(self._run.shape, layout)

    def _fits(self, layout: Layout) -> bool:
        return memory_per_chip(self._run, layout, self._system).fits

    def _push(self, time_s: float, layout: Layout, open: Callable[[Layout], None] | None) -> None:
        if self._per_sequence:
            room = micro_batches(self._run, layout) * layout.dp * layout.micro_batch
            time_s *= self._run.global_batch / room
        heapq.heappush(self._heap, _Node(time_s, next(self._order), layout, open))
