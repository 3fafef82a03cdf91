"""Time that one chip computes for one micro-batch: in a layer, and in the output.

Matrix multiplications and attention run at a share of the peak rate. All else is bound by memory
bandwidth, and small layers by the host that launches their kernels.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from myriad_hwsim.models import Matrix, Split
from myriad_hwsim.training.layout import Layout
from myriad_hwsim.training.machine import Machine
from myriad_hwsim.training.run import ELEMENT_BYTES, PRECISIONS, TrainingRun
from myriad_hwsim.training.slices import LayerSlice, Mlp, layer_slice

_TILE = 128  # matrix units work on whole tiles, however little of one is filled
_ATTENTION_SET_UP_KEYS = 300  # loading a query and writing its result, in keys' worth of time
_USUAL_WIDTH = 256  # of a key and a value, at which attention_efficiency is stated
_FLASH_BACKWARD = 2.5  # four matrix products and the scores again, against the forward's two
_ELEMENTWISE_BACKWARD = 1.5  # reads the saved input as well as the gradient
_SOFTMAX_WIDTH = 100  # it costs as much as this many more numbers in a head
_ROUTING_WIDTH = 4096  # sorting and indexing a token costs as much as moving this many more numbers
_EXPOSED_TRAFFIC = 0.5  # the share of a matrix's memory traffic that its arithmetic does not hide
_KERNEL_S = 10e-6  # to launch one, or for its ramp-up and half-empty last wave
# The host's time for a layer, forward and backward. Routing adds many small kernels, and waits to
# learn how many tokens each expert has.
_LAYER_LAUNCH_S, _ROUTING_LAUNCH_S = 1.5e-3, 6e-3
_EXPERT_KERNELS = 6  # two matrices, each with one product forward and two backward
# With a learned router, the busiest chip's tokens over the mean. Published runs give 1.1 to 1.5.
_BUSIEST_LOAD = 1.25
# Least bytes moved for each number.
_NORM_AND_RESIDUAL_BYTES = 10
_SCORE_BYTES = 13  # written, then softmax, dropout and its mask, then read
_CAST_BYTES = 4  # read, then written both plain and transposed
_BLOCK_CAST_BYTES = 6  # read again, since the transpose has scales of its own
_ROUTING_BYTES = 4  # written in the experts' order, and read back to be combined
_MERGE_BYTES = 10  # an FP32 running output updated by a 16-bit partial one
_LOGIT_BYTES = 8
_ACCUMULATE_BYTES = 8  # a weight's FP32 gradient, read and written


class Passes(NamedTuple):
    forward_s: float
    backward_s: float


class Compute(NamedTuple):
    """Recomputation counts as part of the backward pass."""

    layer: Passes
    output: Passes
    # The parts of `layer` behind which communication can hide, both passes together.
    matmul_s: float
    attention_s: float
    # The host's time to launch a layer's kernels, which runs beside the chip's.
    launch_s: float


class _Batch(NamedTuple):
    """What a layout decides about a micro-batch on one chip."""

    sequences: int
    tp: int
    cp: int
    sequence_parallel: bool
    flash_attention: bool
    recompute: str


def soft_max(first: float, second: float) -> float:
    """The larger of two times that run side by side, and a little more when they are close."""
    return math.sqrt(math.hypot(first * first, second * second))


def micro_batch_compute(run: TrainingRun, layout: Layout, machine: Machine) -> Compute:
    batch = _Batch(
        layout.micro_batch,
        layout.tp,
        layout.cp,
        layout.sequence_parallel or machine.framework.compiled,
        layout.flash_attention,
        layout.recompute,
    )
    return _compute(run.of_one_sequence, layer_slice(run.shape, layout), batch, machine)


@lru_cache(maxsize=8192)
def _compute(run: TrainingRun, layer: LayerSlice, batch: _Batch, machine: Machine) -> Compute:
    constants = machine.constants
    tokens = batch.sequences * run.seq_len / batch.cp
    matmul = _layer_matmuls(run, layer, tokens, machine)
    if batch.flash_attention:
        attention = _flash_attention(run, tokens * layer.heads, batch.cp, machine)
    else:
        attention = _stored_attention(run, tokens * layer.heads, machine)
    elementwise_s = tokens * _elementwise_bytes(run, layer, batch, machine)
    elementwise_s /= machine.memory_bytes_per_s

    forward_s = matmul.forward_s + attention.forward_s + elementwise_s
    backward_s = matmul.backward_s + attention.backward_s + _ELEMENTWISE_BACKWARD * elementwise_s
    launch_s = _launch_s(run, layer, machine)
    if batch.recompute == "full":
        backward_s += constants.recompute_share * forward_s
        launch_s *= 4 / 3
    elif batch.recompute == "selective":
        backward_s += elementwise_s / 2 + (0 if batch.flash_attention else attention.forward_s)
        backward_s += machine.framework.selective_matmul_share * matmul.forward_s
        if run.shape.latent:
            expansions = layer.attention[1:-1]
            backward_s += sum(_matmul(run, m, tokens, machine).forward_s for m in expansions)
    output, slowdown = _output(run, batch.tp, tokens, machine), machine.compute_slowdown
    return Compute(
        layer=Passes(forward_s * slowdown, backward_s * slowdown),
        output=Passes(output.forward_s * slowdown, output.backward_s * slowdown),
        matmul_s=sum(matmul) * slowdown,
        attention_s=sum(attention) * slowdown,
        launch_s=launch_s * slowdown,
    )


def expert_load(run: TrainingRun, layer: LayerSlice) -> float:
    """The tokens of the busiest chip's experts, for which the others wait, over the mean."""
    experts = run.shape.experts
    if run.balanced_experts or experts is None or layer.mlps[-1].copies == experts.count:
        return 1.0
    return _BUSIEST_LOAD


