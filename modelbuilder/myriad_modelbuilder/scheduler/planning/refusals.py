"""Why a workload cannot run on its pools, and the smallest change that would let it."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from myriad.resources import Cause, Refusal
from myriad.specs.jobs import Layout as Pins
from myriad.units import counted, format_bytes
from myriad_hwsim.catalog import System
from myriad_hwsim.inference import serving_layout_problem
from myriad_hwsim.topology import MAX_CHIPS, Pool
from myriad_hwsim.training import (
    TrainingRun,
    layout_problem,
    memory_per_chip,
    supports_precision,
)
from myriad_modelbuilder.scheduler.planning.framework_rules import has_framework
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips, room_in
from myriad_modelbuilder.scheduler.planning.pools import size_refusal, software_refusal
from myriad_modelbuilder.scheduler.planning.serving import serving_memory_needs
from myriad_modelbuilder.scheduler.planning.serving_layouts import (
    training_only_pins,
    tried_serving_layouts,
)
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace
from myriad_modelbuilder.scheduler.planning.workload import ServingTask, Workload

_NEAR_COUNTS = 16


def pool_refusal(workload: Workload, pool: Pool, chips: int) -> Refusal | None:
    """What keeps the pool from giving the workload `chips` chips, whatever the layout."""
    system, precision = pool.system, workload.task.precision
    if refusal := software_refusal(workload.requires, [pool]):
        return refusal
    # Serving falls back to quantising the weights alone.
    if isinstance(workload.task, TrainingRun) and not supports_precision(system, precision):
        return Refusal(
            cause=Cause.SOFTWARE,
            message=f"pool {pool.name} ({system.name}) has no {precision} arithmetic.",
            suggestion=f"Set precision to {' or '.join(system.chip.flops_per_s)}.",
        )
    if isinstance(workload.task, TrainingRun) and not has_framework(workload.task, system):
        return Refusal(
            cause=Cause.SOFTWARE,
            message=f"{workload.task.framework} does not run on pool {pool.name}, whose software "
            f"is {system.stack}.",
            suggestion="Leave out `framework`.",
        )
    if refusal := size_refusal([pool], chips, workload.segment):
        return refusal
    if workload.segment and (room := room_in(pool, workload.segment)) < chips:
        return Refusal(
            cause=Cause.TOPOLOGY,
            message=f"the domains of pool {pool.name}, of {system.chips_per_domain:,} chips "
            f"each, hold {room:,} chips in segments of {workload.segment:,}, not {chips:,}.",
            needed=chips,
            available=room,
            suggestion=f"Set segment to {math.gcd(workload.segment, system.chips_per_domain)}.",
        )
    sizes = system.fabric.slice_sizes
    if sizes and chips < sizes[-1] and chips not in sizes:
        above = bisect_left(sizes, chips)
        near = " or ".join(f"{size:,}" for size in sizes[max(0, above - 1) : above + 1])
        return Refusal(
            cause=Cause.TOPOLOGY,
            message=f"{system.name} has no slice of {counted(chips, 'chip')}.",
            needed=chips,
            suggestion=f"Ask for {near} chips.",
        )
    return None


def fit_refusal(workload: Workload, pool: Pool) -> Refusal:
    """For a workload that has no possible layout on the pool, or none that fits in memory."""
    system = pool.system
    needed, capacity = min(_memory_needs(workload, system), default=None), system.chip.memory_bytes
    suggestion = _smallest_change(workload, pool, short_of_memory=needed is not None)
    if needed is None:
        return Refusal(
            cause=Cause.LAYOUT, message=_layout_fault(workload, system), suggestion=suggestion
        )
    return Refusal(
        cause=Cause.MEMORY,
        message=f"on {workload.chips:,} × {system.name}, the leanest layout"
        f"{' that the job allows' if _pinned(workload) else ''} needs {format_bytes(needed)} "
        f"a chip, and a chip has {format_bytes(capacity)}.",
        needed=math.ceil(needed),
        available=int(capacity),
        suggestion=suggestion,
    )


def batch_refusal(workload: Workload) -> Refusal:
    assert isinstance(workload.task, TrainingRun)
    return Refusal(
        cause=Cause.LAYOUT,
        message=f"on {counted(workload.chips, 'chip')}, no layout's dp × micro_batch divides the "
        f"batch of {workload.task.global_batch:,}, which a job with a range of sizes keeps.",
        suggestion="Widen the range, or change global_batch or the layout.",
    )


def _memory_needs(workload: Workload, system: System) -> Iterator[float]:
    """Bytes on the fullest chip, for each possible split at its leanest."""
    task = workload.task
    if isinstance(task, ServingTask):
        yield from serving_memory_needs(task, workload.pins, workload.chips, system)
    else:
        for split in LayoutSpace(task, system, workload.chips, workload.pins).splits():
            yield memory_per_chip(task, split, system).total_bytes


def fits(workload: Workload, system: System) -> bool:
    return any(needed <= system.chip.memory_bytes for needed in _memory_needs(workload, system))


def _pinned(workload: Workload) -> dict[str, object]:
    return workload.pins.model_dump(exclude_none=True)


def _layout_fault(workload: Workload, system: System) -> str:
    task, chips, pins = workload.task, workload.chips, workload.pins
    serving = isinstance(task, ServingTask)
    if serving and (fields := training_only_pins(pins)):
        return f"a serving replica is split by tp, pp and ep alone, and has no {fields[0]}."
    if isinstance(task, ServingTask) and task.disaggregated:
        return f"no workers for prefill and for decode add up to {counted(chips, 'chip')}."
    axes = ("tp", "pp") if serving else ("tp", "cp", "pp", "dp")
    degrees = {axis: degree for axis in axes if (degree := getattr(pins, axis))}
    product, complete = math.prod(degrees.values()), len(degrees) == len(axes)
    if chips % product or (complete and product != chips):
        factors = " × ".join(f"{axis} {degree}" for axis, degree in degrees.items())
        verb = "equal" if complete else "divide"
        return f"the layout's {factors} must {verb} the job's {counted(chips, 'chip')}."
    problems = _problems(workload, system)
    if problems and (_pinned(workload) or _only_framework_objects(workload, system)):
        # What is wrong with most splits is the user's doing; the rest is the planner's.
        return Counter(problems).most_common(1)[0][0]
    batch = "" if isinstance(task, ServingTask) else f" and a batch of {task.global_batch:,}"
    return (
        f"no layout divides {counted(chips, 'chip')} among the model's {task.shape.heads} heads "
        f"and {task.shape.layers} layers{batch}."
    )


def _problems(workload: Workload, system: System) -> list[str]:
    task, chips, pins = workload.task, workload.chips, workload.pins
    if isinstance(task, ServingTask):
        tried = tried_serving_layouts(task, chips, pins)
        return [f"{serving_layout_problem(task, layout)}." for layout in tried]
    space = LayoutSpace(task, system, chips, pins)
    splits = list(space.tried_splits())
    possible = [split for split in splits if not layout_problem(task, split)]
    return [space.problem(split) or "" for split in possible or splits]


def _only_framework_objects(workload: Workload, system: System) -> bool:
    if not isinstance(run := workload.task, TrainingRun):
        return run.attention_dp is not None
    splits = LayoutSpace(run, system, workload.chips, workload.pins).tried_splits()
    return not all(layout_problem(run, split) for split in splits)


def _smallest_change(workload: Workload, pool: Pool, short_of_memory: bool) -> str:
    system = pool.system
    ways = [f"leave {field} out of the layout" for field in _fields_to_free(workload, system)[:1]]
    count = (_fewest_chips if short_of_memory else _nearest_chips)(workload, system)
    if count is not None:
        beyond = f" (pool {pool.name} has {pool.chips:,})" if count > pool.chips else ""
        ways.append(f"ask for {counted(count, 'chip')}{beyond}")
    ways += [way for way, other in _other_tasks(workload, system) if fits(other, system)][:1]
    if not ways and _pinned(workload):
        count = _fewest_chips(replace(workload, pins=Pins()), system)
        ways += [f"leave out the layout and ask for {counted(count, 'chip')}"] if count else []
    if not ways:
        return "Choose a system with more memory, a smaller model or shorter sequences."
    sentence = ", or ".join(ways)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _fields_to_free(workload: Workload, system: System) -> list[str]:
    """Each pinned field that is alone to blame, or else all of them together."""
    pinned = list(_pinned(workload))
    choices = [[field] for field in reversed(pinned)] + ([pinned] if len(pinned) > 1 else [])
    return [
        ", ".join(fields)
        for fields in choices
        if fits(
            replace(workload, pins=workload.pins.model_copy(update=dict.fromkeys(fields))), system
        )
    ]


def _other_tasks(workload: Workload, system: System) -> Iterator[tuple[str, Workload]]:
    task = workload.task
    if isinstance(task, ServingTask):
        unpinned, together = (
            replace(task, attention_dp=None),
            replace(task, disaggregated=False, prefill=None),
        )
        yield "leave out prefill", replace(workload, task=replace(task, prefill=None))
        yield "leave out attention_dp", replace(workload, task=unpinned)
        yield "leave out disaggregated", replace(workload, task=together)
        yield "set kv_precision to fp8", replace(workload, task=replace(task, kv_precision="fp8"))
    for precision in ("fp8", "fp4"):
        if isinstance(task, ServingTask) or supports_precision(system, precision):
            lower = replace(workload, task=replace(task, precision=precision))
            yield f"set precision to {precision}", lower
    if isinstance(task, TrainingRun) and task.method == "full":
        yield "set method to lora", replace(workload, task=replace(task, method="lora"))


def _count_step(workload: Workload, system: System) -> int:
    """Chip counts worth suggesting are whole trays and segments, and agree with the pins."""
    pins = workload.pins
    group = math.prod(degree or 1 for degree in (pins.tp, pins.cp, pins.pp, pins.dp))
    return math.lcm(system.chips_per_tray, workload.segment or 1, group)


def _fewest_chips(workload: Workload, system: System) -> int | None:
    """Doubles the chips until the job fits, then halves the gap. The answer is known to fit."""
    step = _count_step(workload, system)

    def enough_with(chips: int) -> bool:
        return fits(replace(workload, chips=chips), system)

    if sizes := system.fabric.slice_sizes:
        larger = (n for n in sizes if n > workload.chips and n % (workload.segment or 1) == 0)
        return next(filter(enough_with, larger), None)
    powers = (1 << power for power in range(MAX_CHIPS.bit_length()))
    within_tray = [count for count in powers if count < step and not workload.segment]
    if count := next((n for n in within_tray if n > workload.chips and enough_with(n)), None):
        return count
    too_few = workload.chips // step
    enough = 1 << too_few.bit_length()
    while not enough_with(enough * step):
        too_few, enough = enough, 2 * enough
        if enough * step > MAX_CHIPS:
            return None
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if enough_with(middle * step) else (middle, enough)
    return enough * step


def _nearest_chips(workload: Workload, system: System) -> int | None:
    step = _count_step(workload, system)
    middle = workload.chips // step
    near = [step * n for n in range(max(1, middle - _NEAR_COUNTS), middle + _NEAR_COUNTS)]
    near.sort(key=lambda count: abs(count - workload.chips))
    fewer = [1 << power for power in reversed(range(workload.chips.bit_length()))]
    counts = [count for count in near + fewer if count % (workload.segment or 1) == 0]
    counts = [count for count in counts if count in (system.fabric.slice_sizes or counts)]
    return next((n for n in counts if fits(replace(workload, chips=n), system)), None)


def span_refusal(workload: Workload, pools: Sequence[Pool]) -> Refusal | None:
    """What is wrong before the chips are even shared out."""
    if isinstance(task := workload.task, ServingTask) and (pools[2:] or not task.disaggregated):
        return Refusal(
            cause=Cause.LAYOUT,
            message="a serving replica cannot span pools.",
            suggestion="Name one pool or none, or two with `disaggregated: true`.",
        )
    return size_refusal(pools, workload.chips, workload.segment)


def roles_refusal(workload: Workload, pools: Sequence[Pool]) -> Refusal:
    """For a replica whose prefill and decode cannot each have one of two pools."""
    return Refusal(
        cause=Cause.LAYOUT,
        message=f"no workers that fit {pools[0].name} and {pools[1].name}, for prefill in one and "
        f"for decode in the other, add up to {counted(workload.chips, 'chip')}.",
        suggestion="Ask for other `chips`, pin less, or plan for a request_rate.",
    )


def split_refusal(workload: Workload, sides: Sequence[IdealChips]) -> Refusal:
    """For a workload whose batch and layers both defy division among these shares."""
    shares = " and ".join(f"{counted(side.count, 'chip')} of {side.pool.name}" for side in sides)
    message = f"no split of the batch or of the layers suits {shares}."
    tightest = min((side.pool for side in sides), key=lambda pool: pool.system.chip.memory_bytes)
    if not fits(workload, tightest.system):
        refusal = fit_refusal(workload, tightest)
        suggestion = f"Going by {tightest.system.name} alone: {refusal.suggestion}"
        update = {"message": f"{message[:-1]}: {refusal.message}", "suggestion": suggestion}
        return refusal.model_copy(update=update)
    pinned = workload.pins.model_dump(exclude_none=True)
    change = f"Leave {', '.join(pinned)} out of the layout" if pinned else "Raise global_batch"
    return Refusal(cause=Cause.LAYOUT, message=message, suggestion=f"{change}, or name one pool.")
