"""Times that a step cannot beat, with which a search leaves most layouts untimed.

A layer's time does not depend on pp, dp, vp or sharding, so many layouts share one `LayerTime`.
"""

from myriad_hwsim.catalog import System
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.training.kernels import micro_batch_compute, soft_max
from myriad_hwsim.training.layout import Layout, distinct_stages, expert_tp, split_layers
from myriad_hwsim.training.machine import machine_for
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.schedule import straggler_factor
from myriad_hwsim.training.slices import layers_run
from myriad_hwsim.training.stage import LayerTime, StageTimer

# No micro-batch takes less time for each sequence than a multiple of it does.
_LARGE_MICRO_BATCH = 768


def layer_key(run: TrainingRun, layout: Layout) -> tuple[int, ...]:
    """All that a layer's time takes from the way in which the chips are divided."""
    return layout.tp, layout.cp, layout.ep, expert_tp(run.shape, layout), layout.sequence_parallel


class StepBounds:
    """For one run on so many chips of a system."""

    def __init__(self, run: TrainingRun, system: System, chips: int) -> None:
        self._run, self._machine = run, machine_for(run, system)
        self._waiting = straggler_factor(chips, self._machine.constants.jitter) - 1
        seen = system.observed
        self._scale = min(seen.arithmetic, seen.overhead, seen.communication) if seen else 1.0
        # By pp: for each kind of stage, its layers, whether it is the last, and how many there are.
        self._stages: dict[int, list[tuple[int, bool, int]]] = {}

    def sequence_time(self, layout: Layout) -> tuple[LayerTime, float]:
        """The least for each sequence of any micro-batch that divides 768, with a free network,
        and the host's time for a layer, which is the same for every micro-batch.
        """
        large = layout.with_settings(micro_batch=_LARGE_MICRO_BATCH)
        compute = micro_batch_compute(self._run, large, self._machine)
        layer_s, output_s = sum(compute.layer), sum(compute.output)
        times_s = (each_s / _LARGE_MICRO_BATCH for each_s in (layer_s, layer_s, output_s))
        return LayerTime(*times_s), compute.launch_s

    def least_layer_time(self, sequence: tuple[LayerTime, float], micro_batch: int) -> LayerTime:
        """From `sequence_time`, with no further study of the layout."""
        (layer_s, _, output_s), launch_s = sequence
        # Other sizes may fill their tiles better, so nothing is known of them.
        size = 0 if _LARGE_MICRO_BATCH % micro_batch else micro_batch
        return LayerTime(size * layer_s, soft_max(size * layer_s, launch_s), size * output_s)

    def layer_time(self, layout: Layout, ranks: Ranks) -> LayerTime:
        return StageTimer(self._run, layout, ranks, self._machine).layer_time

    def step_s(self, layer: LayerTime, pp: int, vp: int, micro_batches: float) -> float:
        """With the traffic inside layers, but none between stages or replicas."""
        if (stages := self._stages.get(pp)) is None:
            kinds = distinct_stages(split_layers(self._run, pp))
            stages = [(layers_run(self._run, stage), stage.last, n) for stage, n in kinds]
            self._stages[pp] = stages
        compute_s, busy_s, output_s = layer
        slowest_s, all_s, least_s = 0.0, 0.0, float("inf")
        for layers, is_last, count in stages:
            stage_s = layers * busy_s + is_last * output_s
            slowest_s, all_s = max(slowest_s, stage_s), all_s + count * stage_s
            least_s = min(least_s, layers * compute_s + is_last * output_s)
        steady_s = micro_batches * (slowest_s + self._waiting * least_s)
        return self._scale * (steady_s + (all_s - slowest_s) / vp)
