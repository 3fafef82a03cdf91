"""The layouts that the planner considers for a training run, as a tree that can be pruned.

A split says how the chips are divided (tp, cp, pp, dp and ep). A family adds what decides a
layer's time (the micro-batch and recomputation). A layout adds interleaving and sharding.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from myriad.specs.jobs import Layout as Pins
from myriad_hwsim.catalog import System
from myriad_hwsim.training import (
    RECOMPUTES,
    SHARDINGS,
    Layout,
    TrainingRun,
    layout_problem,
    split_layers,
)
from myriad_modelbuilder.scheduler.planning.framework_rules import (
    framework_problem,
    pipeline_shardings,
)

_MICRO_BATCHES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256)

T = TypeVar("T")


@lru_cache(maxsize=4096)
def divisors(number: int) -> tuple[int, ...]:
    small = [low for low in range(1, math.isqrt(number) + 1) if number % low == 0]
    return tuple(sorted({*small, *(number // low for low in small)}))


def allowed(pinned: T | None, choices: Iterable[T]) -> list[T]:
    """Those of `choices` that agree with what the user pinned."""
    return [choice for choice in choices if pinned in (None, choice)]


def split_of(layout: Layout) -> tuple[int, ...]:
    """Layouts with the same split differ only in settings, and place their ranks alike."""
    return layout.tp, layout.cp, layout.pp, layout.dp, layout.ep


def training_layout(run: TrainingRun, tp: int, cp: int, **fields: Any) -> Layout:
    """Sequence parallelism saves memory at no cost, so it is on wherever the sequence divides."""
    return Layout(tp=tp, cp=cp, sequence_parallel=run.seq_len % (tp * cp) == 0, **fields)


@dataclass(frozen=True)
class LayoutSpace:
    """Only layouts that the run's framework can start on the system."""

    run: TrainingRun
    system: System
    chips: int
    pins: Pins
    exact_batch: bool = False

    def problem(self, layout: Layout) -> str | None:
        return layout_problem(self.run, layout) or framework_problem(self.run, layout, self.system)

    def splits(self) -> Iterator[Layout]:
        """Every possible split, each with the settings that need least memory."""
        return (split for split in self.tried_splits() if not self.problem(split))

    def tried_splits(self) -> Iterator[Layout]:
        """Every way to factor the chips that agrees with the pins, possible or not."""
        pins, shape = self.pins, self.run.shape
        for tp in allowed(pins.tp, divisors(self.chips)):
            if pins.tp is None and shape.heads % tp:
                continue
            for cp in allowed(pins.cp, divisors(self.chips // tp)):
                if pins.cp is None and cp > 1 and self.run.seq_len % (2 * cp):
                    continue
                for pp in allowed(pins.pp, divisors(self.chips // (tp * cp))):
                    if pins.pp is None and pp == 1 and (pins.vp or 1) > 1:
                        continue
                    for dp in allowed(pins.dp, [self.chips // (tp * cp * pp)]):
                        yield from self._with_experts(tp, cp, pp, dp)

    def micro_batches(self, dp: int) -> list[int]:
        sizes = [self.pins.micro_batch] if self.pins.micro_batch else _MICRO_BATCHES
        if self.exact_batch:
            return [size for size in sizes if self.run.global_batch % (size * dp) == 0]
        return [size for size in sizes if size * dp <= self.run.global_batch]

    def recomputes(self) -> list[str]:
        """Fastest first."""
        return allowed(self.pins.recompute, RECOMPUTES)

    def interleavings(self, pp: int) -> tuple[int, ...]:
        """For each size of the largest chunk, the fewest chunks that give it. Ascending."""
        if self.pins.vp or pp == 1:
            return (self.pins.vp or 1,)
        fullest = max(stage.layers for stage in split_layers(self.run, pp))
        return _fewest_chunks(fullest, (self.run.shape.layers + 2) // pp)

    def shardings(self, split: Layout) -> list[str]:
        """Leanest last. If the framework can start none, one is kept, whose `problem` says why."""
        wanted = self._wanted_shardings(split)
        return [it for it in wanted if self._starts(split, it)] or [wanted[0]]

    def layouts(self) -> Iterator[Layout]:
        """The whole space, whether or not it fits in memory."""
        for split in self.splits():
            for micro_batch, recompute, vp, sharding in itertools.product(
                self.micro_batches(split.dp),
                self.recomputes(),
                self.interleavings(split.pp),
                self.shardings(split),
            ):
                layout = replace(
                    split, micro_batch=micro_batch, recompute=recompute, vp=vp, sharding=sharding
                )
                if not self.problem(layout):
                    yield layout

    def _with_experts(self, tp: int, cp: int, pp: int, dp: int) -> Iterator[Layout]:
        pins, experts = self.pins, self.run.shape.experts
        groups = divisors(math.gcd(experts.count, tp * cp * dp)) if experts else (1,)
        for ep in [pins.ep] if pins.ep else groups:
            split = training_layout(
                self.run,
                tp=tp,
                pp=pp,
                dp=dp,
                cp=cp,
                ep=ep,
                vp=pins.vp or 1,
                micro_batch=pins.micro_batch or 1,
                recompute=pins.recompute or "full",
            )
            wanted = self._wanted_shardings(split)
            leanest = next((it for it in wanted[:0:-1] if self._starts(split, it)), wanted[0])
            yield split.with_settings(sharding=leanest)

    def _wanted_shardings(self, split: Layout) -> tuple[str, ...]:
        if self.pins.sharding:
            return (self.pins.sharding,)
        return self._pipeline_shardings if split.pp > 1 else SHARDINGS

    @cached_property
    def _pipeline_shardings(self) -> tuple[str, ...]:
        return pipeline_shardings(self.run, self.system)

    def _starts(self, split: Layout, sharding: str) -> bool:
        return not framework_problem(self.run, split.with_settings(sharding=sharding), self.system)


@lru_cache(maxsize=1024)
def _fewest_chunks(layers: int, most: int) -> tuple[int, ...]:
    return tuple(sorted({min(most, -(-layers // size)) for size in range(1, layers + 1)}))