def _launch_s(run: TrainingRun, layer: LayerSlice, machine: Machine) -> float:
    if machine.framework.compiled:
        return 0.0
    if machine.fuses_experts:
        return _LAYER_LAUNCH_S
    return _LAYER_LAUNCH_S + sum(
        mlp.layer_share * (_ROUTING_LAUNCH_S + mlp.copies * _EXPERT_KERNELS * _KERNEL_S)
        for mlp in layer.mlps
        if mlp.routed
    )


def _layer_matmuls(run: TrainingRun, layer: LayerSlice, tokens: float, machine: Machine) -> Passes:
    forward_s = backward_s = 0.0
    for matrices, layer_share, copies, visits, routed in (Mlp(layer.attention, 1), *layer.mlps):
        rows, experts = tokens * visits / copies, copies if routed else 0
        rows *= expert_load(run, layer) if routed else 1
        for matrix in matrices:
            passes = _matmul(run, matrix, rows, machine, experts=experts)
            forward_s += layer_share * passes.forward_s
            backward_s += layer_share * passes.backward_s
    return Passes(forward_s, backward_s)


def _matmul(
    run: TrainingRun,
    matrix: Matrix,
    rows: float,
    machine: Machine,
    *,
    experts: int = 0,
    precision: str | None = None,
) -> Passes:
    """One matrix applied to `rows` rows, or that of each of `experts` in one grouped kernel."""
    constants, (inputs, outputs, _), copies = machine.constants, matrix, experts or 1
    operand_bytes = PRECISIONS[precision or run.precision].operand_bytes
    peak = machine.half_flops_per_s if operand_bytes == ELEMENT_BYTES else machine.flops_per_s
    halvings = math.log2(ELEMENT_BYTES / operand_bytes)
    rate = peak * constants.matmul_efficiency * constants.low_precision_efficiency**halvings
    rate *= constants.expert_efficiency if experts else 1
    # Experts get uneven numbers of rows, so on average half of each one's last tile is empty.
    tiled_rows = max(rows + _TILE / 2, _TILE) if experts else _tiled(rows)
    arithmetic_s = copies * 2 * tiled_rows * _tiled(inputs) * _tiled(outputs) / rate

    def kernel_s(weight_bytes: float) -> float:
        moved = rows * (inputs + outputs) * ELEMENT_BYTES + inputs * outputs * weight_bytes
        memory_s = copies * moved / machine.memory_bytes_per_s
        exposed_s = arithmetic_s + _EXPOSED_TRAFFIC * memory_s
        return max(exposed_s, memory_s) + _KERNEL_S

    forward_s = kernel_s(operand_bytes)
    if run.trains_weights:
        return Passes(forward_s, forward_s + kernel_s(_ACCUMULATE_BYTES))
    # An adapter's two thin matrices each pass over the activations once more.
    adapter_rows = copies * rows * (inputs + outputs)
    adapter_s = 2 * _KERNEL_S + adapter_rows * max(
        constants.adapter_traffic * ELEMENT_BYTES / machine.memory_bytes_per_s,
        2 * run.lora_rank / (machine.half_flops_per_s * constants.matmul_efficiency),
    )
    return Passes(forward_s + adapter_s, forward_s + 2 * adapter_s)


def _tiled(size: float, tile: int = _TILE) -> int:
    return math.ceil(size / tile) * tile


def _stored_attention(run: TrainingRun, queries: float, machine: Machine) -> Passes:
    """Without flash attention the whole square of scores is stored, masked half included."""
    constants, pairs = machine.constants, queries * run.seq_len
    flops = pairs * 2 * (run.shape.head_dim + run.shape.value_dim)
    arithmetic_s = flops / (machine.half_flops_per_s * constants.matmul_efficiency)
    memory_s = pairs * _SCORE_BYTES * constants.score_traffic / machine.memory_bytes_per_s
    return Passes(arithmetic_s + memory_s, 2 * arithmetic_s + _ELEMENTWISE_BACKWARD * memory_s)


