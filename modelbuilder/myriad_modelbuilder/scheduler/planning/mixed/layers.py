"""Uneven pipeline stages: the pools take turns along one pipeline, and faster stages hold more.

Pipelines are screened by a rough time, the most promising have their layers dealt greedily, and
CP-SAT then improves on that for the best few.
"""

import heapq
import itertools
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from myriad_hwsim.training import (
    RECOMPUTES,
    Layout,
    Stage,
    StageTimer,
    activation_bytes,
    machine_for,
    micro_batches,
    stage_memory,
)
from myriad_hwsim.training.mixed import LayerSplit, Pipeline
from myriad_modelbuilder.scheduler.planning.framework_rules import pipeline_shardings
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.mixed.job import MixedJob
from myriad_modelbuilder.scheduler.planning.mixed.solver import Portion, divide
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace, allowed, divisors

_MICRO_BATCHES = (1, 2, 4)
_SECTIONS_OF_EACH_LENGTH = 2
_COMBINATIONS_SCREENED = 256  # for each dp and micro-batch
_PIPELINES_TRIED = 64
_PIPELINES_DEALT = 16
_LAYERS_EITHER_SIDE = 2


class _Section(NamedTuple):
    """One pool's stages, before the layers are dealt."""

    layout: Layout
    layer_s: float  # one micro-batch through one layer
    most_layers: int  # in each stage, at its leanest


def layer_splits(job: MixedJob, speeds: Sequence[float], count: int) -> list[LayerSplit]:
    """Up to `count` fast pipelines that fit. `speeds` is a first guess at each pool's part."""
    if any("fsdp" not in pipeline_shardings(job.run, side.pool.system) for side in job.sides):
        sharding = job.pins.sharding or "zero1"
        job = replace(job, pins=job.pins.model_copy(update={"sharding": sharding}))
    screened = heapq.nsmallest(_PIPELINES_TRIED, _screen(job, speeds), key=lambda pair: pair[0])
    deals = (_best_deal(job, [section.layout for section in it]) for _, it in screened)
    dealt = itertools.islice(filter(None, deals), _PIPELINES_DEALT)
    return [deal.solved() for deal in heapq.nsmallest(count, dealt, key=_Deal.step_s)]


def _screen(job: MixedJob, speeds: Sequence[float]) -> Iterator[tuple[float, Sequence[_Section]]]:
    run, pins = job.run, job.pins
    expected = [run.shape.layers * speed / sum(speeds) for speed in speeds]
    each = max(1, int(_COMBINATIONS_SCREENED ** (1 / len(speeds))))
    for dp, micro_batch in itertools.product(
        allowed(pins.dp, divisors(math.gcd(*(side.count for side in job.sides)))),
        [pins.micro_batch] if pins.micro_batch else _MICRO_BATCHES,
    ):
        choices = [
            _sections(job, side, dp, micro_batch, layers)[:each]
            for side, layers in zip(job.sides, expected, strict=True)
        ]
        for sections in itertools.product(*choices):
            depth = sum(section.layout.pp for section in sections)
            room = sum(section.layout.pp * section.most_layers for section in sections)
            if depth <= run.shape.layers <= room and pins.pp in (None, depth):
                yield _rough_step_s(job, sections, depth), sections


def _sections(
    job: MixedJob, side: IdealChips, dp: int, micro_batch: int, layers: float
) -> list[_Section]:
    """The pool's best sections for each number of stages, best first.

    Those with room for `layers`, the pool's likely part of the model, come before the others.
    """
    own = {"dp": dp, "micro_batch": micro_batch, "pp": None, "vp": None}
    space = LayoutSpace(job.run, side.pool.system, side.count, job.pins.model_copy(update=own))

    def rank(section: _Section) -> tuple[float, float]:
        pp = section.layout.pp
        return max(0, layers - pp * section.most_layers), section.layer_s / pp

    sections = filter(None, (_section(job, side, split, layers) for split in space.splits()))
    kept: list[_Section] = []
    for section in sorted(sections, key=rank):
        if sum(it.layout.pp == section.layout.pp for it in kept) < _SECTIONS_OF_EACH_LENGTH:
            kept.append(section)
    return kept


def _section(job: MixedJob, side: IdealChips, split: Layout, layers: float) -> _Section | None:
    """The split with the fastest settings that hold `layers`, or else with its leanest."""
    run, system, count = job.run, side.pool.system, micro_batches(job.run, split)
    # The depth is not known yet. The limit takes it to be the least, and the settings take the
    # other pools to add as many stages each, which also leaves some room for interleaving.
    stage = Stage(math.ceil(layers / split.pp), 1, split.pp * len(job.sides) + 1)

    def holds(layout: Layout, stage: Stage) -> bool:
        return stage_memory(run, layout, system, stage, count).fits

    def overflows(layers: int) -> bool:
        return not holds(split, Stage(layers, 1, split.pp + 2))

    if overflows(1):
        return None
    most = bisect_left(range(1, run.shape.layers), True, key=overflows)
    settings = itertools.product(
        allowed(job.pins.recompute, RECOMPUTES),
        [job.pins.sharding] if job.pins.sharding else ["zero1", "fsdp"],
    )
    layouts = (replace(split, recompute=recompute, sharding=how) for recompute, how in settings)
    layout = next((layout for layout in layouts if holds(layout, stage)), split)
    ranks = side.training_ranks(run.shape, layout)
    time = StageTimer(run, layout, ranks, machine_for(run, system)).time(stage, send_s=0)
    return _Section(layout, time.micro_batch_s / stage.layers, most)


