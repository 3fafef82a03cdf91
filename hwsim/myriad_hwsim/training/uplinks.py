"""What a training step pushes through the uplinks of the network's pods."""

from collections import defaultdict

from myriad_hwsim.ranks import Ranks
from myriad_hwsim.training import traffic
from myriad_hwsim.training.axes import Axes
from myriad_hwsim.training.experts import dispatch_traffic, dispatcher_of, expert_tensor_traffic
from myriad_hwsim.training.layout import Layout, Stage, micro_batches, sharding_in
from myriad_hwsim.training.machine import machine_for
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.slices import layer_slice, stage_weights


def uplink_bytes_per_step(run: TrainingRun, layout: Layout, ranks: Ranks) -> dict[int, float]:
    """By pod, in its busier direction. Every stage is taken to be like the first."""
    axes, layer = Axes(run, layout, ranks), layer_slice(run.shape, layout)
    machine = machine_for(run, ranks.pool.system)
    framework, dispatcher = machine.framework, dispatcher_of(run, layout, machine)
    stage = Stage(-(-run.shape.layers // layout.pp), 0, layout.pp)
    weights, count = stage_weights(run, layout, layer, stage), micro_batches(run, layout)
    sharding = sharding_in(stage, layout, framework)
    repeated = [
        (traffic.tensor_traffic(run, layout, layer), count * stage.layers),
        (traffic.context_traffic(run, layout, layer), count * stage.layers),
        (dispatch_traffic(run, layout, axes, dispatcher), count * stage.layers),
        (expert_tensor_traffic(run, layout), count * stage.layers),
        (traffic.handover_traffic(run, layout), count * layout.vp if layout.pp > 1 else 0),
        *((t, count) for t in traffic.micro_batch_weight_traffic(sharding, stage, weights)),
        *((t, 1) for t in traffic.step_weight_traffic(sharding, weights, framework)),
    ]
    by_pod: dict[int, float] = defaultdict(float)
    for transfers, repeats in repeated:
        for group, op, size_bytes, times in transfers:
            for pod, sent in axes[group].communicator.uplink_bytes(op, size_bytes).items():
                by_pod[pod] += sent * times * repeats
    return dict(by_pod)
