"""The time that one pipeline stage takes, for each micro-batch and once a step."""

import math
from functools import cached_property
from typing import NamedTuple

from myriad_hwsim.collectives import Communicator
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.training.axes import Axes
from myriad_hwsim.training.experts import dispatch_traffic, dispatcher_of, expert_tensor_traffic
from myriad_hwsim.training.kernels import (
    Compute,
    Passes,
    expert_load,
    micro_batch_compute,
    soft_max,
)
from myriad_hwsim.training.layout import SHARDS_GRADIENTS, Layout, Stage, sharding_in
from myriad_hwsim.training.machine import Machine
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.slices import (
    LayerSlice,
    StageWeights,
    layer_slice,
    layers_run,
    stage_weights,
)
from myriad_hwsim.training.traffic import (
    Transfer,
    WeightTraffic,
    context_traffic,
    handover_traffic,
    micro_batch_weight_traffic,
    step_weight_traffic,
    tensor_traffic,
    tied_embedding_traffic,
)

# Adam reads and writes its state; gradients are read to be clipped, read again, and zeroed.
# That is 32 bytes, and half as many again for kernels that are not perfectly fused.
_OPTIMIZER_TRAFFIC_BYTES = 48
_STEP_OVERHEAD_S = 10e-3
# Share of overlapped tp, cp and pp transfers that still shows, since they take cores and bandwidth.
_EXPOSURE = 0.4
# What is left of dispatch beside another micro-batch, in the one published pair of runs.
_OVERLAPPED_DISPATCH_SHARE = 0.5


class Exposed(NamedTuple):
    """Seconds of communication that no computation hides, by axis."""

    tp: float = 0.0
    cp: float = 0.0
    ep: float = 0.0
    pp: float = 0.0
    dp: float = 0.0


