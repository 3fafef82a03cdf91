"""One training run across pools of different chips, joined by a slow bridge.

Only gradients or activations cross the bridge. Tensor, context and expert groups stay inside a
pool, so each pool is free to choose its own.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.collectives import BridgedCommunicator, Op
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.training.estimate import step_time
from myriad_hwsim.training.kernels import micro_batch_compute
from myriad_hwsim.training.layout import Layout, Stage, distinct_stages, micro_batches, split_layers
from myriad_hwsim.training.machine import machine_for
from myriad_hwsim.training.memory import MemoryUse, fullest, memory_per_chip, stage_memory
from myriad_hwsim.training.run import ELEMENT_BYTES, TrainingRun
from myriad_hwsim.training.schedule import StepTime, pipeline_step, straggler_factor
from myriad_hwsim.training.slices import layer_slice, stage_weights
from myriad_hwsim.training.stage import StageTime, StageTimer
from myriad_hwsim.training.traffic import activation_bytes, handover_traffic
from myriad_hwsim.training.uplinks import uplink_bytes_per_step


@dataclass(frozen=True)
class BatchSplit:
    """Each pool trains whole replicas on its share of the batch."""

    layouts: tuple[Layout, ...]
    batches: tuple[int, ...]


@dataclass(frozen=True)
class LayerSplit:
    """Each pool runs consecutive stages of one pipeline. They share dp, vp and the micro-batch."""

    layouts: tuple[Layout, ...]  # each `pp` counts that pool's stages
    stages: tuple[tuple[Stage, ...], ...]


class MixedStep(NamedTuple):
    """The tuples have one entry for each pool."""

    time: StepTime
    memory: tuple[MemoryUse, ...]
    uplink_bytes_per_step: tuple[dict[int, float], ...]


class Bridge:
    """What joins the pools of one job. Every chip crosses it at its own rate."""

    def __init__(self, sides: Sequence[Ranks], bytes_per_s_per_chip: float) -> None:
        self.chips = sum(len(ranks.chips) for ranks in sides)
        one_each = [(ranks.pool, ranks.chips[:1]) for ranks in sides]
        self._all = BridgedCommunicator(one_each, bytes_per_s_per_chip)
        slowest_two = sorted(one_each, key=lambda side: side[0].nic_bytes_per_s)[:2]
        self._pair = BridgedCommunicator(slowest_two, bytes_per_s_per_chip)
        self._sends_s: dict[float, float] = {}

    def sum_s(self, bytes_per_chip: float) -> float:
        return self._all.time_s(Op.ALL_REDUCE, bytes_per_chip)

    def send_s(self, bytes_per_chip: float) -> float:
        if bytes_per_chip not in self._sends_s:
            self._sends_s[bytes_per_chip] = self._pair.time_s(Op.SEND, bytes_per_chip)
        return self._sends_s[bytes_per_chip]


class Replicas:
    """One pool's part of a `BatchSplit`, for any share of the batch."""

    def __init__(self, run: TrainingRun, layout: Layout, ranks: Ranks, bridge: Bridge) -> None:
        self._run, self._layout, self._ranks, self._bridge = run, layout, ranks, bridge
        self._machine = machine_for(run, ranks.pool.system)

    def time(self, batch: int) -> StepTime:
        """Until the pool's own gradients are summed and its weights updated."""
        run, jitter = replace(self._run, global_batch=batch), self._machine.constants.jitter
        time = step_time(run, self._layout, self._ranks, self._machine)
        # The slowest chip of the whole job sets the pace, not the slowest of this pool.
        slowdown = straggler_factor(self._bridge.chips, jitter)
        slowdown /= straggler_factor(self._layout.chips, jitter)
        return time._replace(compute_s=time.compute_s * slowdown)

    def memory(self, batch: int) -> MemoryUse:
        run = replace(self._run, global_batch=batch)
        return memory_per_chip(run, self._layout, self._ranks.pool.system)

    def bridged_bytes(self) -> float:
        """The fullest chip's shard of the pool's summed gradients."""
        run, layout = self._run, self._layout
        layer, shards = layer_slice(run.shape, layout), []
        for stage, _ in distinct_stages(split_layers(run, layout.pp)):
            _, trained, replicas = stage_weights(run, layout, layer, stage)
            shards.append(sum(n / copies for n, copies in zip(trained, replicas, strict=True)))
        return max(shards) * ELEMENT_BYTES

    def exchange_s(self) -> float:
        """What shows of summing gradients with the other pools.

        A layer's gradients cross once the step's last micro-batch is done with it, beside the
        rest of that backward pass. The last layer's have nothing to hide behind.
        """
        run, layout, machine = self._run, self._layout, self._machine
        layers = max(1, run.shape.layers // layout.pp)
        layer_s = self._bridge.sum_s(self.bridged_bytes() / layers)
        layer_s *= machine.transfer_slowdown(span_domains=True)
        window_s = layers * micro_batch_compute(run, layout, machine).layer.backward_s
        window_s *= max(1.0, layout.pp * (layout.vp - 1) / layout.vp)
        timer = StageTimer(run, layout, self._ranks, machine)
        exposure = machine.constants.data_exposure
        return layer_s + timer.exposed_s("dp", (layers - 1) * layer_s, window_s, exposure)


class Pipeline:
    """The stages of a `LayerSplit`, for any number of layers in each."""

    def __init__(
        self, run: TrainingRun, layouts: Sequence[Layout], sides: Sequence[Ranks], bridge: Bridge
    ) -> None:
        self._run, self._layouts, self._sides, self._bridge = run, layouts, sides, bridge
        self.micro_batches = micro_batches(run, layouts[0])
        self._machines = [machine_for(run, ranks.pool.system) for ranks in sides]
        self._timers = [
            StageTimer(run, layout, ranks, machine)
            for layout, ranks, machine in zip(layouts, sides, self._machines, strict=True)
        ]
        # The side with fewer chips to a stage limits the rate.
        self.handover_bytes = max(activation_bytes(run, it) / it.tp for it in layouts)
        self._times: dict[tuple[int, int, bool, bool, int], StageTime] = {}

    def stage_time(self, side: int, stage: Stage, crossings: int) -> StageTime:
        """For a stage that has `crossings` of its two neighbours in another pool."""
        key = side, stage.layers, stage.first, stage.last, crossings
        if key not in self._times:
            time = self._timers[side].time(stage, self._send_s(side, crossings))
            sync_s = time.gradient_sync_s + self._tied_embedding_s(side, stage)
            self._times[key] = time._replace(gradient_sync_s=sync_s)
        return self._times[key]

    def stage_memory(self, side: int, stage: Stage) -> MemoryUse:
        system = self._sides[side].pool.system
        return stage_memory(self._run, self._layouts[side], system, stage, self.micro_batches)

    def crossings(self, stage: Stage, own: Sequence[Stage]) -> int:
        """Interleaving closes the pipeline into a ring, so its two ends are neighbours too."""
        ring = self._layouts[0].vp > 1
        before = stage.position == own[0].position and (ring or not stage.first)
        after = stage.position == own[-1].position and (ring or not stage.last)
        return before + after

    def time(self, stages: Sequence[Sequence[Stage]]) -> StepTime:
        times = [
            self.stage_time(side, stage, self.crossings(stage, own))
            for side, own in enumerate(stages)
            for stage in own
        ]
        time = pipeline_step(times, self.micro_batches)
        jitter = max(machine.constants.jitter for machine in self._machines)
        slowdown = straggler_factor(self._bridge.chips, jitter)
        return time._replace(compute_s=time.compute_s * slowdown)

    def _send_s(self, side: int, crossings: int) -> float:
        """The mean of the stage's forward and backward hand-overs."""
        slowdown = self._machines[side].transfer_slowdown(span_domains=True)
        total_s = crossings * slowdown * self._bridge.send_s(self.handover_bytes)
        if crossings < 2 and (layout := self._layouts[side]).pp > 1:
            inside_s = self._timers[side].transfer_s(handover_traffic(self._run, layout))
            return (total_s + (2 - crossings) * inside_s) / 2
        return total_s / crossings

    def _tied_embedding_s(self, side: int, stage: Stage) -> float:
        run = self._run
        if not (run.shape.tied_embeddings and run.trains_weights and (stage.first or stage.last)):
            return 0.0
        parameters = run.shape.head_parameters / self._layouts[side].tp
        return self._bridge.sum_s(parameters * ELEMENT_BYTES)


def estimate_mixed(
    run: TrainingRun,
    split: BatchSplit | LayerSplit,
    sides: Sequence[Ranks],
    bridge_bytes_per_s_per_chip: float,
) -> MixedStep:
    """Time a split on these chips, whether or not it fits."""
    bridge = Bridge(sides, bridge_bytes_per_s_per_chip)
    if isinstance(split, BatchSplit):
        return _estimate_batch_split(run, split, sides, bridge)
    return _estimate_layer_split(run, split, sides, bridge)


def _estimate_batch_split(
    run: TrainingRun, split: BatchSplit, sides: Sequence[Ranks], bridge: Bridge
) -> MixedStep:
    times, exchanges_s, memory, uplinks = [], [], [], []
    for layout, batch, ranks in zip(split.layouts, split.batches, sides, strict=True):
        replicas = Replicas(run, layout, ranks, bridge)
        times.append(replicas.time(batch))
        exchanges_s.append(replicas.exchange_s())
        memory.append(replicas.memory(batch))
        own = uplink_bytes_per_step(replace(run, global_batch=batch), layout, ranks)
        crossing = replicas.bridged_bytes() * Op.ALL_REDUCE.bus_factor(len(sides))
        uplinks.append(_with_bridged(own, ranks, ranks.chips, crossing))
    slowest = max(times, key=lambda time: time.step_s)
    exposed = slowest.exposed._replace(dp=slowest.exposed.dp + max(exchanges_s))
    return MixedStep(slowest._replace(exposed=exposed), tuple(memory), tuple(uplinks))


def _estimate_layer_split(
    run: TrainingRun, split: LayerSplit, sides: Sequence[Ranks], bridge: Bridge
) -> MixedStep:
    pipeline = Pipeline(run, split.layouts, sides, bridge)
    memory, uplinks = [], []
    for side, (layout, own, ranks) in enumerate(
        zip(split.layouts, split.stages, sides, strict=True)
    ):
        memory.append(fullest(pipeline.stage_memory(side, stage) for stage in own))
        share = sum(stage.layers for stage in own) / run.shape.layers
        loads = {pod: n * share for pod, n in uplink_bytes_per_step(run, layout, ranks).items()}
        sent = pipeline.micro_batches * layout.vp * activation_bytes(run, layout) / layout.tp
        for stage, chips in zip(own, np.split(ranks.chips, layout.pp), strict=True):
            if crossings := pipeline.crossings(stage, own):
                loads = _with_bridged(loads, ranks, chips, crossings * sent)
        uplinks.append(loads)
    return MixedStep(pipeline.time(split.stages), tuple(memory), tuple(uplinks))


def _with_bridged(
    loads: dict[int, float], ranks: Ranks, chips: NDArray[np.int64], bytes_per_chip: float
) -> dict[int, float]:
    """The bridge lies beyond the spine, so whatever crosses it also leaves its pod."""
    by_pod = Counter(ranks.pool.pod_of(chips).tolist())
    return loads | {pod: loads.get(pod, 0) + n * bytes_per_chip for pod, n in by_pod.items()}