def _rough_step_s(job: MixedJob, sections: Sequence[_Section], depth: int) -> float:
    """With whole layers and the bridge's cost, but no other traffic between stages or replicas."""
    layers, count = job.run.shape.layers, micro_batches(job.run, sections[0].layout)
    stage_s = layers / sum(it.layout.pp / it.layer_s for it in sections)
    held = [min(max(1, int(stage_s / it.layer_s)), it.most_layers) for it in sections]
    while sum(n * it.layout.pp for n, it in zip(held, sections, strict=True)) < layers:
        with_room = [side for side, it in enumerate(sections) if held[side] < it.most_layers]
        held[min(with_room, key=lambda side: (held[side] + 1) * sections[side].layer_s)] += 1
    slowest_s = max(n * it.layer_s for n, it in zip(held, sections, strict=True))
    send_s = job.bridge.send_s(
        max(activation_bytes(job.run, it.layout) / it.layout.tp for it in sections)
    )
    chunks = range(1, (min(held) if count >= depth else 1) + 1)
    return min((slowest_s + vp * send_s) * (count + (depth - 1) / vp) for vp in chunks)


def _best_deal(job: MixedJob, layouts: Sequence[Layout]) -> "_Deal | None":
    """The best over interleavings. A pipeline that does not fit is tried at its leanest."""
    run, pins, depth = job.run, job.pins, sum(layout.pp for layout in layouts)
    recompute, sharding = pins.recompute or "full", pins.sharding or "fsdp"
    leanest = [replace(layout, recompute=recompute, sharding=sharding) for layout in layouts]
    spaces = [LayoutSpace(run, side.pool.system, job.bridge.chips, pins) for side in job.sides]
    for tried in (layouts, leanest):
        deals = []
        for vp in spaces[0].interleavings(depth):
            interleaved = [replace(layout, vp=vp) for layout in tried]
            whole = [replace(layout, pp=depth) for layout in interleaved]
            possible = not any(map(LayoutSpace.problem, spaces, whole))
            if possible and (deal := _Deal(job, interleaved)).fits:
                deals.append(deal)
        if deals:
            return min(deals, key=_Deal.step_s)
    return None


class _Deal:
    """A pipeline whose layers went, one by one, to the stage that would finish them soonest."""

    def __init__(self, job: MixedJob, layouts: Sequence[Layout]) -> None:
        self._layouts, self._layers = tuple(layouts), job.run.shape.layers
        self._pipeline = Pipeline(job.run, layouts, job.ranks(layouts), job.bridge)
        # Early stages hold the most activations, so the largest memory goes first.
        memory = [side.pool.system.chip.memory_bytes for side in job.sides]
        order = sorted(range(len(layouts)), key=lambda side: -memory[side])
        self._sides = [side for side in order for _ in range(layouts[side].pp)]
        self._counts = [1] * len(self._sides)
        empty = self._stages(self._counts)
        self._crossings = {
            stage.position: self._pipeline.crossings(stage, own) for own in empty for stage in own
        }
        # Memory seldom binds, and takes longer to check for each layer than all else.
        self.fits = self._deal(lambda at, layers: True) and self._all_hold()
        if not self.fits:
            self._counts = [1] * len(self._sides)
            self.fits = self._all_hold() and self._deal(self._holds)

    def step_s(self) -> float:
        return self._pipeline.time(self._stages(self._counts)).step_s

    def solved(self) -> LayerSplit:
        """The greedy deal evens out the stages. This also weighs the bubble and the last sync."""
        reach = range(-_LAYERS_EITHER_SIDE, _LAYERS_EITHER_SIDE + 1)
        choices = [
            [count + step for step in reach if count + step > 0 and self._holds(at, count + step)]
            for at, count in enumerate(self._counts)
        ]
        portions = [[self._portion(at, n) for n in counts] for at, counts in enumerate(choices)]
        hint = [counts.index(dealt) for counts, dealt in zip(choices, self._counts, strict=True)]
        indices = divide(self._layers, portions, hint) or hint
        solved = [counts[index] for counts, index in zip(choices, indices, strict=True)]
        stages = min(
            map(self._stages, (solved, self._counts)), key=lambda s: self._pipeline.time(s).step_s
        )
        return LayerSplit(self._layouts, stages)

    def _all_hold(self) -> bool:
        return all(itertools.starmap(self._holds, enumerate(self._counts)))

    def _deal(self, holds: Callable[[int, int], bool]) -> bool:
        counts = self._counts
        queue = [(self._portion(at, 2).pace_s, at) for at in range(len(counts))]
        heapq.heapify(queue)
        left = self._layers - len(counts)
        while left and queue:
            _, at = heapq.heappop(queue)
            if holds(at, counts[at] + 1):
                counts[at] += 1
                left -= 1
                heapq.heappush(queue, (self._portion(at, counts[at] + 1).pace_s, at))
        return not left

    def _holds(self, position: int, layers: int) -> bool:
        stage = Stage(layers, position, len(self._sides))
        return self._pipeline.stage_memory(self._sides[position], stage).fits

    def _portion(self, position: int, layers: int) -> Portion:
        stage = Stage(layers, position, len(self._sides))
        time = self._pipeline.stage_time(self._sides[position], stage, self._crossings[position])
        return Portion(
            layers,
            layers,
            pace_s=(self._pipeline.micro_batches - 1 / self._layouts[0].vp) * time.micro_batch_s,
            tail_s=time.gradient_sync_s + time.optimizer_s,
            own_s=time.micro_batch_s / time.chunks + time.fill_send_s,
        )

    def _stages(self, counts: Sequence[int]) -> tuple[tuple[Stage, ...], ...]:
        """By pool."""
        stages = [Stage(layers, at, len(counts)) for at, layers in enumerate(counts)]
        return tuple(
            tuple(stage for stage in stages if self._sides[stage.position] == side)
            for side in range(len(self._layouts))
        )