class LayerTime(NamedTuple):
    """For one micro-batch, forward and backward."""

    compute_s: float
    busy_s: float  # with what shows of the layer's collectives
    output_s: float  # what the last stage computes besides its layers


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

    def __init__(self, run: TrainingRun, layout: Layout, ranks: Ranks, machine: Machine) -> None:
        self._run, self._layout, self._machine = run, layout, machine
        self._axes = Axes(run, layout, ranks)
        self._groups: dict[str, tuple[Communicator, float]] = {}
        self._layer = layer_slice(run.shape, layout)
        self._compute = compute = micro_batch_compute(run, layout, machine)
        self._layer_exposed_s = self._within_layer(self._layer, compute)
        busy_s = sum(compute.layer) + sum(self._layer_exposed_s)
        # The chip waits for the host, in both passes alike.
        waiting_s = soft_max(busy_s, compute.launch_s) - busy_s if busy_s < math.inf else 0.0
        self._stretch = 1 + waiting_s / sum(compute.layer)

    @property
    def layer_time(self) -> LayerTime:
        compute_s, output_s = self._stretch * sum(self._compute.layer), sum(self._compute.output)
        return LayerTime(compute_s, compute_s + sum(self._layer_exposed_s), output_s)

    @cached_property
    def _send_s(self) -> float:
        layout = self._layout
        return self.transfer_s(handover_traffic(self._run, layout)) if layout.pp > 1 else 0.0

    def time(self, stage: Stage, send_s: float | None = None) -> StageTime:
        """`send_s` replaces the time to pass one micro-batch on, where that crosses pools."""
        run, layout = self._run, self._layout
        layers, passes = layers_run(run, stage), self._passes(stage)
        weights = stage_weights(run, layout, self._layer, stage)
        tensor_s, context_s, expert_s = self._layer_exposed_s
        send_s = self._send_s if send_s is None else send_s
        pipeline_s, fill_send_s = self._handovers(stage, sum(passes), send_s)
        sharding = sharding_in(stage, layout, self._machine.framework)
        data_s = 0.0
        if sharding in SHARDS_GRADIENTS:
            data_s = self._beside(micro_batch_weight_traffic(sharding, stage, weights), passes, 1)
        return StageTime(
            compute_s=sum(passes),
            exposed=Exposed(
                layers * tensor_s, layers * context_s, layers * expert_s, pipeline_s, data_s
            ),
            # The largest chunk sets the pace.
            chunks=layers / math.ceil(layers / layout.vp) if layers else 1.0,
            fill_send_s=fill_send_s,
            gradient_sync_s=self._gradient_sync_s(stage, sharding, weights, passes),
            optimizer_s=self._optimizer_s(weights),
        )

    def _passes(self, stage: Stage) -> Passes:
        layer, output = self._compute.layer, self._compute.output
        layers = layers_run(self._run, stage) * self._stretch
        return Passes(
            layers * layer.forward_s + stage.last * output.forward_s,
            layers * layer.backward_s + stage.last * output.backward_s,
        )

    def _within_layer(self, layer: LayerSlice, compute: Compute) -> tuple[float, float, float]:
        """What shows of one layer's tp, cp and ep collectives."""
        run, layout = self._run, self._layout
        tensor_s = self.transfer_s(tensor_traffic(run, layout, layer))
        # Transfers are woven into a matrix multiplication through memory that the group shares.
        scattered = layout.sequence_parallel or self._machine.framework.compiled
        if tensor_s and scattered and not self._axes["tp"].span_domains:
            tensor_s = self.exposed_s("tp", tensor_s, compute.matmul_s)
        context_s = self.transfer_s(context_traffic(run, layout, layer))
        context_s = self.exposed_s("cp", context_s, compute.attention_s)
        return tensor_s, context_s, self._experts_s(compute) if run.shape.experts else 0.0

    def _experts_s(self, compute: Compute) -> float:
        run, layout, machine = self._run, self._layout, self._machine
        dispatcher = dispatcher_of(run, layout, machine)
        # DeepEP's kernels sort the tokens while they send them. A plain all-to-all stands alone.
        exposure = machine.constants.dispatch_exposure if dispatcher == "deepep" else 1
        exposure *= _OVERLAPPED_DISPATCH_SHARE if run.overlaps_dispatch else 1
        dispatch_s = self.transfer_s(dispatch_traffic(run, layout, self._axes, dispatcher))
        exposed_s = self.exposed_s("ep", dispatch_s, compute.matmul_s, exposure)
        exposed_s += self.transfer_s(expert_tensor_traffic(run, layout))
        return exposed_s * expert_load(run, self._layer)

    def _handovers(self, stage: Stage, compute_s: float, send_s: float) -> tuple[float, float]:
        """What shows of a micro-batch's sends in the steady state, and what more when filling."""
        if stage.depth == 1:
            return 0.0, 0.0
        constants, vp = self._machine.constants, self._layout.vp
        sends_s, turns_s = 2 * vp * send_s, 2 * vp * constants.chunk_handover_s
        # Plain 1F1B has no other chunk to turn to while it waits.
        if vp == 1 or math.isinf(send_s):
            return sends_s + turns_s, 0.0
        exposed_s = self.exposed_s("pp", sends_s, compute_s)
        return exposed_s + turns_s, (sends_s - exposed_s) / vp

    def _gradient_sync_s(
        self, stage: Stage, sharding: str, weights: StageWeights, passes: Passes
    ) -> float:
        layout = self._layout
        # An interleaved stage finishes its later chunks several micro-batches before its first.
        window = max(1.0, stage.depth * (layout.vp - 1) / layout.vp)
        traffic = step_weight_traffic(sharding, weights, self._machine.framework)
        tied_s = self.transfer_s(tied_embedding_traffic(self._run, layout, stage))
        return self._beside(traffic, passes, window) + tied_s

    def _optimizer_s(self, weights: StageWeights) -> float:
        (shared, routed), (replicas, expert_replicas) = weights.trained, weights.replicas
        if self._layout.sharding != "none":
            shared, routed = shared / replicas, routed / expert_replicas
        moved = (shared + routed) * _OPTIMIZER_TRAFFIC_BYTES
        return moved / self._machine.memory_bytes_per_s + _STEP_OVERHEAD_S

    def _beside(self, traffic: WeightTraffic, passes: Passes, window: float) -> float:
        """What shows of weight transfers that run beside `window` micro-batches' passes."""
        exposed_s, exposure = 0.0, self._machine.constants.data_exposure
        for transfers, pass_s in zip(traffic, passes, strict=True):
            if transfers:
                total_s = self.transfer_s(transfers)
                # The first gather has nothing before it, and the last reduction nothing after.
                edge = 1 / max(transfers[0].times, transfers[-1].times)
                exposed_s += total_s * edge
                if edge < 1:
                    rest_s = total_s * (1 - edge)
                    exposed_s += self.exposed_s("dp", rest_s, window * pass_s, exposure)
        return exposed_s

    def exposed_s(
        self, axis: str, transfer_s: float, window_s: float, exposure: float = _EXPOSURE
    ) -> float:
        """What shows of a transfer that can run beside `window_s` of computation."""
        if not transfer_s or exposure >= 1 or axis not in self._machine.framework.overlaps:
            return transfer_s
        # Uneven layers make a transfer show a little before it outlasts the computation.
        outlasting_s = math.pow(transfer_s**8 + window_s**8, 1 / 8) - window_s
        return exposure * transfer_s + (1 - exposure) * outlasting_s

    def transfer_s(self, transfers: list[Transfer]) -> float:
        """For the transfers one after another. Infinite where broken parts leave no route."""
        total_s = 0.0
        for group, op, size_bytes, times in transfers:
            if group not in self._groups:
                communicator, span_domains = self._axes[group]
                self._groups[group] = communicator, self._machine.transfer_slowdown(span_domains)
            communicator, slowdown = self._groups[group]
            total_s += times * slowdown * communicator.time_s(op, size_bytes)
        return total_s