def _flash_attention(run: TrainingRun, queries: float, cp: int, machine: Machine) -> Passes:
    """Context parallelism runs one kernel for each rank's keys, and merges their results."""
    shape, constants, tiles = run.shape, machine.constants, machine.attention_tiles
    keys = _keys_computed(run, tiles.keys) + _ATTENTION_SET_UP_KEYS * cp
    if run.method != "pretrain" and run.packed:
        keys *= constants.packed_attention_share
    width = _tiled(shape.head_dim, tiles.head_dim) + _tiled(shape.value_dim, tiles.head_dim)
    relative_width = (width + _SOFTMAX_WIDTH) / (_USUAL_WIDTH + _SOFTMAX_WIDTH)
    flops = queries * keys * 2 * _USUAL_WIDTH * relative_width
    efficiency = constants.attention_efficiency
    efficiency *= constants.older_attention**machine.attention_generations_behind
    merge_bytes = queries * shape.value_dim * _MERGE_BYTES * (cp - 1)
    forward_s = (
        flops / (machine.half_flops_per_s * efficiency)
        + merge_bytes / machine.memory_bytes_per_s
        + cp * _KERNEL_S
    )
    return Passes(forward_s, _FLASH_BACKWARD * forward_s)


def _keys_computed(run: TrainingRun, tile: int) -> float:
    """For the average query of the average layer, counting whole every tile that it touches."""
    shape, tile = run.shape, min(tile, run.seq_len)
    window = min(_tiled(shape.window, tile), run.seq_len)
    causal = (run.seq_len + tile) / 2
    windowed = (window + tile) * (1 - window / (2 * run.seq_len))
    window_share = shape.window_layers / shape.layers
    return window_share * windowed + (1 - window_share) * causal


def _elementwise_bytes(
    run: TrainingRun, layer: LayerSlice, batch: _Batch, machine: Machine
) -> float:
    """Moved for one token in a layer's forward pass, outside matrices and attention."""
    shape, constants = run.shape, machine.constants
    sequence_split = batch.tp if batch.sequence_parallel else 1
    rotated = (layer.heads + layer.kv_heads) * shape.head_dim
    plain = 2 * _NORM_AND_RESIDUAL_BYTES * shape.hidden / sequence_split
    plain += 2 * ELEMENT_BYTES * rotated
    cast = sum(_numbers_cast(matrix, sequence_split) for matrix in layer.attention)
    moved = 0.0
    for mlp in layer.mlps:
        up, down = mlp.matrices
        rows = mlp.layer_share * mlp.visits
        if mlp.routed:
            rows *= expert_load(run, layer)
            moved += rows * _routing_bytes(run, mlp, machine)
            if machine.fuses_experts:
                continue
        plain += rows * ELEMENT_BYTES * (up.outputs + down.inputs)
        split = 1 if mlp.routed else sequence_split
        cast += rows * (_numbers_cast(up, split) + _numbers_cast(down, split))
    number_format = PRECISIONS[run.precision]
    if number_format.operand_bytes < ELEMENT_BYTES:
        moved += cast * (_BLOCK_CAST_BYTES if number_format.block_scaled else _CAST_BYTES)
    return moved + plain * constants.elementwise_traffic


def _routing_bytes(run: TrainingRun, experts: Mlp, machine: Machine) -> float:
    """Moved for one token's visit to one expert, to put it in the expert's order and back."""
    constants, (up, down) = machine.constants, experts.matrices
    numbers: float = up.inputs + (0 if machine.fuses_experts else _ROUTING_WIDTH)
    if run.shape.experts and run.shape.experts.biased:
        numbers += constants.expert_bias_traffic * (up.outputs + down.outputs)
    sorting = constants.plain_routing_traffic if machine.dispatcher == "alltoall" else 1
    return numbers * _ROUTING_BYTES * constants.routing_traffic * sorting


def _numbers_cast(matrix: Matrix, sequence_split: int) -> float:
    """The mean of the input, cast going forward, and of the output's gradient, cast going back."""
    inputs = matrix.inputs / (1 if matrix.split is Split.INPUTS else sequence_split)
    outputs = matrix.outputs / (1 if matrix.split is Split.OUTPUTS else sequence_split)
    return (inputs + outputs) / 2


def _output(run: TrainingRun, tp: int, tokens: float, machine: Machine) -> Passes:
    """The logits and the loss, once for each token that is predicted."""
    tokens *= run.scored_share
    matrix = Matrix(run.shape.hidden, -(-run.shape.vocab // tp), Split.OUTPUTS)
    forward_s, backward_s = _matmul(run, matrix, tokens, machine, precision="bf16")
    loss_bytes = tokens * matrix.outputs * _LOGIT_BYTES * machine.constants.elementwise_traffic
    loss_s = loss_bytes / machine.memory_bytes_per_s
    heads = 1 + run.prediction_layers
    return Passes(heads * (forward_s + loss_s), heads * (backward_s + loss_s))
