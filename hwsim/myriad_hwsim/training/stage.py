"""The time that one pipeline stage takes, for each micro-batch and once a step."""

import math
from typing import NamedTuple

from myriad_hwsim.training.kernels import Compute, Passes, micro_batch_compute, soft_max
from myriad_hwsim.training.layout import Layout, Stage
from myriad_hwsim.training.machine import Machine
from myriad_hwsim.training.ranks import Links
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.slices import LayerSlice, layer_slice, layers_run, stage_weights
from myriad_hwsim.training.traffic import (
    Transfer,
    WeightTraffic,
    context_traffic,
    expert_traffic,
    handover_traffic,
    micro_batch_weight_traffic,
    step_weight_traffic,
    tensor_traffic,
    tied_embedding_traffic,
)

# Adam reads and writes its state; gradients are read to be clipped, read again, and zeroed.
_OPTIMIZER_TRAFFIC_BYTES = 26
_GRADIENT_PASSES = 3


class Exposed(NamedTuple):
    """Seconds of communication that no computation hides, by axis."""

    tp: float = 0.0
    cp: float = 0.0
    ep: float = 0.0
    pp: float = 0.0
    dp: float = 0.0


class StageTime(NamedTuple):
    # For each micro-batch, forward and backward.
    compute_s: float
    exposed: Exposed
    # While the pipeline fills and drains: the stage advances in this many pieces, and each
    # crossing to the next stage has this much more of its transfer showing.
    chunks: float
    fill_send_s: float
    # Once a step.
    gradient_sync_s: float
    optimizer_s: float

    @property
    def micro_batch_s(self) -> float:
        return self.compute_s + sum(self.exposed)


class StageTimer:
    """Times stages of any size for one layout on one kind of chip, sharing the work.

    `layout.pp` counts only the stages on these chips; each `Stage` knows its whole pipeline.
    """

    def __init__(self, run: TrainingRun, layout: Layout, links: Links, machine: Machine) -> None:
        self._run, self._layout, self._links, self._machine = run, layout, links, machine
        self._layer = layer_slice(run.shape, layout)
        self._compute = micro_batch_compute(run, layout, machine)
        self._layer_exposed_s = self._within_layer(self._layer, self._compute)

    def time(self, stage: Stage, send_s: float | None = None) -> StageTime:
        """`send_s` replaces the time to pass one micro-batch on, where that crosses pools."""
        run, layout, machine = self._run, self._layout, self._machine
        framework, layers = machine.framework, layers_run(run, stage)
        forward_s, backward_s = (layers * seconds for seconds in self._compute.layer)
        if stage.last:
            forward_s += self._compute.output.forward_s
            backward_s += self._compute.output.backward_s
        passes = Passes(forward_s, backward_s)
        pipeline_s, fill_send_s = self._handovers(stage, forward_s + backward_s, send_s)

        weights = stage_weights(run, layout, self._layer, stage)
        sharded = micro_batch_weight_traffic(layout, stage, weights, framework)
        # An interleaved stage finishes its later chunks several micro-batches before its first.
        window = max(1.0, stage.depth * (layout.vp - 1) / layout.vp)
        sync_s = self._beside_passes(
            step_weight_traffic(layout, weights, framework), passes, window
        )
        if stage.depth == layout.pp:
            sync_s += self._time_s(tied_embedding_traffic(run, layout, stage, framework))

        optimized = gradients = sum(weights.trained)
        if layout.sharding != "none":
            optimized = sum(n / r for n, r in zip(weights.trained, weights.replicas, strict=True))
            gradients = gradients if layout.sharding == "zero1" else optimized
        moved = optimized * _OPTIMIZER_TRAFFIC_BYTES
        moved += gradients * framework.gradient_bytes * _GRADIENT_PASSES
        optimizer_s = moved * machine.constants.optimizer_traffic / machine.memory_bytes_per_s

        tensor_s, context_s, expert_s = self._layer_exposed_s
        data_s = self._beside_passes(sharded, passes, 1)
        return StageTime(
            compute_s=forward_s + backward_s,
            exposed=Exposed(
                layers * tensor_s, layers * context_s, layers * expert_s, pipeline_s, data_s
            ),
            # The largest chunk sets the pace.
            chunks=layers / math.ceil(layers / layout.vp) if layers else 1.0,
            fill_send_s=fill_send_s,
            gradient_sync_s=sync_s,
            optimizer_s=optimizer_s + machine.constants.step_overhead_s,
        )

    def _within_layer(self, layer: LayerSlice, compute: Compute) -> tuple[float, float, float]:
        run, layout, constants = self._run, self._layout, self._machine.constants
        tensor_s = self._time_s(tensor_traffic(run, layout, layer))
        # Transfers are woven into a matrix multiplication through memory that the group shares.
        if self._links.tp_within_domain and (
            layout.sequence_parallel or self._machine.framework.compiled
        ):
            tensor_s = self._exposed_s("tp", tensor_s, compute.matmul_s, constants.tensor_exposure)
        context_s = self._time_s(context_traffic(run, layout, layer))
        expert_s = self._time_s(expert_traffic(run, layout))
        return (
            tensor_s,
            self._exposed_s("cp", context_s, compute.attention_s, constants.context_exposure),
            self._exposed_s("ep", expert_s, compute.matmul_s, constants.expert_exposure),
        )

    def _handovers(
        self, stage: Stage, compute_s: float, send_s: float | None
    ) -> tuple[float, float]:
        """What shows of a micro-batch's sends in the steady state, and what more when filling."""
        if stage.depth == 1:
            return 0.0, 0.0
        constants, vp = self._machine.constants, self._layout.vp
        if send_s is None:
            send_s = self._time_s(handover_traffic(self._run, self._layout))
        exposed_s = sends_s = 2 * vp * send_s
        # Plain 1F1B has no other chunk to turn to while it waits.
        if vp > 1:
            exposed_s = self._exposed_s("pp", sends_s, compute_s, constants.pipeline_exposure)
        return exposed_s + 2 * vp * constants.chunk_handover_s, (sends_s - exposed_s) / vp

    def _beside_passes(self, traffic: WeightTraffic, passes: Passes, window: float) -> float:
        """What shows of weight transfers that run beside `window` micro-batches' passes."""
        exposed_s, exposure = 0.0, self._machine.constants.data_exposure
        for transfers, pass_s in zip(traffic, passes, strict=True):
            if transfers:
                total_s = self._time_s(transfers)
                # The first gather has nothing before it, and the last reduction nothing after.
                edge_s = total_s / max(transfer.times for transfer in transfers)
                rest_s = self._exposed_s("dp", total_s - edge_s, window * pass_s, exposure)
                exposed_s += edge_s + rest_s
        return exposed_s

    def _exposed_s(self, axis: str, transfer_s: float, window_s: float, exposure: float) -> float:
        """What shows of a transfer that can run beside `window_s` of computation."""
        if not transfer_s or axis not in self._machine.framework.overlaps:
            return transfer_s
        exposure = min(exposure, 1.0)
        outlasting_s = soft_max(transfer_s, window_s) - window_s
        return exposure * transfer_s + (1 - exposure) * outlasting_s

    def _time_s(self, transfers: list[Transfer]) -> float:
        return self._links.time_s(transfers) * self._machine.constants.collective_slowdown
