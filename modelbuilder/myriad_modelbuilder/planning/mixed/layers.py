"""Uneven pipeline stages: the pools take turns along one pipeline, and faster stages hold more.

Pipelines are screened by a rough time, the most promising have their layers dealt greedily, and
CP-SAT then improves on that for the best few.
"""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from myriad_hwsim.training import (
    Layout,
    Stage,
    StageTimer,
    layout_problem,
    machine_for,
    micro_batches,
    stage_memory,
)
from myriad_hwsim.training.mixed import LayerSplit, Pipeline
from myriad_modelbuilder.planning.ideal import IdealChips
from myriad_modelbuilder.planning.mixed.job import MixedJob
from myriad_modelbuilder.planning.mixed.solver import Option, divide
from myriad_modelbuilder.planning.space import LayoutSpace, allowed, divisors

_MICRO_BATCHES = (1, 2, 4)
_COMBINATIONS_SCREENED = 64  # for each dp and micro-batch
_PIPELINES_DEALT = 16
_LAYERS_EITHER_SIDE = 2


class _Section(NamedTuple):
    """One pool's stages, before the layers are dealt."""

    layout: Layout
    layer_s: float  # one micro-batch through one layer


def layer_splits(job: MixedJob, speeds: Sequence[float], count: int) -> list[LayerSplit]:
    """Up to `count` fast pipelines that fit. `speeds` is a first guess at each pool's part."""
    screened = sorted(_screen(job, speeds), key=lambda pair: pair[0])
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
            if depth <= run.shape.layers and pins.pp in (None, depth):
                yield _rough_step_s(job, sections, depth), sections


def _sections(
    job: MixedJob, side: IdealChips, dp: int, micro_batch: int, layers: float
) -> list[_Section]:
    """For each number of stages, the fastest that has room for the pool's layers. Best first."""
    run, system = job.run, side.pool.system
    own = {"dp": dp, "micro_batch": micro_batch, "pp": None, "vp": None}
    space = LayoutSpace(run, side.count, job.pins.model_copy(update=own))
    shardings = [job.pins.sharding] if job.pins.sharding else ["zero1", "fsdp"]
    machine, by_depth = machine_for(run, system), dict[int, list[tuple[bool, float, Layout]]]()
    for split in space.splits():
        count, depth = micro_batches(run, split), split.pp * len(job.sides)
        stage = Stage(math.ceil(layers / split.pp), 1, depth + 1)
        if not stage_memory(run, split, system, stage._replace(layers=1), 1).fits:
            continue
        settings = (
            replace(split, recompute=recompute, sharding=sharding)
            for recompute, sharding in itertools.product(space.recomputes(), shardings)
        )
        roomy = next((s for s in settings if stage_memory(run, s, system, stage, count).fits), None)
        layout = roomy or split
        timer = StageTimer(
            run, layout, side.training_ranks(run.shape, layout).links(run, layout), machine
        )
        layer_s = timer.time(stage, send_s=0).micro_batch_s / stage.layers
        by_depth.setdefault(split.pp, []).append((roomy is None, layer_s * 1 / split.pp, layout))
    best = sorted(
        (min(it, key=lambda row: row[:2]) for it in by_depth.values()), key=lambda r: r[:2]
    )
    return [_Section(layout, pool_s * layout.pp) for _, pool_s, layout in best]


def _rough_step_s(job: MixedJob, sections: Sequence[_Section], depth: int) -> float:
    """With whole layers and the finest interleaving, but free hand-overs and boundless memory."""
    layers, count = job.run.shape.layers, micro_batches(job.run, sections[0].layout)
    stage_s = layers / sum(layout.pp / layer_s for layout, layer_s in sections)
    held = [max(1, int(stage_s / section.layer_s)) for section in sections]
    while sum(n * it.layout.pp for n, it in zip(held, sections, strict=True)) < layers:
        held[min(range(len(held)), key=lambda i: (held[i] + 1) * sections[i].layer_s)] += 1
    times_s = [n * section.layer_s for n, section in zip(held, sections, strict=True)]
    chunks = min(held) if count >= depth else 1
    return max(times_s) * (count + (depth - 1) / chunks)


def _best_deal(job: MixedJob, layouts: Sequence[Layout]) -> "_Deal | None":
    """The best over interleavings. A pipeline that does not fit is tried at its leanest."""
    run, pins, depth = job.run, job.pins, sum(layout.pp for layout in layouts)
    lean = {"recompute": pins.recompute or "full", "sharding": pins.sharding or "fsdp"}
    for settings in ({}, lean):
        deals = []
        for vp in LayoutSpace(run, job.bridge.chips, pins).interleavings(depth):
            interleaved = [replace(layout, vp=vp, **settings) for layout in layouts]
            possible = not layout_problem(run, replace(interleaved[0], pp=depth))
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
        self.fits = self._deal()

    def step_s(self) -> float:
        return self._pipeline.time(self._stages(self._counts)).step_s

    def solved(self) -> LayerSplit:
        """The greedy deal evens out the stages. This also weighs the bubble and the last sync."""
        reach = range(-_LAYERS_EITHER_SIDE, _LAYERS_EITHER_SIDE + 1)
        choices = [
            [count + step for step in reach if count + step > 0 and self._holds(at, count + step)]
            for at, count in enumerate(self._counts)
        ]
        options = [[self._option(at, n) for n in counts] for at, counts in enumerate(choices)]
        hint = [counts.index(dealt) for counts, dealt in zip(choices, self._counts, strict=True)]
        indices = divide(self._layers, options, hint) or hint
        solved = [counts[index] for counts, index in zip(choices, indices, strict=True)]
        stages = min(
            map(self._stages, (solved, self._counts)), key=lambda s: self._pipeline.time(s).step_s
        )
        return LayerSplit(self._layouts, stages)

    def _deal(self) -> bool:
        counts = self._counts
        if not all(self._holds(at, 1) for at in range(len(counts))):
            return False
        queue = [(self._option(at, 2).pace_s, at) for at in range(len(counts))]
        heapq.heapify(queue)
        left = self._layers - len(counts)
        while left and queue:
            _, at = heapq.heappop(queue)
            if self._holds(at, counts[at] + 1):
                counts[at] += 1
                left -= 1
                heapq.heappush(queue, (self._option(at, counts[at] + 1).pace_s, at))
        return not left

    def _holds(self, position: int, layers: int) -> bool:
        stage = Stage(layers, position, len(self._sides))
        return self._pipeline.stage_memory(self._sides[position], stage).fits

    def _option(self, position: int, layers: int) -> Option:
        stage = Stage(layers, position, len(self._sides))
        time = self._pipeline.stage_time(self._sides[position], stage, self._crossings[position])
        return Option(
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
